"""Every cell of a sweep, checked before any trains."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from moebench.core import checks
from moebench.core.errors import IncompleteError, UserError
from moebench.learners.feasibility import check_image, check_task
from moebench.settings.by_task import for_task
from moebench.settings.execution import Execution
from moebench.settings.limits import Limits
from moebench.sweep.cell import Cell
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.composition import Composer, Overrides, first_overrides
from moebench.sweep.hydra.errors import user_error
from moebench.sweep.hydra.overrides import Axis, Override, axes_of, in_grammar
from moebench.sweep.hydra.settings import HydraSettings

_SOURCE_OF_KEY = {
    "dataset.path": "file",
    "dataset.id": "openml",
    "dataset.task": "openml",
    "dataset.loader": "python",
    "dataset.digits": "mnist",
}


@dataclass(frozen=True)
class HydraJob:
    """A cell, and how it was asked for."""

    cell: Cell
    overrides: Overrides
    values: dict[str, Any]  # its flat settings, resolved


@dataclass
class Sweep:
    composer: Composer
    config: DictConfig  # with the first value of each key on the command line
    hydra: HydraSettings
    axes: dict[str, Axis]  # of the experiment and the command line
    execution: Execution = field(init=False)
    jobs: list[HydraJob] = field(default_factory=list)  # of a search, only some to check it by
    notes: list[str] = field(default_factory=list)

    @classmethod
    def compose(cls, arguments: Arguments) -> "Sweep":
        """Needs Hydra to be initialised."""
        sweep = cls.without_cells(arguments)
        with sweep.hydra.applied(arguments.command):
            sweep.add_cells()
        return sweep

    @classmethod
    def without_cells(cls, arguments: Arguments) -> "Sweep":
        composer = Composer(arguments)
        config = composer.config(first_overrides(composer.typed))
        hydra = HydraSettings.parse(config, list(composer.typed))
        for key in ("grids", "cells"):
            items = config[key] or []
            if items and not (OmegaConf.is_list(items) and all(map(OmegaConf.is_dict, items))):
                raise UserError(f"{key} must be a list of mappings from keys to values.")
        params = _sweepers_axes(config)
        asks_for_sweep = params or config.grids or config.cells or hydra.is_search
        asked = {True: RunMode.MULTIRUN, False: RunMode.RUN, None: None}[arguments.multirun]
        if asked and "hydra.mode" in composer.typed and config.hydra.mode != asked:
            raise UserError("hydra.mode contradicts --run or --multirun. Leave one of them out.")
        if asks_for_sweep or config.hydra.mode == RunMode.MULTIRUN:
            is_single = arguments.multirun is False or config.hydra.mode == RunMode.RUN
            if is_single and not arguments.multirun and asks_for_sweep:
                raise UserError(
                    "These settings make a sweep, so leave out --run or hydra.mode=RUN."
                )
            composer.multirun = True
        return cls(composer, config, hydra, params | composer.typed)

    def add_cells(self) -> None:
        """Call it with `hydra` applied: it resolves interpolations, and may import users' code."""
        if self.hydra.is_search:
            self._add_corners()
        else:
            self._add_grids()

    @property
    def cells(self) -> list[Cell]:
        return [job.cell for job in self.jobs]

    @property
    def search(self) -> str | None:
        """The sweeper that proposes its cells, or that did in the search which it repeats."""
        return self.hydra.sweeper if self.hydra.is_search else self.config.get("search")

    def job(self, overrides: Overrides) -> HydraJob:
        values = self.composer.values(overrides)
        if self.hydra.is_search and values["test_seed"] is None and not values["folds"]:
            # A search pools its runs' validation rows, none of which may be another's test rows.
            values["test_seed"] = values["seed"]
        cell, execution = Cell.parse(values), Execution.parse(values)
        self.execution = vars(self).get("execution", execution)
        for name in (
            (each.name for each in fields(Execution)) if execution != self.execution else ()
        ):
            if getattr(execution, name) != getattr(self.execution, name):
                raise UserError(f"{name} holds for a whole sweep, but its cells differ in it.")
        return HydraJob(cell, overrides, values)

    def _add_grids(self) -> None:
        typed, multirun = self.composer.typed, self.composer.multirun
        limits, params = self._limits(), _sweepers_axes(self.config)
        given = {key: axis.overrides(multirun, limits) for key, axis in typed.items()}
        grids = [
            {k: axis.overrides(True, limits) for k, axis in (params | _axes_in(grid)).items()}
            for grid in self.config.grids or [None]
        ]
        if cells := self.config.cells:
            exact: Any = OmegaConf.to_container(cells)
            grids = [{k: [Override("++", k, v)] for k, v in cell.items()} for cell in exact]
        grids = [grid | given for grid in grids]
        count = sum(math.prod(map(len, grid.values())) for grid in grids)
        limits.check("cells", count, f"The sweep has {count:,} cells")
        self._add(
            (dict(zip(grid, each, strict=True)) for grid in grids for each in _product(grid)),
            count,
            limits,
        )

    def _add_corners(self) -> None:
        """Each end of each axis of a search, with the others at their first."""
        if self.config.grids or self.config.cells:
            raise UserError(f"hydra/sweeper={self.hydra.sweeper} cannot search a union of grids.")
        first = first_overrides(self.axes)
        corners = [first | {k: end} for k, axis in self.axes.items() for end in axis.corners()]
        self._add(corners, 0, self._limits())

    def _limits(self) -> Limits:
        """Needed before any range is listed."""
        try:
            return Limits.parse(dict(self.config.limits))
        except OmegaConfBaseException as error:
            raise user_error(error) from error

    def _add(self, combinations: Iterable[Overrides], count: int, limits: Limits) -> None:
        jobs: dict[Cell, HydraJob] = {}
        runs, incomplete = 0, None
        for number, overrides in enumerate(combinations, 1):
            try:
                job = self.job(overrides)
            except IncompleteError as error:
                if not any(each.is_from_glob for each in overrides.values()):
                    raise
                incomplete = error
                self.notes.append(f"glob leaves out a choice: {error}")
                continue
            jobs.setdefault(job.cell, job)
            runs += len(job.cell.seeds)
            least = runs + max(0, count - number)
            limits.check("runs", least, f"The sweep has at least {least:,} runs")
        if incomplete and not jobs:
            raise incomplete
        self.jobs += jobs.values()

    def settle(self, for_its_task: Callable[[Cell], Cell]) -> None:
        """Once the data is read. Leaves out a cell that its data cannot have, or refuses it."""
        pairs = [(job, for_its_task(job.cell)) for job in self.jobs]
        self._check_metrics([(job.cell, cell) for job, cell in pairs])
        self.jobs, refusals = [], []
        for job, cell in pairs:
            try:
                check_task(cell.learner)
                if not cell.dataset.may_hold_images:
                    check_image(cell.learner)
            except UserError as error:
                refusals.append(UserError(f"{cell.dataset.label}: {error}"))
                if not (chooser := self._chooser(job, str(error))):
                    raise refusals[-1] from error
                self.notes.append(f"{chooser} leaves out a cell of {refusals[-1]}")
                continue
            self.jobs.append(replace(job, cell=cell))
        if not self.jobs:
            raise refusals[0]

    def _chooser(self, job: HydraJob, fault: str) -> str | None:
        """What has chosen a faulty cell, unless the user has named it or the key at fault."""
        typed = self.composer.typed
        if self.hydra.is_search or any("." in key and key in fault for key in typed):
            return None
        if any(each.is_from_glob for each in job.overrides.values()):
            return "glob"
        return "The experiment" if "model" in job.overrides and "model" not in typed else None

    def _check_metrics(self, cells: list[tuple[Cell, Cell]]) -> None:
        """`cells` has each as it was asked for, and as it is for its task."""
        measured = {metric for _, cell in cells for metric in cell.metrics}
        for asked, cell in cells:
            is_regression = cell.learner.task.is_regression
            for metric in (m for m in asked.asked_metrics(is_regression) if m not in cell.metrics):
                its, found = ("classes", "a regression")[:: 1 if is_regression else -1]
                fault = f"{metric.component} is for {its}"
                if metric not in measured:
                    raise UserError(
                        f"{fault}, and {cell.dataset.label} was read as {found}. Use one such as "
                        f"{'r2' if is_regression else 'accuracy'}, or set dataset.problem."
                    )
                self.notes.append(f"{fault}, and is left out for {found}.")

    def refuse_unheeded(self) -> None:
        """Raises where a note would leave the user with results that they did not ask for."""

        def is_unheeded(key: str) -> bool:
            is_given = key in self.composer.typed and self.jobs[0].values[key] is not None
            return is_given and all(cell.ignores(key) for cell in self.cells)

        for key, source in _SOURCE_OF_KEY.items():
            if is_unheeded(key):
                choice = self.cells[0].ignores(key)
                raise UserError(f"{key} does not apply to {choice}. Add dataset={source}.")
        gates = [cell.learner.model.gate for cell in self.cells if cell.learner.has_one_gate]
        if gates and is_unheeded("epsilon"):
            first = self.jobs[0].overrides
            asked = [
                for_task(self.composer.values({**first, "epsilon": each})["epsilon"], is_numeric)
                for each in self.composer.typed["epsilon"].corners()
                if each.prefix != "~"
                for is_numeric in (False, True)
            ]
            if any(checks.epsilon("epsilon", each) < math.inf for each in asked):
                raise UserError(
                    f"epsilon would have no effect, as {gates[0]} is not private. Choose a gate "
                    "that is, as model=tuned has, or leave epsilon out."
                )

    def ignored_keys(self) -> list[str]:
        """Notes on those that were typed."""
        alike = {
            (
                c.dataset,
                c.splitting,
                c.learner.model,
                c.learner.train.optimizer,
                c.learner.members,
            ): c
            for c in self.cells
        }.values()
        return [
            f"{key} does not apply to {choice}, and is left out there."
            for key in self.composer.typed
            for choice in dict.fromkeys(filter(None, (cell.ignores(key) for cell in alike)))
        ]


def _product(grid: Mapping[str, list[Override]]) -> Iterable[tuple[Override, ...]]:
    return itertools.product(*grid.values())


def _sweepers_axes(config: DictConfig) -> dict[str, Axis]:
    return _axes_in(OmegaConf.select(config, "hydra.sweeper.params"))


def _axes_in(node: DictConfig | None) -> dict[str, Axis]:
    """Of a mapping from keys to what would follow `=` on the command line."""
    raw: Any = OmegaConf.to_container(node) if node else {}
    return axes_of(f"{k}={v if isinstance(v, str) else in_grammar(v)}" for k, v in raw.items())
