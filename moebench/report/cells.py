"""Grouping runs into cells, and finding the settings that tell the cells apart."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

from moebench.core.strictness import with_caveat
from moebench.report.gates import (
    GATE,
    SOFTMAX,
    TOP_K,
    K,
    as_run,
    averages,
    is_gate_replaced,
    router_of,
    without_gate,
)
from moebench.report.keys import NOT_OF_EVERY_GATE, owners
from moebench.report.names import sort_key, titles
from moebench.results.folder import Entry, Results
from moebench.results.merge import PATH_KEYS, canonical, cell_key, is_regression
from moebench.results.record import RIVALS_ENGINE, Record
from moebench.results.upgrade import undeclared_copies, without_former_keys

GAP = "gap"  # the test loss less the train loss
LEADING_KEYS = ("dataset", "model", "epsilon")
SPLIT_KEYS = (
    *("test_size", "test_seed", "val_size", "folds", "stratify"),
    *("train_size", "label_noise"),
)
_SEARCHED = "A search chose among many trials, and no bound has paid for that choice."
Label = tuple[str, Any]  # a setting's key and value
Item = TypeVar("Item")


@dataclass(eq=False)
class CellRuns:
    """The runs that differ only in their seed."""

    settings: dict[str, Any]  # with "data_id", and without "protocol"
    follows_paper: bool
    entries: list[Entry]  # by seed
    records: dict[int, Record]  # of the finished runs, by seed
    data_keys: list[str] = field(default_factory=list)  # what varies in this data set
    model_keys: list[str] = field(default_factory=list)  # what else varies in this model on it
    # After `select`: the cells that its runs were chosen from, and the keys that were chosen.
    candidates: list["CellRuns"] = field(default_factory=list)
    chosen_keys: list[str] = field(default_factory=list)
    # After `with_one_softmax`: the cells that it stands for, each under the gate that was named.
    aliases: list["CellRuns"] = field(default_factory=list)
    least_rmse: float = 0.0  # of a regression: the least positive mean test loss on its data

    @property
    def dataset(self) -> str:
        return self.settings["dataset"]

    @property
    def model(self) -> str:
        return self.settings["model"]

    @property
    def epsilon(self) -> float | None:
        value = self.settings.get("epsilon")
        return None if value is None else float(value)

    @property
    def is_regression(self) -> bool:
        return is_regression(self.settings)

    @property
    def has_gate_without_epsilon(self) -> bool:
        planned = self.entries[0].settings  # `select` may have taken either key from the cell's
        return GATE in planned and "epsilon" not in planned and not is_aggregate(planned)

    @property
    def method(self) -> tuple[str, str | None]:
        """Its model; but a gate without ε stands beside the model's other gates as a rival does."""
        return self.model, self.settings.get(GATE) if self.has_gate_without_epsilon else None

    @property
    def data_title(self) -> str:
        return titles(self.labels(["dataset", *self.data_keys]))

    @property
    def splits(self) -> tuple:
        """Equal for cells in which a seed means the same rows, split in the same way."""
        keys = [key for key in SPLIT_KEYS if key != "val_size" or key in self.data_keys]
        return canonical(self.labels(["data_id", "dataset.group", "dataset.task", *keys]))

    @property
    def held_out(self) -> float | None:
        """The share of the training rows that its certificate is computed on, if one is stated."""
        prior = self.settings.get("model.prior_share")
        rest = round(1 - prior, 12) if isinstance(prior, float) else None
        return self.settings.get("val_size") or rest

    @property
    def has_test_file(self) -> bool:
        """Whether all its runs have the same test rows: the user's, a publisher's or a search's."""
        has = {key for key, value in self.settings.items() if value is not None}
        is_shared = bool(has & {"dataset.test_path", "test_seed"})
        return is_shared or not has & {"test_size", "folds", "dataset.task"}

    @property
    def has_test_rows(self) -> bool:
        return self.settings.get("test_size") != 0

    @property
    def is_rival(self) -> bool:
        """A combination of named members stands as one: it draws nothing, and has no ε."""
        is_listed = any(isinstance(e.settings.get("model.members"), list) for e in self.entries)
        return is_listed or any(record.engine == RIVALS_ENGINE for record in self.records.values())

    @property
    def averages(self) -> bool:
        """Whether any of its runs averages its experts; `select` may have chosen the mixing."""
        return any(averages(entry.settings) for entry in self.entries)

    def labels(self, keys: Iterable[str]) -> list[Label]:
        """Without an ε, or another choice's key, that it does not have. Top-k comes with its k."""
        labels = [
            (key, self.settings.get(key))
            for key in keys
            if key in self.settings
            or not (
                key == "epsilon"
                or key == GATE
                or owners(key, [GATE, *self.model_keys], self.is_regression)
            )
        ]
        if (GATE, TOP_K) in labels and K in self.settings and K not in self.model_keys:
            labels = [label for label in labels if label[0] != K]
            labels.insert(labels.index((GATE, TOP_K)) + 1, (K, self.settings[K]))
        return labels

    def values(self, metric: str) -> list[float]:
        return [r.metrics[metric] for r in self.records.values() if metric in r.metrics]

    def mean(self, metric: str) -> float | None:
        values = self.values(metric)
        return float(statistics.mean(values)) if values else None

    def std(self, metric: str) -> float | None:
        values = self.values(metric)
        return statistics.stdev(values) if len(values) > 1 else None

    def undefined(self, column: str) -> int:
        """The runs that were to have this column of the key `metrics`, and could not."""
        side, _, name = column.partition("_")
        return sum(
            name in record.details.get("metrics", ()) and column not in record.metrics
            for record in self.records.values()
            if f"n_{side}" in record.metrics
        )

    def failures(self) -> list[tuple[Entry, str]]:
        """The runs that have no record, each with its reason."""
        missing = (entry for entry in self.entries if entry.seed not in self.records)
        return [(entry, entry.failure or "Not finished.") for entry in missing]

    def member_weights(self) -> dict[str, list[float]]:
        """For `aggregate`, each member's weight in each run, by the member's ε or its name."""
        runs = [record.details.get("member_weights", {}) for record in self.records.values()]
        found = {name for run in runs for name in run}
        members = sorted(found, key=lambda name: sort_key(*member_label(name)))
        return {name: [run.get(name, 0.0) for run in runs] for name in members}


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items in groups of equal key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def cells_of(results: Results) -> list[CellRuns]:
    """The plan's cells, in an order that depends on their settings alone."""
    # A planned cell's entries share their settings, so one of them gives the key for all.
    planned = grouped(results.entries, lambda entry: (id(entry.settings), entry.data_id))
    alike = grouped(planned, lambda entries: cell_key(entries[0]))
    return labelled([_cell([*chain(*some)], results.records) for some in alike])


def labelled(cells: list[CellRuns]) -> list[CellRuns]:
    """The cells in order, each with the keys that tell it from the others."""
    for same_name in grouped(cells, lambda cell: cell.dataset):
        _share_paths(same_name)
        data_keys = _data_keys(same_name)
        for key in {"val_size", "label_noise"}.intersection(data_keys):
            for cell in same_name:  # a run's settings leave them out at 0
                cell.settings.setdefault(key, 0.0)
        _share_least_rmse([cell for cell in same_name if cell.is_regression])
        # A preset has other values for a regression, and nobody swept those.
        for same_model in grouped(same_name, lambda cell: (cell.model, cell.is_regression)):
            keys = telling_keys(same_model)
            # Augmented results are not comparable with others, so they always say so.
            if any(cell.settings.get("train.shift") for cell in same_model):
                keys = sorted({*keys, "train.shift"})
            model_keys = [k for k in keys if not is_about_data(k) and k not in LEADING_KEYS]
            for cell in same_model:
                cell.data_keys, cell.model_keys = data_keys, model_keys
    return sorted(cells, key=_position)


def by_task(cells: list[CellRuns]) -> list[list[CellRuns]]:
    """Those of classes, then those of regressions; one list unless there are both.

    Data that could not be had is of no known task, and goes with the first.
    """
    if not any(cell.settings["data_id"] and not cell.is_regression for cell in cells):
        return [cells]
    tasks = ([cell for cell in cells if cell.is_regression == each] for each in (False, True))
    return list(filter(None, tasks))


def with_one_softmax(cells: list[CellRuns]) -> list[CellRuns]:
    """Cells that ran the softmax under different names become one, so that none beats another."""

    def identity(cell: CellRuns) -> Hashable:
        if as_run(cell.settings).get(GATE) != SOFTMAX:
            return cell
        return canonical(without_gate(cell.settings) | {"epsilon": None})

    def joined(aliases: list[CellRuns]) -> CellRuns:
        # A seed's run is that of the first alias that finished it.
        aliases = sorted(aliases, key=lambda cell: (cell.epsilon is None, not cell.follows_paper))
        if not is_gate_replaced(aliases[0].settings):
            return aliases[0]
        runs = [(e, cell.records.get(e.seed)) for cell in aliases for e in cell.entries]
        by_seed = grouped(sorted(runs, key=lambda r: (r[0].seed, not r[1])), lambda r: r[0].seed)
        return replace(
            aliases[0],
            settings=as_run(aliases[0].settings),
            entries=[entry for (entry, _), *_ in by_seed],
            records={entry.seed: record for (entry, record), *_ in by_seed if record},
            aliases=aliases,
        )

    return sorted(map(joined, grouped(cells, identity)), key=_position)


def swept_keys(cells: Iterable[CellRuns]) -> list[str]:
    """The keys, beyond data set, model and ε, that label any of the cells."""
    return sorted({key for cell in cells for key in (*cell.data_keys, *cell.model_keys)})


def compares_routers(cells: list[CellRuns]) -> bool:
    """Whether mixtures on one data set differ in their gate, mixing or routing penalties."""
    planned = [alias for cell in cells for alias in cell.aliases or [cell]]
    mixtures = [c for c in planned if GATE in c.settings and is_lone_mixture(c.settings)]
    return any(
        len({canonical(router_of(cell.settings)) for cell in some}) > 1
        for some in grouped(mixtures, lambda cell: cell.data_title)
    )


def has_validation(cells: list[CellRuns]) -> bool:
    return any(cell.values("n_val") for cell in cells)


def further_metrics(cells: list[CellRuns]) -> list[str]:
    """The columns that the key `metrics` added to any of the cells."""
    records = [record for cell in cells for record in cell.records.values()]
    names = sorted({name for record in records for name in record.details.get("metrics", ())})
    sides = ["train", *["val"] * has_validation(cells), "test"]
    return [f"{side}_{name}" for name in names for side in sides]


def series_along_epsilon(cells: Iterable[CellRuns]) -> list[list[CellRuns]]:
    """The cells that have an ε, in groups that differ in nothing else, No LDP first.

    A softmax is in the group of each gate that it was planned for.
    """
    series = defaultdict(list)
    planned = {alias: cell for cell in cells for alias in cell.aliases or [cell]}
    for alias in sorted(planned, key=_position):
        if alias.epsilon is not None:
            series[canonical(alias.settings | {"epsilon": None})].append(planned[alias])
    return [[*each] for each in dict.fromkeys(map(tuple, series.values()))]


def _cell(entries: list[Entry], records: dict[str, Record]) -> CellRuns:
    def is_finished(entry: Entry) -> bool:
        return not entry.failure and entry.run_id in records

    runs = [
        min(copies, key=lambda e: (not is_finished(e), canonical(e.settings)))
        if copies[1:]
        else copies[0]
        for copies in grouped(sorted(entries, key=lambda e: e.seed), lambda e: e.seed)
    ]
    settings = without_former_keys(runs[0].settings) | {"data_id": runs[0].data_id[:12] or None}
    follows_paper = settings.pop("protocol", None) == "paper"
    finished = {e.seed: _as_shown(records[e.run_id], e.settings) for e in runs if is_finished(e)}
    return CellRuns(settings, follows_paper, runs, finished)


def _as_shown(record: Record, settings: dict[str, Any]) -> Record:
    """Runs that were planned differently may share a record, so each is judged by its settings."""
    if record.metrics.get("rows_independent", True) and (caveat := undeclared_copies(settings)):
        record = record_with_caveat(record, caveat, rows_independent=False)
    if settings.get("search"):
        record = record_with_caveat(record, _SEARCHED, rows_independent=False)
    # The gap is derived here, so that records of every release have it.
    if "test_loss" not in record.metrics:
        return record
    gap = record.metrics["test_loss"] - record.metrics["train_loss"]
    return replace(record, metrics=record.metrics | {GAP: gap})


def record_with_caveat(record: Record, caveat: str, **verdicts: bool) -> Record:
    """The record with one more reason why its bounds on the training rows are not strict."""
    verdict = with_caveat(
        {"not_strict_because": record.details.get("not_strict_because", "")}, caveat
    )
    reasons = {"not_strict_because": verdict.pop("not_strict_because")}
    metrics = record.metrics | verdict | verdicts
    return replace(record, metrics=metrics, details=record.details | reasons)


def is_aggregate(settings: dict[str, Any]) -> bool:
    return "model.weighing_share" in settings


def member_label(member: str) -> Label:
    """An aggregate's member is known by its ε, or by the name of its preset."""
    try:
        return "epsilon", member if member == "inf" else float(member)
    except ValueError:
        return "model", member


def is_lone_mixture(settings: dict[str, Any]) -> bool:
    """Only such a model has a gate's diagnostics, and bounds on its training rows."""
    return "model.estimator" not in settings and not is_aggregate(settings)


def _share_least_rmse(cells: list[CellRuns]) -> None:
    for same_data in grouped(cells, lambda cell: cell.settings["data_id"]):
        losses = (cell.mean("test_loss") or cell.mean("train_loss") for cell in same_data)
        least = min(filter(None, losses), default=0.0)
        for cell in same_data:
            cell.least_rmse = least


def _share_paths(cells: list[CellRuns]) -> None:
    """Give copies of one file the same path, so that where it lay labels nothing."""
    loaded = [cell for cell in cells if cell.settings["data_id"]]
    for same_data in grouped(loaded, lambda cell: cell.settings["data_id"]):
        paths = min((cell.labels(PATH_KEYS) for cell in same_data), key=canonical)
        for cell in same_data:
            cell.settings.update((key, path) for key, path in paths if key in cell.settings)


def is_about_data(key: str) -> bool:
    return key.startswith("dataset.") or key in ("dataset", *SPLIT_KEYS, "data_id")


def varied(cells: list[CellRuns]) -> list[str]:
    keys = sorted({key for cell in cells for key in cell.settings})
    return [key for key in keys if len({canonical(c.settings.get(key)) for c in cells}) > 1]


def telling_keys(cells: list[CellRuns]) -> list[str]:
    """What varies, less the keys that only follow from their owner, as `k` may from the gate."""
    keys = [
        key
        for key in varied(cells)
        if key not in NOT_OF_EVERY_GATE or key in varied([c for c in cells if key in c.settings])
    ]

    def follows(key: str, owner: str) -> bool:
        alike = grouped(cells, lambda cell: canonical(cell.settings.get(owner)))
        return all(len({canonical(c.settings.get(key)) for c in some}) == 1 for some in alike)

    is_regression = any(cell.is_regression for cell in cells)
    return [k for k in keys if not any(follows(k, o) for o in owners(k, keys, is_regression))]


def _data_keys(cells: list[CellRuns]) -> list[str]:
    """What varies about one data set; its digest only where no setting shows the difference."""
    keys = [key for key in varied(cells) if is_about_data(key) and key != "data_id"]
    # The split bound stands beside a validation bound that has the same rows.
    if "val_size" in keys and len({cell.held_out for cell in cells}) == 1:
        keys.remove("val_size")
    alike = grouped(cells, lambda cell: canonical(cell.labels(keys)))
    return [*keys, "data_id"] if any("data_id" in varied(group) for group in alike) else keys


def _position(cell: CellRuns) -> list[tuple]:
    keys = ["dataset", *cell.data_keys, "model", *cell.model_keys, "epsilon"]
    return [sort_key(key, cell.settings.get(key)) for key in keys]
