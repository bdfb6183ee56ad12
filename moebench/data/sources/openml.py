"""Data sets and tasks from OpenML, downloaded once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.assembly import Examples
from moebench.data.dataset import Split
from moebench.data.readers.arff import read_arff
from moebench.data.readers.formats import read_parquet
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names
from moebench.data.readers.unpacking import to_utf8
from moebench.data.settings import DataSettings, DataUnavailableError
from moebench.data.sources.cache import cached
from moebench.data.sources.openml_client import Download, download_data, download_task
from moebench.data.sources.tables import from_table


def from_openml(settings: DataSettings) -> Examples:
    warnings: list[str] = []
    data_id, task = settings.id, None
    if settings.task is not None:
        task = _cached(
            "task", settings.task, partial(download_task, is_whole=_has_all_folds), warnings
        )
        data_id = int(task.facts["data_id"])
    assert data_id is not None
    data = _cached("data", data_id, download_data, warnings)
    facts = data.facts

    target = settings.target or (task or data).facts["target"]
    reading = Reading(f"OpenML data set {data_id}", settings)
    reading.notes.append(f"{reading.name} is {facts['name']!r}.")
    table = _parse(data, reading)
    names = table.names if isinstance(table, SparseTable) else list(table.frame.columns)
    unused = {cells.name_key(name) for name in facts["unused"]} - {cells.name_key(target)}
    if ignored := [name for name in names if cells.name_key(name) in unused]:
        reading.notes.append(f"OpenML says to leave out {cells.listing(ignored)}.")
    reading.settings = replace(settings, target=target)
    examples = from_table(table, reading, ignored)
    examples.warnings += warnings
    if task is not None:
        examples.folds = _folds(task, f"OpenML task {settings.task}", len(examples.target))
        if task.facts["stratified"]:
            examples.split_doubt = (
                "The task's folds are stratified, so their rows are not independent draws."
            )
        reading.notes.append(f"Seeds 0 to {len(examples.folds) - 1} take the task's own folds.")
    return examples


def download_matrix(data_id: int, n_columns: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """A data set of numbers, whatever types it declares, with 0 for missing; and its labels."""
    reading = Reading(f"OpenML data set {data_id}", DataSettings())
    try:
        table = _parse(download_data(data_id), reading)
    except UserError as error:  # the user chose no id, so this is no mistake of theirs
        raise DataUnavailableError(str(error)) from error
    if not isinstance(table, RawTable) or table.frame.shape[1] != n_columns + 1:
        raise DataUnavailableError(
            f"{reading.name} does not have the {n_columns} columns expected."
        )
    matrix: np.ndarray = np.empty((len(table.frame), n_columns), dtype=dtype)
    for at in range(n_columns):
        matrix[:, at] = np.nan_to_num(cells.to_numbers(table.frame.iloc[:, at])[0])
    return matrix, np.array([cells.spelling(label) for label in table.frame.iloc[:, -1]])


def _cached(
    kind: str, number: int, get: Callable[[int], Download], warnings: list[str]
) -> Download:
    arrays = cached(f"openml-{kind}-{number}", lambda: get(number).to_arrays(), warnings)
    return Download.from_arrays(arrays)


def _parse(download: Download, reading: Reading) -> RawTable | SparseTable:
    if download.format == "arff":
        return read_arff(to_utf8(download.content, reading), reading)
    reading.notes.append("It comes from OpenML's Parquet copy, as its ARFF file could not be had.")
    # ARFF's decimal mark is the point, whatever the categories look like.
    as_arff = replace(reading, settings=replace(reading.settings, decimal="."))
    table = read_parquet(download.content, as_arff)

    def tidied(names: list[str]) -> list[str]:
        return column_names(names, replace(reading, notes=[]))

    nominal = download.facts["nominal"]
    nominal = dict(zip(tidied(list(nominal)), nominal.values(), strict=True))
    columns = {
        name: _with_declared_spelling(table.frame[name], nominal.get(name, []))
        for name in tidied(download.facts["columns"])
        if name in table.frame
    }
    return replace(table, frame=pd.DataFrame(columns), declared=nominal.keys() & columns.keys())


def _with_declared_spelling(column: pd.Series, values: list[str]) -> pd.Series:
    """Parquet turns a pair such as TRUE and FALSE into booleans, which would rename the classes."""
    if not values or pd.api.types.infer_dtype(column) != "boolean":
        return column
    return column.map({value.casefold() == "true": value for value in values})


def _folds(task: Download, title: str, n_rows: int) -> tuple[Split, ...]:
    """The folds of the first repeat, then those of the next."""
    frame = _split_table(task)
    if not frame["rowid"].between(0, n_rows - 1).all():
        raise DataUnavailableError(f"The splits of {title} name rows that its data set lacks.")
    folds = []
    for _, fold in frame.groupby(["repeat", "fold"]):
        rows = fold["rowid"].to_numpy(dtype=np.int64)
        folds.append((rows[fold["type"] == "TRAIN"], rows[fold["type"] == "TEST"]))
    return tuple(folds)


def _split_table(task: Download) -> Any:
    table = _parse(task, Reading("the splits", DataSettings()))
    if isinstance(table, RawTable) and {"type", "rowid", "repeat", "fold"} <= set(table.frame):
        return table.frame
    raise DataUnavailableError("OpenML's splits lack their columns.")


def _has_all_folds(task: Download) -> bool:
    """Every fold of a whole file lists equally many rows."""
    try:
        sizes = _split_table(task).groupby(["repeat", "fold"]).size()
    except UserError:
        return False
    return len(sizes) >= task.facts["n_folds"] and sizes.nunique() == 1
