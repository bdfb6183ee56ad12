"""Rows that are no data: empty ones, further headers, units, remarks and totals."""

import re

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers.raw import RawTable, Reading

SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_ENOUGH_ROWS = 20  # for a word that never recurs to stand out


def skip_non_data_rows(table: RawTable, reading: Reading) -> None:
    """A row is no data if it has a cell that is odd in its column, and none that is usual there."""
    frame, numeric = table.frame, []
    n_filled, n_usual, n_odd = np.zeros((3, len(frame)), dtype=np.int32)
    for name, column in frame.items():
        filled, usual, odd, is_numeric = _judge(column, name in table.declared)
        n_filled += filled
        n_usual += usual
        n_odd += odd
        numeric += [name] if is_numeric else []
    is_remark = (n_filled == 1) & (frame.shape[1] > 2)
    skipped = (n_usual == 0) & ((n_odd > 0) | is_remark) & n_usual.any()
    kept = np.flatnonzero((n_filled > 0) & ~skipped)
    if not len(kept):
        raise UserError(f"{reading.name} has no rows of data.")

    first = frame.iloc[:, 0]
    while len(kept) > 1 and SUMMARY.fullmatch(str(word := first.iloc[kept[-1]]).strip()):
        if (first == word).sum() > 1:
            break
        skipped[kept[-1]], kept = True, kept[:-1]
    ends, rows = kept[[0, -1]], kept if len(kept) < len(frame) else slice(None)
    votes = -n_usual[ends]  # against a total; each sum or mean takes its vote back
    for at, name in enumerate(numeric):
        if (votes + 2 * (len(numeric) - at) > 0).any():
            votes += _votes_for_total(cells.to_numbers(frame[name], table.decimal)[0][rows])
    skipped[ends] = votes > 0

    if skipped.any():
        at = int(skipped.argmax())
        more = f", and {counted(skipped.sum() - 1, 'more such row')}" if skipped.sum() > 1 else ""
        row = map(cells.tidy, frame.iloc[at].dropna())
        reading.notes.append(
            f"Skipped {table.place(at)} ({cells.listing(filter(None, row), 3)}){more}: no example, "
            "but a header, units, a remark or a total."
        )
    if len(kept := kept[~skipped[kept]]) < len(frame):
        name, numbers = table.rows[0]
        table.frame, table.rows = frame.iloc[kept].reset_index(drop=True), [(name, numbers[kept])]


def _judge(column: pd.Series, is_declared: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Which cells are filled, usual and odd, and whether the column holds numbers."""
    if is_declared or not pd.api.types.is_string_dtype(column.dtype):
        filled, is_name = column.notna().to_numpy(), np.zeros(len(column), dtype=bool)
        if number := re.fullmatch(r"([0-9]{1,9})(_[0-9]+)?", str(column.name)):  # years, say
            is_name = column.isin([int(number[1])]).to_numpy()
        odd = is_name & (is_name.sum() < len(column) / 20)
        return filled, filled & ~is_name, odd, cells.holds_numbers(column.dtype)
    column = column.map(cells.tidy, "ignore") if column.dtype == object else column
    codes, distinct = pd.factorize(column)
    texts = pd.Series(distinct, dtype="string[pyarrow]").str.strip(' \t\u00a0\ufeff"')
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    known = ~texts.str.lower().isin(cells.MISSING_NUMBER).to_numpy(bool)
    is_name = (texts == column.name).to_numpy(bool)
    is_number = texts.str.fullmatch(cells.NUMBER_LIKE.pattern).to_numpy(bool)
    is_numeric = counts[is_number].sum() > counts[known & ~is_name].sum() / 2
    usual = known & ~is_name & (is_number | (counts >= 5) if is_numeric else counts > 1)
    odd = known & ~usual & (is_name | is_numeric | (len(column) >= _ENOUGH_ROWS))
    filled = (texts != "").to_numpy(bool)
    filled, usual, odd = (np.append(marks, False)[codes] for marks in (filled, usual, odd))
    return filled, usual, odd, is_numeric


def _votes_for_total(numbers: np.ndarray) -> np.ndarray:
    """For the first and the last: 1 if it is the others' sum or mean, and 2 if not by chance."""
    ends, numbers = numbers[[0, -1]], numbers[np.isfinite(numbers)]
    with np.errstate(all="ignore"):
        shares = ends / numbers.sum()
        fits = np.isclose(shares, 1 / 2, rtol=1e-3) | np.isclose(shares * len(numbers), 1, 1e-9, 0)
    if not fits.any():
        return np.zeros(2, dtype=int)
    is_unique = np.array([np.count_nonzero(numbers == end) == 1 for end in ends])
    return fits * (1 + (is_unique & (np.count_nonzero(numbers) > 3)))
