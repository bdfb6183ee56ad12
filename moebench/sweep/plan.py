"""Turns the cells of a sweep into checked runs, and finds those that the store already has."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from moebench.core.digests import digest
from moebench.core.errors import UserError, counted
from moebench.core.limits import Limits
from moebench.data.dataset import Dataset
from moebench.data.load import load_dataset
from moebench.data.settings import DataSettings, DataUnavailableError
from moebench.learners.kinds import is_the_papers
from moebench.results.folder import Entry, Results, model_path
from moebench.results.merge import cell_key
from moebench.results.store import Store
from moebench.sweep.cell import Cell, Execution

_PAPER_TEST_SIZE = 0.25


@dataclass(frozen=True)
class Run:
    run_id: str
    cell: Cell
    seed: int
    data: Dataset
    seconds: float  # an estimate, for one core

    def model_names(self) -> str:
        """A digest of the names and row numbers in a saved model, which `run_id` leaves out."""
        kinds = getattr(self.data.features, "dtypes", ())
        categories = [list(map(str, getattr(kind, "categories", ()))) for kind in kinds]
        places = hashlib.sha256(self.data.source_rows.data).hexdigest()
        return digest(
            [
                self.data.template.to_dict(),
                categories,
                self.data.classes,
                places,
                self.cell.dataset.repeats,
            ]
        )


@dataclass
class Plan:
    results: Results  # every entry, and the records so far
    runs: list[Run] = field(default_factory=list)  # still to be trained
    stored: dict[str, bool] = field(default_factory=dict)  # by run id: whether its model is wanted

    def fail(self, run_id: str, reason: str) -> None:
        entries = self.results.entries
        entries[:] = [replace(e, failure=reason) if e.run_id == run_id else e for e in entries]


def make_plan(
    cells: Sequence[Cell], execution: Execution, store: Store, tell: Callable[[str], None]
) -> Plan:
    """Raises for a user's mistake. Data that cannot be had fails only its cells."""
    plan = Plan(Results([], table=execution.table))
    loaded: dict[DataSettings, Dataset | str] = {}
    runs: dict[str, Run] = {}
    entries: dict[str, Entry] = {}
    sources = {cell: cell.sources() for cell in cells}  # which also imports them
    for cell in cells:
        if cell.dataset not in loaded:
            loaded[cell.dataset] = _load(cell.dataset, execution, plan.results, tell)
        data = loaded[cell.dataset]
        settings = _settings(cell, data)
        for seed in cell.seeds:
            if isinstance(data, str):
                entry = Entry("", "", seed, settings, failure=data)
            else:
                run = checked_run(cell, seed, data, execution.engine, execution.limits)
                runs.setdefault(run.run_id, run)
                entry = Entry(run.run_id, data.fingerprint, seed, settings)
            kept = entries.setdefault(entry.run_id + cell.dataset.label + _gap_key(entry), entry)
            changed = [key for key, value in settings.items() if kept.settings.get(key) != value]
            if changed and seed == cell.seeds.start:
                spelled = " ".join(f"{key}={settings[key]}" for key in changed)
                tell(f"Note: {spelled} repeats another cell of {cell.dataset.label}, shown once.")
    _check_names(entries.values())
    plan.results.entries.extend(entries.values())

    for run in runs.values():
        names = run.model_names() if saves_model(run, execution) else None
        engine = execution.engine if run.cell.learner.training is not None else "auto"
        wanted = run.run_id, engine, sources[run.cell], names
        if record := None if execution.rerun else store.find(*wanted):
            plan.results.records[run.run_id] = record
            plan.stored[run.run_id] = names is not None
        else:
            plan.runs.append(run)
    for reason, count in store.passed_over.items():
        tell(f"Note: {counted(count, 'stored run')} passed over, as {reason}.")
    cost_of_data: dict[Dataset, float] = defaultdict(float)
    for run in plan.runs:
        cost_of_data[run.data] += run.seconds
    plan.runs.sort(key=lambda run: cost_of_data[run.data])  # small data sets first
    return plan


def saves_model(run: Run, execution: Execution) -> bool:
    """Also where `out` has the run's model, which must stay the model of the record beside it."""
    is_in_out = execution.out is not None and model_path(execution.out, run.run_id).is_dir()
    return (execution.save_models or is_in_out) and run.cell.learner.training is not None


def _check_names(entries: Iterable[Entry]) -> None:
    """Tables know a model by its name and settings, so two that share them would be mixed up."""
    run_ids: dict[tuple, str] = {}
    for entry in entries:
        if run_ids.setdefault((cell_key(entry), entry.seed), entry.run_id) != entry.run_id:
            raise UserError(
                f"Two different models are named {entry.settings['model']!r}. Give each a "
                "model.name of its own."
            )


def _load(
    settings: DataSettings, execution: Execution, results: Results, tell: Callable[[str], None]
) -> Dataset | str:
    """The data, or why it cannot be had."""
    try:
        data = load_dataset(settings, execution.data_dir)
    except DataUnavailableError as error:
        return str(error)
    for line in data.account:
        tell(f"{settings.label}: {line}")
    if data.warnings:
        known = results.warnings.setdefault(settings.label, [])
        known.extend(warning for warning in data.warnings if warning not in known)
    return data


def checked_run(cell: Cell, seed: int, data: Dataset, engine: str, limits: Limits) -> Run:
    try:
        train, _ = data.split(seed, cell.test_size)
        cell.learner.check(len(train), data.extent, limits)
    except UserError as error:
        raise UserError(f"{cell.dataset.label}: {error}") from error
    test_size = None if data.has_fixed_split else cell.test_size
    identity: list[Any] = [data.fingerprint, cell.learner.values(), test_size, seed]
    identity += [metric.value for metric in cell.metrics]
    seconds = cell.learner.seconds(len(train), data.extent, engine)
    return Run(digest(identity), cell, seed, data, seconds)


def _settings(cell: Cell, data: Dataset | str) -> dict[str, Any]:
    settings: dict[str, Any] = {"dataset": cell.dataset.label, "model": cell.learner.model.name}
    settings |= cell.learner.columns() | cell.metric_columns()
    if isinstance(data, str) or not data.has_fixed_split:
        settings["test_size"] = cell.test_size
    if _follows_paper(cell):
        settings["protocol"] = "paper"
    return settings | cell.dataset.as_columns()


def _follows_paper(cell: Cell) -> bool:
    """Whether the cell may stand beside one of Table 1."""
    source = cell.dataset.source
    epochs = 300 if source == "mnist" else 1000
    untouched = DataSettings(source=source, digits=cell.dataset.digits, paper_epochs=epochs)
    return (
        source not in ("file", "openml", "python")
        and replace(cell.dataset, paper_epochs=epochs) == untouched
        and cell.test_size == _PAPER_TEST_SIZE
        and is_the_papers(cell.learner, epochs)
    )


def _gap_key(entry: Entry) -> str:
    """Tells apart entries that have no run_id."""
    return "" if entry.run_id else digest([entry.settings, entry.seed])
