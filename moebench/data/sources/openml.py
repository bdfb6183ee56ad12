"""Data sets and tasks from OpenML, downloaded once.

The cache knows them by their ids alone, so a mirror must use the same ids. A data set that is
deactivated after its download goes unnoticed.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.dataset import Split
from moebench.data.examples import Examples
from moebench.data.readers.arff import read_arff
from moebench.data.readers.formats import read_parquet
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names
from moebench.data.readers.unpacking import to_utf8
from moebench.data.sources.cache import cached, keep
from moebench.data.sources.openml_download import Download, download_data, download_task
from moebench.data.sources.tables import from_table
from moebench.settings.data import DataSettings, DataUnavailableError

_RANDOM_PROCEDURES = ("crossvalidation", "holdout")
_LIST_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]+)\s*(?:,|$)""")


def from_openml(settings: DataSettings) -> Examples:
    warnings: list[str] = []
    data_id, task = settings.id, None
    if settings.task is not None:
        get = partial(download_task, is_whole=_has_all_folds)
        task = _cached("task", settings.task, get, "procedure", warnings)
        data_id = int(task.metadata["data_id"])
    assert data_id is not None
    data = _cached("data", data_id, download_data, "status", warnings)

    reading = Reading(f"OpenML data set {data_id}", settings)
    reading.notes.append(f"{reading.name} is {data.metadata['name']!r}.")
    _check_status(data.metadata.get("status"), reading)
    table = _parse(data, reading)
    names = table.names if isinstance(table, SparseTable) else list(table.frame.columns)
    declared = _listed((task or data).metadata["target"], names)
    target = _target(declared, names, reading)
    unused = [name for text in data.metadata["unused"] for name in _listed(text, names)]
    targets = declared + _listed(data.metadata["target"], names)
    ignored = _left_out(unused, "OpenML says to leave out", names, target, reading)
    ignored += _left_out(targets, "Left out OpenML's other targets:", names, target, reading)
    reading.settings = replace(settings, target=target)
    examples = from_table(table, reading, ignored)
    examples.warnings += warnings
    examples.origins = (f"openml {data_id}",)
    if task is not None:
        splits = _split_table(task)
        examples.folds = _folds(splits, settings.task, data_id, len(examples.target))
        labels = None
        if declared == [target]:  # the task says nothing about another column
            is_regression = task.metadata.get("regression")  # earlier releases cached none
            examples.problem = "regression" if is_regression else "classification"
            labels = _quarters(examples.target) if is_regression else examples.target
        if reason := _why_not_random(task.metadata, splits, len(examples.target), labels):
            examples.split_caveat = (
                f"The task's folds {reason}, so their rows are not independent draws."
            )
        reading.notes.append(f"Seeds 0 to {len(examples.folds) - 1} take the task's own folds.")
    return examples


def download_matrix(data_id: int, n_columns: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """A data set of numbers, whatever types it declares, with 0 for missing; and its labels."""
    reading = Reading(f"OpenML data set {data_id}", DataSettings())
    table = _parse(download_data(data_id), reading)
    if not isinstance(table, RawTable) or table.frame.shape[1] != n_columns + 1:
        raise UserError(f"{reading.name} does not have the {n_columns} columns expected.")
    matrix: np.ndarray = np.empty((len(table.frame), n_columns), dtype=dtype)
    for at in range(n_columns):
        matrix[:, at] = np.nan_to_num(cells.to_numbers(table.frame.iloc[:, at])[0])
    return matrix, np.array([cells.spelling(label) for label in table.frame.iloc[:, -1]])


def _cached(
    kind: str, number: int, get: Callable[[int], Download], newest_key: str, warnings: list[str]
) -> Download:
    """An earlier release's entry lacks `newest_key`, and is replaced if OpenML answers."""
    name = f"openml-{kind}-{number}"
    found = Download.from_arrays(cached(name, lambda: get(number).to_arrays(), warnings))
    if newest_key not in found.metadata:
        with suppress(DataUnavailableError):
            found = get(number)
            keep(name, found.to_arrays(), warnings)
    return found


def _check_status(status: str | None, reading: Reading) -> None:
    if status is None and not reading.settings.deactivated:
        raise DataUnavailableError(
            f"The cached copy of {reading.name} does not say whether it has been deactivated, and "
            "OpenML cannot be asked. Run this once online, or add dataset.deactivated=true."
        )
    if status == "deactivated":
        if not reading.settings.deactivated:
            raise UserError(
                f"{reading.name} has been deactivated, as faulty data sets are. Choose an active "
                "version of it, or add dataset.deactivated=true."
            )
        reading.warnings.append(f"{reading.name} has been deactivated, as faulty data sets are.")


def _listed(text: str | None, names: list[str]) -> list[str]:
    """The columns that OpenML means by `a,b` or `"a","b"`. An unknown name stays as it is."""
    text = cells.tidy(text or "")
    found: list[str] = []
    for item in [text] if text in names else _LIST_ITEM.findall(text):
        name = item.strip(" '\"")
        found += _columns(name, names) or [
            column
            for part in filter(None, map(str.strip, name.split(",")))  # a list, quoted as a whole
            for column in _columns(part, names) or [part]
        ]
    return list(dict.fromkeys(found))


def _columns(name: str, names: list[str]) -> list[str]:
    """The column of that name, or else those that are spelled much like it."""
    key = cells.name_key(name)
    return [name] if name in names else [each for each in names if cells.name_key(each) == key]


def _target(declared: list[str], names: list[str], reading: Reading) -> str | None:
    if chosen := reading.settings.target:
        return cells.find_name(names, chosen, "dataset.target", f" in {reading.name}")
    if len(declared) > 1:
        raise UserError(
            f"{reading.name} has several targets: {cells.listing(declared)}. Choose one with "
            "dataset.target; the others are then left out."
        )
    return declared[0] if declared else None


def _left_out(
    listed: list[str], why: str, names: list[str], target: str | None, reading: Reading
) -> list[str]:
    """The listed columns, but for the target and those that the user asks for by their type."""
    asked_for = (*reading.settings.numeric, *reading.settings.categorical)
    unwanted = set(listed) - {target, *(n for given in asked_for for n in _columns(given, names))}
    if found := [name for name in names if name in unwanted]:
        reading.notes.append(f"{why} {cells.listing(found)}.")
    return found


def _parse(download: Download, reading: Reading) -> RawTable | SparseTable:
    if download.format == "arff":
        return read_arff(to_utf8(download.content, reading), reading)
    reading.notes.append("It comes from OpenML's Parquet copy, as its ARFF file could not be had.")
    # ARFF's decimal mark is the point, whatever the categories look like.
    as_arff = replace(reading, settings=replace(reading.settings, decimal="."))
    table = read_parquet(download.content, as_arff)

    def tidied(names: list[str]) -> list[str]:
        return column_names(names, replace(reading, notes=[]))

    nominal = download.metadata["nominal"]
    nominal = dict(zip(tidied(list(nominal)), nominal.values(), strict=True))
    columns = {
        name: _with_declared_spelling(table.frame[name], nominal.get(name, []))
        for name in tidied(download.metadata["columns"])
        if name in table.frame
    }
    return replace(table, frame=pd.DataFrame(columns), declared=nominal.keys() & columns.keys())


def _with_declared_spelling(column: pd.Series, values: list[str]) -> pd.Series:
    """Parquet turns a pair such as TRUE and FALSE into booleans, which would rename the classes."""
    if not values or pd.api.types.infer_dtype(column) != "boolean":
        return column
    return column.map({value.casefold() == "true": value for value in values})


def _folds(splits: pd.DataFrame, task: int | None, data_id: int, n_rows: int) -> tuple[Split, ...]:
    """The folds of the first repeat, then those of the next."""
    if not splits["rowid"].between(0, n_rows - 1).all():
        raise DataUnavailableError(
            f"The splits of OpenML task {task} name rows that its data set lacks."
        )
    folds: list[Split] = []
    for _, fold in splits.groupby(["repeat", "fold"]):
        rows = fold["rowid"].to_numpy(dtype=np.int64)
        train, test = rows[fold["type"] == "TRAIN"], rows[fold["type"] == "TEST"]
        if np.bincount(rows).max() > 1:
            fault = "tests on its training rows" if np.isin(test, train).any() else "repeats a row"
            raise UserError(
                f"dataset.task={task} cannot be used: its fold {len(folds)} {fault}. "
                f"dataset.id={data_id} splits the same data at random."
            )
        folds.append((train, test))
    return tuple(folds)


def _why_not_random(
    metadata: dict[str, Any], splits: pd.DataFrame, n_rows: int, labels: pd.Series | None
) -> str | None:
    """How the folds differ from plain random ones. `labels` are the task's own, if known."""
    if metadata["stratified"]:
        return "are stratified"
    if metadata.get("custom"):
        return "were chosen by its author"
    if (procedure := metadata.get("procedure")) not in _RANDOM_PROCEDURES:
        return f"are not known to be random (procedure: {procedure or 'unknown'})"
    if (splits.groupby(["repeat", "fold"]).size() < n_rows).any():
        return "leave out some of the data"
    tested = splits[splits["type"] == "TEST"].astype({"rowid": int})
    spans = tested.groupby(["repeat", "fold"])["rowid"].agg(["min", "max", "size"])
    if (spans["max"] - spans["min"] < spans["size"]).all():
        return "follow the order of the data"
    # OpenML stratifies a cross-validation whatever the task declares.
    if procedure == "crossvalidation" and (labels is None or _are_balanced(tested, labels)):
        return "seem to be stratified"
    return None


def _quarters(target: pd.Series) -> pd.Series:
    """The strata of a numeric target. By its own values, if they all differ, any folds are even."""
    return np.ceil(4 * pd.Series(cells.to_numbers(target)[0]).rank(pct=True))


def _are_balanced(tested: pd.DataFrame, labels: pd.Series) -> bool:
    """Whether each class is dealt evenly to the test sides of a repeat's folds."""
    tested = tested.assign(label=pd.factorize(labels)[0][tested["rowid"]]).query("label >= 0")
    counts = tested.groupby(["repeat", "fold", "label"]).size().unstack(fill_value=0)
    by_repeat = counts.groupby("repeat")
    return bool((by_repeat.max() - by_repeat.min() <= 1).all(axis=None))


def _split_table(task: Download) -> Any:
    table = _parse(task, Reading("the splits", DataSettings()))
    if isinstance(table, RawTable) and {"type", "rowid", "repeat", "fold"} <= set(table.frame):
        return table.frame
    raise DataUnavailableError("OpenML's splits lack their columns.")


def _has_all_folds(task: Download) -> bool:
    """Every fold of a whole file lists equally many rows. `_folds` refuses a row that recurs."""
    try:
        splits = _split_table(task)
    except UserError:
        return False
    sizes = splits.groupby(["repeat", "fold"]).size()
    recurs = splits.duplicated(["repeat", "fold", "rowid"]).any()
    return len(sizes) >= task.metadata["n_folds"] and bool(recurs or sizes.nunique() == 1)
