"""Composes every cell of a sweep with Hydra, so that all are checked before any trains."""

import copy
import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from hydra import compose, initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from moebench.core.components import TARGET, look_in
from moebench.core.errors import UserError, did_you_mean
from moebench.core.limits import Limits
from moebench.learners.presets import CONF, flatten, schema, with_members
from moebench.sweep.arguments import (
    Arguments,
    first_value,
    is_component,
    is_text,
    parsed_value,
    swept_values,
)
from moebench.sweep.cell import Cell, Execution

_GROUPS = ("dataset", "model", "experiment", "hydra/launcher")


@dataclass(frozen=True)
class Sweep:
    cells: list[Cell]
    execution: Execution
    notes: list[str]
    config: DictConfig  # for Hydra's launchers alone

    @property
    def launcher(self) -> str:
        return str(self.config.hydra.runtime.choices["hydra/launcher"])


class _UsersFolder(SearchPathPlugin):
    """Puts --config-dir ahead of our own files."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("command-line", f"file://{self.folder}")


@contextmanager
def composed_sweep(arguments: Arguments) -> Iterator[Sweep]:
    """Hydra stays initialised inside the block, for its launchers."""
    if folder := arguments.config_dir:
        if not folder.is_dir():
            raise UserError(f"--config-dir {folder} is not a folder.")
        look_in(folder)
    ConfigStore.instance().store(name="schema", node=schema())
    Plugins.instance().register(_UsersFolder)
    _UsersFolder.folder = folder
    try:
        with initialize_config_dir(str(CONF), job_name="moebench", version_base="1.3"):
            yield _Composer(arguments).sweep()
    finally:
        _UsersFolder.folder = None


class _Composer:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.composed: dict[tuple[str, ...], DictConfig] = {}
        defaults = OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml"))
        keys = [*flatten(schema()), *flatten(defaults), *_GROUPS]
        self.keys = [key for key in keys if key not in ("defaults", "model.member_kind")]

    def sweep(self) -> Sweep:
        given = self.arguments.overrides
        self._check_keys([key.lstrip("+") for key in given])
        # The first value of each key is enough to learn what the experiment sweeps.
        config = self._compose({k: first_value(k, v) for k, v in given.items()})
        params = config.hydra.sweeper.params or {}
        is_experiment = bool(params or config.grids) or config.hydra.mode == RunMode.MULTIRUN
        multirun = self.arguments.multirun or is_experiment
        with _worded_errors():
            limits = Limits.parse(dict(config.limits))
        grids = [
            {k: swept_values(k, str(v), multirun, limits) for k, v in swept.items()}
            for swept in ({**params, **grid, **given} for grid in config.grids or [{}])
        ]
        count = sum(math.prod(map(len, axes.values())) for axes in grids)
        limits.check("cells", count, f"The sweep has {count:,} cells")
        cells, executions, runs = [], [], 0
        for axes in grids:
            for combination in itertools.product(*axes.values()):
                values = self._cell_values(dict(zip(axes, combination, strict=True)))
                cells.append(Cell.parse(values))
                executions.append(Execution.parse(values))
                runs += len(cells[-1].seeds)
                least = runs + count - len(cells)
                limits.check("runs", least, f"The sweep has at least {least:,} runs")
        for field in fields(Execution):
            if len({getattr(execution, field.name) for execution in executions}) > 1:
                raise UserError(f"{field.name} holds for a whole sweep; give it one value.")
        notes = [
            f"{key} does not apply to {choice}, and is left out there."
            for key in given
            for choice in dict.fromkeys(filter(None, (cell.ignores(key) for cell in cells)))
        ]
        return Sweep(list(dict.fromkeys(cells)), executions[0], notes, config)

    def _cell_values(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """One cell's flat settings."""
        values = self._values(overrides)
        return with_members(values, lambda name: self._values(overrides | {"model": name}))

    def _values(self, overrides: dict[str, Any]) -> dict[str, Any]:
        config = self._compose(overrides)
        with _worded_errors():
            keys = [str(key) for key in config if key != "hydra"]
            sections = copy.deepcopy(OmegaConf.masked_copy(config, keys))
            _set_components(sections, overrides)
            values = flatten(OmegaConf.to_container(sections, resolve=True))
        values |= {key.lstrip("+"): value for key, value in overrides.items() if is_text(key)}
        self._check_keys([key for key in values if key != "model.member_kind"])
        return values

    def _compose(self, overrides: dict[str, Any]) -> DictConfig:
        words = tuple(
            f"{k}={v}" for k, v in overrides.items() if not (is_text(k) or is_component(k))
        )
        if (launcher := overrides.get("hydra/launcher")) in ("submitit_slurm", "submitit_local"):
            words = (f"cluster={launcher.removeprefix('submitit_')}", *words)
        if words not in self.composed:
            for group in _GROUPS:
                if group in overrides:
                    _check_choice(group, overrides[group])
            with _worded_errors():
                self.composed[words] = compose("config", list(words), return_hydra_config=True)
        return self.composed[words]

    def _check_keys(self, keys: list[str]) -> None:
        for key in keys:
            if key in ("hydra.run.dir", "hydra.sweep.dir"):
                raise UserError(f"{key} has no effect here; name the output folder with out=DIR.")
            if (
                key not in self.keys
                and not is_component(key)
                and not key.startswith(("hydra.", "hydra/"))
            ):
                last_part = [known for known in self.keys if known.endswith(f".{key}")]
                hint = did_you_mean(last_part[0] if last_part else key, last_part or self.keys)
                if key.startswith("model."):
                    hint += f" A rival's parameter is written model.estimator.{key[6:]}."
                raise UserError(f"There is no key {key}.{hint or ' See moebench --help.'}")


def _set_components(config: DictConfig, overrides: dict[str, Any]) -> None:
    """Hydra would refuse an argument that no file lists, and lose a path on adding one to it."""
    OmegaConf.set_struct(config, False)
    for key in sorted(filter(is_component, overrides), key=lambda key: key.count(".")):
        section, name, *argument = key.lstrip("+").split(".")
        if argument and not OmegaConf.is_dict(present := config[section][name]):
            config[section][name] = {TARGET: present}
        value = parsed_value(key, overrides[key])
        OmegaConf.update(config, key.lstrip("+"), value, merge=False, force_add=True)


def _check_choice(group: str, choice: str) -> None:
    known = GlobalHydra.instance().config_loader().get_group_options(group)
    if choice.strip("'\"") in known or (group, choice) == ("experiment", "null"):
        return
    if group == "hydra/launcher" and choice.startswith(("joblib", "submitit")):
        extra = "joblib" if choice == "joblib" else "slurm"
        raise UserError(f'{group}={choice} needs an extra: pip install ".[{extra}]" in the clone.')
    raise UserError(
        f"{group} must be one of {', '.join(known)}; got {choice!r}.{did_you_mean(choice, known)}"
    )


@contextmanager
def _worded_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UserError(" ".join(str(error).splitlines()[:2])) from error
