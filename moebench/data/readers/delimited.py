"""CSV, TSV and the like. A sample settles the dialect; Arrow then parses the whole."""

import csv
import io
import re
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers.layout import Grid, find_decimal, find_layout, usual_width
from moebench.data.readers.raw import RawTable, Reading

_SAMPLE_ROWS, _SAMPLE_BYTES = 1000, 200_000
# On a tie the earlier wins: commas between semicolons are decimal marks.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_GAPS = ["", *{form(gap) for gap in cells.MISSING for form in (str.lower, str.upper)}, "NaN"]


def read_delimited(text: bytes, reading: Reading) -> RawTable:
    skipped = reading.settings.skip_rows or 0
    if skipped:
        text = b"".join(text.split(b"\n", skipped)[skipped:])
        if not text or text.isspace():
            raise UserError(f"{reading.key('skip_rows', str(skipped))} leaves no rows of data.")
    delimiter = reading.settings.delimiter or _find_delimiter(_first_lines(text), reading)
    text = _unpad(text, delimiter)
    lines = _first_lines(text)
    grid, line_ends = _split(lines, delimiter)
    if delimiter != ",":
        reading.notes.append(f"Cells between {_DELIMITERS.get(delimiter, repr(delimiter))}.")

    layout = find_layout(grid, reading)
    width = len(layout.names)
    reading.check_size(text.count(delimiter.encode()) * width // max(1, width - 1))
    decimal = find_decimal(chain(*grid[layout.first_data_row :]), reading, delimiter)
    lines_above = line_ends[layout.first_data_row - 1] if layout.first_data_row else 0
    body = memoryview(text)[len("".join(lines[:lines_above]).encode()) :]
    if not re.search(rb"\S", body):
        raise UserError(f"{reading.name} has a header but no rows of data.")

    first_row = skipped + layout.first_data_row + 1
    frame, rows = _parse(body, layout.names, delimiter, decimal, first_row, reading)
    table = RawTable(frame, [(reading.name, rows)], layout.header is not None, decimal)
    if b'"' in text:
        _refuse_open_quotes(table, delimiter)
    return table


def parse_with_arrow(
    body: Any, names: list[str], parsing: arrow_csv.ParseOptions, **converting: Any
) -> pd.DataFrame:
    """Columns of plain numbers come as numbers, and all others as text."""
    longest_row = 64 * len(names)
    table = arrow_csv.read_csv(
        pa.BufferReader(pa.py_buffer(body)),
        arrow_csv.ReadOptions(
            column_names=names, use_threads=False, block_size=max(2**23, 8 * longest_row)
        ),
        parsing,
        arrow_csv.ConvertOptions(true_values=[], false_values=[], **converting),
    )
    columns = {}
    for name, column in zip(names, table.columns, strict=True):
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        columns[name] = (column if is_number else column.cast(pa.string())).to_pandas()
    del table, column
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _parse(
    body: Any, names: list[str], delimiter: str, decimal: str, first_row: int, reading: Reading
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells, and each row's number in the file."""
    blank: list[int] = []
    remarks: list[Any] = []
    ragged: list[Any] = []

    def sort_out(row: Any) -> str:
        if not row.text.strip(f' \t"{delimiter}\u00a0') or row.text.startswith("#"):
            blank.append(row.number)
        elif _is_remark(row.text, delimiter):
            remarks.append(row)  # harmless if no data follows
        else:
            ragged.append(row)
        return "error" if ragged else "skip"

    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=sort_out,
    )
    try:
        frame = parse_with_arrow(body, names, parsing, null_values=_GAPS, decimal_point=decimal)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise UserError(
                f"Cannot read {reading.name} as a table; is a quote left open? ({error})"
            ) from error
        ragged = remarks + ragged
    else:
        left_out = np.array(blank + [row.number for row in remarks], dtype=int)
        rows = np.delete(np.arange(1, len(frame) + len(left_out) + 1), left_out - 1)
        if remarks:
            below = frame[rows > remarks[0].number]
            ragged = remarks if (below.notna() & (below != "")).any(axis=None) else []
    if ragged:
        row = ragged[0]
        raise UserError(
            f"Row {row.number + first_row - 1} of {reading.name} has "
            f"{counted(row.actual_columns, 'cell')}, not {len(names)}: "
            f"{cells.listing([row.text])}. Mend the row, and quote any cell that holds "
            f"{delimiter!r}; or set {reading.key('delimiter')}."
        )
    if remarks:
        reading.notes.append(f"Skipped text below the table: {cells.listing([remarks[0].text])}.")
    return frame, rows + first_row - 1


def _is_remark(line: str, delimiter: str) -> bool:
    """Prose, as against a row of data that is cut short."""
    parts = [part.strip() for part in line.split(delimiter)]
    is_prose = len(parts) == 1 or (len(parts) <= 3 and any(" " in part for part in parts))
    return is_prose and not any(map(cells.looks_numeric, parts))


def _first_lines(text: bytes) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in islice(io.BytesIO(text), _SAMPLE_ROWS):
        if size > _SAMPLE_BYTES and len(lines) >= 30:
            break
        lines.append(line.decode())
        size += len(line)
    return lines


def _split(lines: list[str], delimiter: str) -> tuple[Grid, list[int]]:
    """The rows, and how many lines have been read at the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    grid, line_ends = [], []
    try:
        for row in reader:
            grid.append([cell.strip() for cell in row])
            line_ends.append(reader.line_num)
    except csv.Error:  # an endless cell: this is not the delimiter, or a quote is left open
        pass
    return grid, line_ends


def _find_delimiter(lines: list[str], reading: Reading) -> str:
    shares: dict[str, float] = {}
    for delimiter in _DELIMITERS:
        if delimiter != " ":
            width, share = usual_width(_split(lines, delimiter)[0])
        elif not shares:
            width, share = usual_width(_split([line.strip() for line in lines], " ")[0])
        else:
            break
        if width > 1 and (delimiter != " " or share > 0.8):
            shares[delimiter] = share
    if not shares:
        raise UserError(
            f"{reading.name} does not look like a table: no comma, semicolon, tab, bar or space "
            f"splits its rows evenly. If another character does, set {reading.key('delimiter')}."
        )
    return max(shares, key=lambda delimiter: shares[delimiter])


def _unpad(text: bytes, delimiter: str) -> bytes:
    """Take out the padding that Arrow would read as cells, or that hides an opening quote."""
    if delimiter == " ":
        return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]{2,}|\t", b" ", text))
    if b' "' in text:
        return re.sub(b"(?m)(^|" + re.escape(delimiter.encode()) + b') +"', rb'\1"', text)
    return text


def _refuse_open_quotes(table: RawTable, delimiter: str) -> None:
    """A stray quote makes one cell of many rows, and can leave the count of cells right."""
    per_row = table.frame.shape[1] - 1
    for name, column in table.frame.items():
        if cells.holds_numbers(column.dtype):
            continue
        for position in np.flatnonzero(column.str.contains("\n", regex=False, na=False)).tolist():
            cell = column.iloc[position].rstrip("\n")
            if cell.count(delimiter) == per_row * cell.count("\n") > 1:
                raise UserError(
                    f"A quote opens in column {name!r}, {table.place(position)}, and takes in the "
                    "rows below. Close or remove it."
                )
