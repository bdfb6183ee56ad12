"""A search by one of Hydra's sweeper plugins. It is told the mean `val_loss`, and nothing else.

Only Optuna's plugin is tested.
"""

import copy
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from moebench.core.errors import UserError, described
from moebench.core.text import literal
from moebench.report.cells import SPLIT_KEYS
from moebench.settings.limits import Limits
from moebench.sweep.hydra.composition import first_overrides
from moebench.sweep.hydra.grid import HydraJob, Sweep
from moebench.sweep.hydra.overrides import Axis, Override, in_grammar
from moebench.sweep.hydra.state import NO_LOGGING, plugin_context

RESULT_FILE = "optimization_results.yaml"
_OF_THE_ROWS = ("dataset", "seed", "runs", *SPLIT_KEYS)
Trials = Callable[[list[HydraJob]], list[float | Exception]]  # gives each mean `val_loss`


def search_space(sweep: Sweep) -> dict[str, Axis]:
    """The axes with several values. Raises unless a search over them is sound."""
    name, settings = f"hydra/sweeper={sweep.hydra.sweeper}", sweep.config.hydra.sweeper
    if not all(cell.splitting.val_size for cell in sweep.cells):
        raise UserError(
            f"{name} chooses by val_loss, never by the test rows. Add val_size, such as "
            "val_size=0.2."
        )
    for cell in sweep.cells:
        has_folds = cell.dataset.task or (cell.splitting.folds and not cell.dataset.has_test_set)
        if has_folds and len(cell.seeds) > 1:
            raise UserError(
                f"{name} would choose by rows that are another fold's test rows. Leave out folds, "
                "set runs=1, or sweep over a grid with select=[…], which chooses for each fold."
            )
    direction = OmegaConf.select(settings, "direction", default="minimize")
    if getattr(direction, "name", direction) != "minimize" or OmegaConf.select(
        settings, "optim.maximize"
    ):
        raise UserError(f"{name} can only minimize, since its one objective is the mean val_loss.")
    space = {key: axis for key, axis in sweep.axes.items() if len(axis.corners()) > 1}
    if not space and not OmegaConf.select(settings, "custom_search_space"):
        raise UserError(f"{name} needs values to search, such as 'train.lr=interval(0.01,1)'.")
    for key in space:
        _check_searchable(key)
    return space


def search(sweep: Sweep, trials: Trials) -> str | None:
    """Returns the plugin's own account of its result, if it writes one."""
    space, first = search_space(sweep), first_overrides(sweep.axes)
    fixed = {key: override for key, override in first.items() if key not in space}
    faults: list[BaseException] = []

    class TrialLauncher(Launcher):
        def setup(self, **arguments: Any) -> None:
            pass

        def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Any:
            jobs = [sweep.job(fixed | _chosen(argv)) for argv in job_overrides]
            outcomes = trials(jobs)
            faults.extend(each for each in outcomes if isinstance(each, Exception))
            return [_returned(*pair) for pair in zip(job_overrides, outcomes, strict=True)]

    with tempfile.TemporaryDirectory() as scratch:
        config = copy.deepcopy(sweep.config)
        with read_write(config.hydra), open_dict(config):
            config.hydra.sweep.dir, config.hydra.hydra_logging = literal(scratch), NO_LOGGING
            if "params" in config.hydra.sweeper:
                config.hydra.sweeper.params = None  # they are among the arguments
            # With a seed the same command proposes the same trials, and finds them in the store.
            if OmegaConf.select(config, "hydra.sweeper.sampler.seed", default=0) is None:
                config.hydra.sweeper.sampler.seed = sweep.cells[0].seeds.start
        try:
            plugin = _sweeper(config, TrialLauncher())
            plugin.sweep([_for_plugin(axis) for axis in space.values()])
        except UserError as error:
            if error not in faults:  # a failed trial is reported with the other failures
                raise
        except Exception as error:  # each plugin has its own kinds
            raise UserError(
                f"The {sweep.hydra.sweeper} sweeper failed. {described(error)}"
            ) from error
        result = Path(scratch, RESULT_FILE)
        return result.read_text() if result.exists() else None


def _sweeper(config: DictConfig, launcher: Launcher) -> Sweeper:
    """Hydra loads launchers from `hydra_plugins` alone, so our copy of its registry is told."""
    plugins: Any = Plugins.instance()
    plugins.instantiate_launcher = lambda **arguments: launcher
    try:
        return plugins.instantiate_sweeper(
            hydra_context=plugin_context(), task_function=lambda config: None, config=config
        )
    finally:
        del plugins.instantiate_launcher


def _check_searchable(key: str) -> None:
    if key.partition(".")[0] in _OF_THE_ROWS:
        raise UserError(
            f"A search cannot choose {key}: losses on other rows are not comparable. Give it one "
            "value."
        )


def _for_plugin(axis: Axis) -> str:
    """A plugin cannot expand a glob."""
    corners = axis.corners()
    values = ",".join(in_grammar(each.value) for each in corners)
    return str(replace(axis, text=values) if corners[0].is_from_glob else axis)


def _chosen(argv: Sequence[str]) -> dict[str, Override]:
    chosen = {}
    for axis in map(Axis.parse, argv):
        _check_searchable(axis.key)
        (override,) = axis.overrides(False, Limits())
        if isinstance(override.value, float):  # steps of 0.1 come as 0.30000000000000004
            override = replace(override, value=float(f"{override.value:.12g}"))
        chosen[axis.key] = override
    return chosen


def _returned(argv: Sequence[str], outcome: float | Exception) -> JobReturn:
    status = JobStatus.FAILED if isinstance(outcome, Exception) else JobStatus.COMPLETED
    returned = JobReturn(overrides=list(argv), status=status)
    returned.return_value = outcome
    return returned
