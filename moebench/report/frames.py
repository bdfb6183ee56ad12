"""An output folder's tables as data frames."""

from typing import Any

import pandas as pd

from moebench.report.cells import cells_of
from moebench.report.tables.sheets import Sheet, summary_sheet
from moebench.results.folder import Results
from moebench.settings.data import TEXT_KEYS

_TEXTS = {"run_id", "data_id", "dataset", "model", *(f"dataset.{key}" for key in TEXT_KEYS)}
_SWITCHES = {"true": True, "false": False}


def summary_of(results: Results) -> dict[str, Any]:
    """The row of summary.csv for the results of one cell, without the fields that are empty."""
    row = frame_of(summary_sheet(cells_of(results))).to_dict("records")[0]
    return {str(key): value for key, value in row.items() if pd.notna(value)}


def frame_of(sheet: Sheet) -> pd.DataFrame:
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
