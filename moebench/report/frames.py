"""An output folder's tables as data frames."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from moebench.report.cells import cells_of
from moebench.report.tables.sheets import Sheet, runs_sheet, summary_sheet
from moebench.results.folder import Results
from moebench.settings.data import TEXT_KEYS

_TEXTS = {"run_id", "data_id", "dataset", "model", *(f"dataset.{key}" for key in TEXT_KEYS)}
_SWITCHES = {"true": True, "false": False}


@dataclass(frozen=True, eq=False)
class Output:
    """`runs` and `summary` have the columns of runs.csv and summary.csv, from the folder `out`."""

    runs: pd.DataFrame
    summary: pd.DataFrame
    out: Path | None


def load(folder: str | os.PathLike[str]) -> Output:
    """The results in an output folder, of this or an earlier release.

    It writes nothing, and imports nothing that the folder names. Raises ValueError if `folder` is
    no output folder.
    """
    out = Path(folder).expanduser()
    cells = cells_of(Results.read(out))
    return Output(_frame(runs_sheet(cells)), _frame(summary_sheet(cells)), out)


def summary_of(results: Results) -> dict[str, Any]:
    """The row of summary.csv for the results of one cell, without the fields that are empty."""
    row = _frame(summary_sheet(cells_of(results))).to_dict("records")[0]
    return {str(key): value for key, value in row.items() if pd.notna(value)}


def _frame(sheet: Sheet) -> pd.DataFrame:
    header, rows = sheet
    columns = zip(*rows, strict=True) if rows else [()] * len(header)
    return pd.DataFrame({k: _column(k, values) for k, values in zip(header, columns, strict=True)})


def _column(name: str, values: tuple[Any, ...]) -> pd.Series:
    """A sheet holds settings as one would type them. Users' text stays text."""
    column = pd.Series([None if value == "" else value for value in values])
    if name in _TEXTS or any(isinstance(value, bool) for value in values):
        return column
    if column.isin(_SWITCHES).any() and column.dropna().isin(_SWITCHES).all():
        return column.map(_SWITCHES)
    try:
        return pd.to_numeric(column)
    except ValueError:
        return column
