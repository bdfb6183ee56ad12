"""The flags that print something, and train nothing."""

import copy
import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from moebench.core.errors import UserError
from moebench.data.load import load_dataset
from moebench.settings.data import DataSettings
from moebench.settings.limits import Limits
from moebench.settings.presets import CONF
from moebench.sweep.cell import Cell
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.composition import Composer, first_overrides, resolve_by_task
from moebench.sweep.hydra.errors import user_error
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.snapshot import as_yaml, settings_yaml

_USERS_SOURCES = ("file", "openml", "python")
_BY_TASK = (
    "# by_task(A, B) is A for classes and B for a regression, and `absent` leaves a key out.\n"
    "# --settings prints each cell's own values.\n"
)


def answer(arguments: Arguments) -> None:
    if arguments.settings:
        sweep = Sweep.compose(arguments)
        sweep.settle(_for_its_task(sweep))
        print(settings_yaml(sweep, sweep.jobs), end="")
    elif arguments.cfg:
        print("---\n".join(_shown(config, arguments) for config in _configs(arguments)), end="")
    else:
        _ask_hydra(arguments)


def _for_its_task(sweep: Sweep) -> Callable[[Cell], Cell]:
    """Reads the data only where the settings leave the task open."""

    @functools.cache
    def is_regression(data: DataSettings) -> bool:
        if (stated := _states_regression(data.source, data.problem)) is not None:
            return stated
        return load_dataset(data, sweep.execution.data_dir).is_regression

    def settled(cell: Cell) -> Cell:
        try:
            return cell.for_task(is_regression(cell.dataset))
        except UserError as error:
            raise UserError(
                f"{cell.dataset.label}: {error} (With dataset.problem, --settings reads no data.)"
            ) from error

    return settled


def _states_regression(source: str, problem: str) -> bool | None:
    """None if only the data can tell."""
    if source not in _USERS_SOURCES:
        return source == "diabetes_progression" and problem != "classification"
    return None if problem == "auto" else problem == "regression"


def _configs(arguments: Arguments) -> list[DictConfig]:
    """One for each combination of the command line's values."""
    composer, limits = Composer(arguments), Limits()
    axes = [axis.overrides(composer.multirun, limits) for axis in composer.typed.values()]
    combinations = itertools.islice(itertools.product(*axes), limits.cells)
    return [composer.config({each.key: each for each in some}) for some in combinations]


def _shown(config: DictConfig, arguments: Arguments) -> str:
    config = copy.deepcopy(config)
    HydraConfig.instance().set_config(config)
    package = None if arguments.package == "_global_" else arguments.package
    with flag_override(config.hydra, ["struct", "readonly"], False):
        if arguments.resolve:  # what Hydra fills in once a job starts
            config.hydra.job.num, config.hydra.runtime.output_dir = 0, "OUT"
        if arguments.cfg == "hydra":
            del config.hydra["help"], config.hydra["hydra_help"]
        keys = [
            str(key)
            for key in config
            if arguments.cfg in ("all", "hydra" if key == "hydra" else "job")
        ]
        if package and package.partition(".")[0] not in keys:
            raise UserError(f"--cfg {arguments.cfg} has no package {package}.")
        try:
            content = _selected(config, package, keys, arguments.resolve)
            comment = _BY_TASK * ("by_task(" in str(content))
            if comment and (is_regression := _task_of(config)) is not None:
                resolve_by_task(config, is_regression)
                content = _selected(config, package, keys, arguments.resolve)
                comment = (
                    f"# With the values for {'a regression' if is_regression else 'classes'}.\n"
                )
        except OmegaConfBaseException as error:
            raise user_error(error) from error
    if not isinstance(content, dict | list):
        return f"{content}\n" + comment * (comment == _BY_TASK)  # a script may read the value
    return f"# @package {package}\n" * bool(package) + as_yaml(content) + comment


def _task_of(config: DictConfig) -> bool | None:
    """Whether it is a regression; None if the config leaves that open."""
    swept = [OmegaConf.select(config, "hydra.sweeper.params"), config.grids, config.cells]
    return None if any(swept) else _states_regression(config.dataset.source, config.dataset.problem)


def _selected(config: DictConfig, package: str | None, keys: list[str], resolve: bool) -> Any:
    absent = object()
    node = OmegaConf.select(config, package or "", default=absent)
    if node is absent:
        raise UserError(f"There is no package {package}. See moebench --cfg all.")
    if not OmegaConf.is_config(node):
        return node
    if resolve:
        OmegaConf.resolve(node)
    content: Any = OmegaConf.to_container(node, enum_to_str=True)
    return content if package else {key: content[key] for key in keys}


def _ask_hydra(arguments: Arguments) -> None:
    """Its public way in is `hydra.main`, which reads `sys.argv`."""
    argv = arguments.overrides
    if "-sc" not in arguments.hydra_flags:
        composer = Composer(arguments)
        argv = composer.argv(first_overrides(composer.typed))
    GlobalHydra.instance().clear()
    typed, sys.argv = sys.argv, [sys.argv[0], *argv, *arguments.hydra_flags]
    try:
        hydra.main(str(CONF), arguments.config_name, version_base="1.3")(lambda config: None)()
    except SystemExit as stop:
        if stop.code:
            raise UserError(f"Hydra cannot answer {' '.join(arguments.hydra_flags)}.") from stop
    finally:
        sys.argv = typed
