"""Turns the cells of a sweep into checked runs, and finds those that the store already has."""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from moebench.core import messages
from moebench.core.digests import digest
from moebench.core.errors import UserError, counted
from moebench.data.dataset import Dataset
from moebench.data.extent import Extent
from moebench.data.load import load_dataset
from moebench.data.splits import SplitRows, Splitting
from moebench.learners.feasibility import check_feasible
from moebench.learners.timing import estimated_seconds, repays_compiling, shared_seconds
from moebench.results.folder import Entry, Results
from moebench.results.merge import cell_key
from moebench.results.run_files import saved_names
from moebench.results.store import Inputs, Store
from moebench.settings.data import DataSettings, DataUnavailableError
from moebench.settings.execution import Execution
from moebench.settings.learner import LearnerSettings
from moebench.settings.limits import Limits
from moebench.sweep.cell import Cell
from moebench.sweep.naming import named

_PAPERS_EPOCHS = {
    **dict.fromkeys(("ads", "breast_cancer", "heart", "heart_label_leak"), 1000),
    "mnist": 300,
}


@dataclass(frozen=True)
class Run:
    run_id: str
    cell: Cell
    seed: int
    data: Dataset
    seconds: float  # an estimate, for one core
    shared_seconds: float = 0.0  # the part of it that the runs of a `family` and seed share
    repays_compiling: bool = False  # where the torch engine trains it

    @property
    def learner(self) -> LearnerSettings:
        return _learner(self.cell, self.data)

    @property
    def family(self) -> tuple[Any, ...]:
        """Equal for runs that differ in their ε and seed alone."""
        return self.data, self.cell.splitting, replace(self.learner, epsilon=None)

    def rows(self) -> SplitRows:
        return self.cell.splitting.split(self.data, self.seed)

    def labels(self, rows: SplitRows) -> np.ndarray:
        return self.cell.splitting.labels(self.data, rows, self.seed)

    def names_digest(self) -> str:
        """A digest of the names and row numbers in what is saved, which `run_id` leaves out."""
        kinds = getattr(self.data.features, "dtypes", ())
        categories = [list(map(str, getattr(kind, "categories", ()))) for kind in kinds]
        places = hashlib.sha256(self.data.source_rows.data).hexdigest()
        data, repeats = self.data, self.cell.dataset.repeats
        columns = list(map(str, getattr(data.features, "columns", ())))
        return digest([data.template.to_dict(), columns, categories, data.classes, places, repeats])


class Plan:
    """`results` has every entry, and the records so far. A search adds to it batch by batch."""

    def __init__(self, execution: Execution, store: Store, tell: Callable[[str], None]) -> None:
        self.execution, self.store, self.tell = execution, store, tell
        self.results = Results([], table=execution.table, select=execution.select)
        self.runs: list[Run] = []  # of the latest cells, still to be trained
        self.stored: dict[str, list[str]] = {}  # likewise, by run id: what is wanted beside it
        self.inputs: dict[str, Inputs] = {}  # by run id, as they were before any training
        self._loaded: dict[DataSettings, Dataset | str] = {}
        self._training_rows: dict[tuple[Dataset, Splitting, int], int] = {}
        self._positions: dict[tuple[str, str, int], int] = {}  # of entries
        self._of_cell: dict[Cell, list[int]] = {}
        self._run_ids: dict[tuple[tuple, int], str] = {}

    def add(self, cells: Sequence[Cell], search: str | None = None) -> None:
        """Raises for a user's mistake. Data that cannot be had fails only its cells.

        `search` names the sweeper that proposed them, which leaves no bound of theirs strict.
        """
        known = {entry.run_id for entry in self.results.entries}
        self.load(cells)
        cells = [self.settled(cell) for cell in cells]
        with messages.doing("Importing components"):
            sources = [cell.sources() for cell in cells]
        self.runs, self.stored = [], {}
        with messages.doing(f"Checking the runs of {counted(len(cells), 'cell')}"):
            for cell, its_sources in zip(cells, sources, strict=True):
                for run in self._enter(cell, {"search": search} if search else {}):
                    if run.run_id not in known:
                        known.add(run.run_id)
                        self._look_up(run, its_sources)
        for reason, count in self.store.passed_over.items():
            self.tell(f"Note: {counted(count, 'stored run')} passed over, as {reason}.")
        self.store.passed_over.clear()
        cost_of_data: dict[Dataset, float] = defaultdict(float)
        for run in self.runs:
            cost_of_data[run.data] += run.seconds
        self.runs.sort(key=lambda run: cost_of_data[run.data])  # small data sets first

    def load(self, cells: Sequence[Cell]) -> None:
        for settings in dict.fromkeys(cell.dataset for cell in cells):
            self._load(settings)

    def settled(self, cell: Cell) -> Cell:
        """For the task of its data, which has been loaded."""
        data = self._loaded[cell.dataset]
        return cell.for_task(cell.seems_regression if isinstance(data, str) else data.is_regression)

    def restarted(self) -> "Plan":
        """An empty plan that has this one's data at hand."""
        plan = Plan(self.execution, self.store, self.tell)
        plan._loaded, plan.results.warnings = self._loaded, self.results.warnings
        return plan

    def saved_files(self) -> list[str]:
        """The models and predictions that the latest cells will write to the output folder."""
        kinds = self.stored | {run.run_id: saved_kinds(run, self.execution) for run in self.runs}
        return [name for run_id in kinds for name in saved_names(run_id, kinds[run_id])]

    def results_of(self, cell: Cell) -> Results:
        entries = [self.results.entries[position] for position in self._of_cell[self.settled(cell)]]
        return replace(self.results, entries=entries)

    def fail(self, run_id: str, reason: str) -> None:
        entries = self.results.entries
        entries[:] = [replace(e, failure=reason) if e.run_id == run_id else e for e in entries]

    def _load(self, settings: DataSettings) -> None:
        """Keeps the data, or why it cannot be had."""
        if settings in self._loaded:
            return
        try:
            with messages.doing(f"Loading {settings.label}"):
                data = self._loaded[settings] = load_dataset(settings, self.execution.data_dir)
        except DataUnavailableError as error:
            self._loaded[settings] = str(error)
            return
        except UserError as error:  # of many files, the user must learn which
            if settings.path and PurePath(settings.path).name not in str(error):
                raise UserError(f"{settings.path}: {error}") from error
            raise
        for line in data.notes:
            self.tell(f"{settings.label}: {line}")
        if data.warnings:
            known = self.results.warnings.setdefault(settings.label, [])
            known.extend(warning for warning in data.warnings if warning not in known)

    def _enter(self, cell: Cell, labels: dict[str, Any]) -> list[Run]:
        """Gives each of the cell's runs an entry, unless an equal one has it."""
        data, name = self._loaded[cell.dataset], cell.dataset.label
        settings, entries = _settings(cell, data) | labels, self.results.entries
        if isinstance(data, str):
            runs, new = [], [Entry("", "", seed, settings, failure=data) for seed in cell.seeds]
        else:
            sizes = [self._training_size(cell, data, seed) for seed in cell.seeds]
            runs = checked_runs(cell, data, sizes, self.execution.engine, self.execution.limits)
            new = [Entry(run.run_id, data.fingerprint, run.seed, settings) for run in runs]
        shown_as, positions = cell_key(new[0]), []
        for entry in new:
            key = entry.run_id or digest(settings), name, entry.seed
            positions.append(self._positions.setdefault(key, len(entries)))
            if positions[-1] < len(entries):
                continue
            entries.append(entry)
            # Tables know a model by its name and settings, and would mix up two that share them.
            if self._run_ids.setdefault((shown_as, entry.seed), entry.run_id) != entry.run_id:
                raise UserError(
                    f"Two different models are named {settings['model']!r}. Give each a "
                    "model.name of its own."
                )
        self._of_cell[cell], kept = positions, entries[positions[0]].settings
        if changed := [f"{key}={v}" for key, v in settings.items() if kept.get(key) != v]:
            self.tell(f"Note: {' '.join(changed)} repeats another cell of {name}, shown once.")
        return runs

    def _training_size(self, cell: Cell, data: Dataset, seed: int) -> int:
        if (key := (data, cell.splitting, seed)) not in self._training_rows:
            try:
                self._training_rows[key] = len(cell.splitting.split(data, seed).train)
            except UserError as error:
                raise UserError(f"{cell.dataset.label}: {error}") from error
        return self._training_rows[key]

    def _look_up(self, run: Run, sources: dict[str, str]) -> None:
        execution = self.execution
        names = {kind: run.names_digest() for kind in saved_kinds(run, execution)}
        # scikit-learn's scorers have no dot in their names, and read no names of the data.
        reads_names = any("." in metric.component.name for metric in run.cell.metrics)
        inputs = self.inputs[run.run_id] = Inputs(
            sources, run.names_digest() if reads_names else ""
        )
        is_named = execution.engine != "auto" and run.cell.learner.mixtures
        wanted = run.run_id, execution.engine if is_named else "auto", inputs, names
        if record := None if execution.rerun else self.store.find(*wanted):
            self.results.records[run.run_id] = named(record, run.data)
            self.stored[run.run_id] = list(names)
        else:
            self.runs.append(run)


def saved_kinds(run: Run, execution: Execution) -> list[str]:
    """What is saved beside its record. What `out` has already must stay that record's, too."""
    out, wanted = execution.out, {"predictions": execution.save_predictions}
    if run.cell.learner.can_be_saved:
        wanted = {"model": execution.save_models or not run.cell.splitting.test_size} | wanted
    return [
        kind
        for kind, is_wanted in wanted.items()
        if is_wanted or (out and any((out / n).exists() for n in saved_names(run.run_id, [kind])))
    ]


def checked_runs(
    cell: Cell, data: Dataset, sizes: Sequence[int], engine: str, limits: Limits
) -> list[Run]:
    """`sizes` has the number of training rows for each of the cell's seeds."""
    work, learner = dict.fromkeys(sizes, (0.0, 0.0, False)), _learner(cell, data)
    timed = replace(learner, epsilon=1.0) if learner.epsilon not in (None, math.inf) else learner
    for rows in work:
        try:
            check_feasible(learner, rows, data.extent, limits)
            for metric in cell.metrics:
                metric.check(learner.task.classes)
        except UserError as error:
            raise UserError(f"{cell.dataset.label}: {error}") from error
        work[rows] = _work(timed, rows, data.extent, engine)
    return [
        Run(run_id, cell, seed, data, *work[rows])
        for run_id, seed, rows in zip(_run_ids(cell, data), cell.seeds, sizes, strict=True)
    ]


@functools.lru_cache(64)  # every finite ε takes as long, and a sweep may have thousands
def _work(
    learner: LearnerSettings, rows: int, extent: Extent, engine: str
) -> tuple[float, float, bool]:
    fit = learner, rows, extent, engine
    return estimated_seconds(*fit), shared_seconds(*fit), repays_compiling(learner, rows)


def _learner(cell: Cell, data: Dataset) -> LearnerSettings:
    return cell.learner.for_data(len(data.classes), data.image, data.range)


def _run_ids(cell: Cell, data: Dataset) -> list[str]:
    splitting = cell.splitting.settings(data.has_fixed_split)
    shared = data.fingerprint, cell.learner.values(), splitting, [m.value for m in cell.metrics]
    return [digest([*shared, seed]) for seed in cell.seeds]


def _settings(cell: Cell, data: Dataset | str) -> dict[str, Any]:
    settings: dict[str, Any] = {"dataset": cell.dataset.label, "model": cell.learner.model.name}
    settings |= cell.learner.columns() | cell.metric_columns()
    settings |= cell.splitting.settings(not isinstance(data, str) and data.has_fixed_split)
    if _follows_paper(cell) and (isinstance(data, str) or data.groups is None):
        settings["protocol"] = "paper"
    if cell.learner.task.is_regression:
        settings["dataset.problem"] = "regression"
    return settings | cell.dataset.as_columns()


def _follows_paper(cell: Cell) -> bool:
    """Whether the cell may stand beside one of Table 1."""
    source = cell.dataset.source
    if not (epochs := _PAPERS_EPOCHS.get(source)):
        return False
    untouched = DataSettings(source=source, digits=cell.dataset.digits, paper_epochs=epochs)
    return (
        len(cell.dataset.digits) <= 2
        and cell.dataset.repeats != "copies"
        and replace(cell.dataset, paper_epochs=epochs, repeats=untouched.repeats) == untouched
        and cell.splitting == Splitting()
        and cell.learner.is_the_papers(epochs)
    )
