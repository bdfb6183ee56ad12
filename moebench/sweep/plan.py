"""Cells in, runs out: checked, without repeats, less those in the store."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from moebench.core.errors import UserError
from moebench.core.limits import Limits
from moebench.data.dataset import Dataset
from moebench.data.load import load_dataset
from moebench.data.settings import DataSettings, DataUnavailableError
from moebench.engines.recipe import Recipe
from moebench.learners.cost import training_seconds
from moebench.learners.feasibility import check_feasible
from moebench.learners.mixture import part_sizes
from moebench.learners.settings import ModelSettings
from moebench.results.folder import Entry, Results, model_path
from moebench.results.merge import cell_key
from moebench.results.store import Store
from moebench.sweep.cell import Cell, Execution

_PAPER_TEST_SIZE = 0.25
_UNSHOWN = ("model.name", "model.kind", "model.member_kind")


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
        return _digest(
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
        engine = execution.engine if run.cell.method.trains_mixtures else "auto"
        if record := None if execution.rerun else store.find(run.run_id, engine, names):
            plan.results.records[run.run_id] = record
            plan.stored[run.run_id] = names is not None
        else:
            plan.runs.append(run)
    cost_of_data: dict[Dataset, float] = defaultdict(float)
    for run in plan.runs:
        cost_of_data[run.data] += run.seconds
    plan.runs.sort(key=lambda run: cost_of_data[run.data])  # small data sets first
    return plan


def saves_model(run: Run, execution: Execution) -> bool:
    """Also where `out` has the run's model, which must stay the model of the record beside it."""
    is_in_out = execution.out is not None and model_path(execution.out, run.run_id).is_dir()
    return (execution.save_models or is_in_out) and run.cell.method.trains_mixtures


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
        rows, _, _ = part_sizes(cell.method, len(train))
        if cell.method.trains_mixtures:
            check_feasible(cell.method, data.extent, limits)
    except UserError as error:
        raise UserError(f"{cell.dataset.label}: {error}") from error
    test_size = None if data.has_fixed_split else cell.test_size
    run_id = _digest([data.fingerprint, cell.method.values(), test_size, seed])
    seconds = training_seconds(cell.method, data, rows, engine)
    return Run(run_id, cell, seed, data, seconds)


def _settings(cell: Cell, data: Dataset | str) -> dict[str, Any]:
    values = {key: value for key, value in cell.method.values().items() if key not in _UNSHOWN}
    settings = {"dataset": cell.dataset.label, "model": cell.method.model.name, **values}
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
        source not in ("file", "openml")
        and replace(cell.dataset, paper_epochs=epochs) == untouched
        and cell.test_size == _PAPER_TEST_SIZE
        and (cell.method.model, cell.method.train) == (ModelSettings(), Recipe(epochs=epochs))
    )


def _gap_key(entry: Entry) -> str:
    """Tells apart entries that have no run_id."""
    return "" if entry.run_id else _digest([entry.settings, entry.seed])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]
