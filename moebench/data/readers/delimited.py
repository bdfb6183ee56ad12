"""CSV, TSV and the like. A sample settles the dialect; Arrow then parses the whole."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers.layout import Grid, find_decimal, find_header, usual_width
from moebench.data.readers.raw import RawTable, Reading

_SAMPLE_ROWS, _SAMPLE_BYTES = 1000, 200_000
# On a tie the earlier wins: commas between semicolons are decimal marks.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_GAPS = ["", *{form(gap) for gap in cells.MISSING for form in (str.lower, str.upper)}, "NaN"]
_CELL_START, _CELL_END = rb"(?:(?<![^,;|\t\n])|(?<=[,;|'\d] ))", rb"(?= *[,;|\t\n]| +['\d]|$)"
_IN_SINGLE_QUOTES = re.compile(_CELL_START + rb"'((?:['\\]'|[^'\n])*+)'" + _CELL_END)


def read_delimited(text: bytes, reading: Reading) -> RawTable:
    skipped = reading.settings.skip_rows or 0
    if skipped:
        text = b"".join(text.split(b"\n", skipped)[skipped:])
        if not text or text.isspace():
            raise UserError(f"{reading.key('skip_rows', str(skipped))} leaves no rows of data.")
    text = _requote(text)
    delimiter = reading.settings.delimiter or _find_delimiter(_first_lines(text), reading)
    text = _unpad(text, delimiter)
    expected = reading.expected
    lines = [] if expected and expected.earlier else _first_lines(text)
    grid, line_ends = _split(lines, delimiter)
    if delimiter != "," and any(len(row) > 1 for row in grid):
        reading.notes.append(f"Cells between {_DELIMITERS.get(delimiter, repr(delimiter))}.")

    header = find_header(grid, reading)
    width = len(header.names)
    if len(text) > reading.settings.max_cells:  # a cell takes a byte at least
        reading.check_size(text.count(delimiter.encode()) * width // max(1, width - 1))
    columns = list(zip_longest(*grid[header.first_data_row :], fillvalue=""))
    # A lone column has no delimiter to differ from training's.
    decimal = find_decimal(
        columns, reading, expected.delimiter if expected and width == 1 else delimiter
    )
    lines_above = line_ends[header.first_data_row - 1] if header.first_data_row else 0
    body = memoryview(text)[len("".join(lines[:lines_above]).encode()) :]
    if not re.search(rb"\S", body):
        raise UserError(f"{reading.name} has a header but no rows of data.")

    first_row = skipped + header.first_data_row + 1
    if expected and expected.earlier:
        first_row = expected.earlier.rows[0][1][-1] + 1
    # Codes stay text: as numbers, 041 and 41 would be one, and so would 410.1 and 410.10.
    wanted = {cells.name_key(p + n) for n in reading.settings.categorical for p in ("", "column")}
    codes = [name for name in header.names if cells.name_key(name) in wanted]
    padded = [] if expected else _may_have_leading_zeros(body, delimiter, header.names, columns)
    verbatim = set(map(cells.name_key, expected.texts if expected else ()))
    # By position, any column may turn out to be one of them.
    is_positional = bool(verbatim) and not (header.named and expected and expected.names)
    texts = [name for name in header.names if is_positional or cells.name_key(name) in verbatim]
    texts += [*codes, *padded]
    parse = partial(parse_with_arrow, body, header.names, texts, decimal_point=decimal)
    frame, rows = _parse(parse, delimiter, first_row, reading)
    if expected and width > 1:
        frame, rows = _without_blank_lines(frame, rows, body, first_row)
    for name in codes if decimal == "," else ():
        frame[name] = frame[name].str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
    table = RawTable(frame, [(reading.name, rows)], header.named, decimal, delimiter=delimiter)
    if b'"' in text:
        _refuse_open_quotes(table, delimiter)
    return table


def _without_blank_lines(
    frame: pd.DataFrame, rows: np.ndarray, body: memoryview, first_row: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Arrow gives a blank line the cells of a row of gaps, which is a row to predict."""
    first = frame.iloc[:, 0]
    if not (first.isna() | (first == "")).any():
        return frame, rows
    lines = re.sub(rb'(?:^|(?<=[,;|\t\n ]))"(?:[^"]|"")*+"', b'""', body).split(b"\n")
    is_row = np.array(list(map(bool, lines)))[rows - first_row]
    return frame[is_row].reset_index(drop=True), rows[is_row]


def _may_have_leading_zeros(
    body: memoryview, delimiter: str, names: list[str], sample: list[tuple[str, ...]]
) -> list[str]:
    """Columns to keep as text. A sorted file may show its first padded code far down."""
    ends = pa.array([0, len(body)], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(body)])
    pattern = rf'(?:^|\n|\x{ord(delimiter):02x})[ "]*0[0-9]'
    if not compute.match_substring_regex(whole, pattern)[0].as_py():
        return []
    return [
        name
        for name, column in zip(names, sample, strict=False)
        if all(map(str.isdigit, filter(cells.looks_numeric, column[:100])))
        or any(re.match("0[0-9]", cell) for cell in column)
    ]


def parse_with_arrow(
    body: Any, names: list[str], texts: Iterable[str], parsing: dict[str, Any], **converting: Any
) -> pd.DataFrame:
    """Columns of plain numbers come as numbers, unless among `texts`, and all others as text."""
    block_size = max(2**23, 512 * len(names))  # a block must hold the longest row
    converting = {"null_values": _GAPS, "true_values": [], "false_values": []} | converting
    options = (
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
        arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False, **parsing),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()), **converting),
    )
    try:  # as a stream, in half the memory, if the first block's types hold for all
        with arrow_csv.open_csv(pa.py_buffer(body), *options) as stream:
            chunked = stream.read_all().columns
    except pa.ArrowInvalid:
        chunked = arrow_csv.read_csv(pa.py_buffer(body), *options).columns
    columns = {}
    for name in names:
        column = chunked.pop(0)
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        columns[name] = (column if is_number else column.cast(pa.string())).to_pandas()
    del column
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _parse(
    parse: Callable[..., pd.DataFrame], delimiter: str, first_row: int, reading: Reading
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells, and each row's number in the file."""
    blank: set[int] = set()
    by_number: dict[int, Any] = {}  # the parser may meet a row twice

    def sort_out(row: Any) -> str:
        if not row.text.strip(f' \t"{delimiter}\u00a0') or row.text.startswith("#"):
            blank.add(row.number)
            return "skip"
        by_number[row.number] = row
        return "skip" if _is_remark(row.text, delimiter) else "error"

    def fault(row: Any) -> UserError:
        return UserError(
            f"Row {row.number + first_row - 1} of {reading.name} has "
            f"{counted(row.actual_columns, 'cell')}, not {row.expected_columns}: "
            f"{cells.listing([row.text])}. Mend the row, and quote any cell that holds "
            f"{delimiter!r}; or set {reading.key('delimiter')}."
        )

    with reading.parsing("as a table; is a quote left open?"):
        try:
            frame = parse({"delimiter": delimiter, "invalid_row_handler": sort_out})
        except pa.ArrowInvalid as error:
            raise fault(by_number[min(by_number)]) if by_number else error from None
    ragged, left_out = list(by_number.values()), np.array([*blank, *by_number], dtype=int)
    rows = np.delete(np.arange(1, len(frame) + len(left_out) + 1), left_out - 1)
    if ragged:  # remarks, which are harmless if no data follows
        below = frame[rows > ragged[0].number]
        if (below.notna() & (below != "")).any(axis=None):
            raise fault(ragged[0])
        reading.notes.append(f"Skipped text below the table: {cells.listing([ragged[0].text])}.")
    return frame, rows + first_row - 1


def _is_remark(line: str, delimiter: str) -> bool:
    """Prose, as against a row of data that is cut short."""
    parts = [part.strip() for part in line.split(delimiter)]
    is_prose = len(parts) == 1 or (len(parts) <= 3 and any(" " in part for part in parts))
    return is_prose and not any(map(cells.looks_numeric, parts))


def _first_lines(text: bytes) -> list[str]:
    file = io.BytesIO(text)
    lines = [*islice(file, 30), *file.readlines(_SAMPLE_BYTES)]
    return [line.decode() for line in lines[:_SAMPLE_ROWS]]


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
    expected = reading.expected
    if expected and expected.width == 1 and expected.names:
        alone = cells.name_key(expected.names[0])
        if any(cells.name_key(line.strip('"\n')) == alone for line in lines[:50]):
            return "\t"  # which splits no decimal comma
    splits = {mark: usual_width(_split(lines, mark)[0]) for mark in _DELIMITERS if mark != " "}
    shares = {mark: share for mark, (width, share) in splits.items() if width > 1}
    if shares:
        return max(shares, key=lambda mark: shares[mark])
    width, share = usual_width(_split([line.strip() for line in lines], " ")[0])
    if width < 2 and expected:
        return "\t"
    if width < 2 or share <= 0.8:
        raise reading.unsupported(
            "does not look like a table: no comma, semicolon, tab, bar or space splits its rows "
            f"evenly. If another character does, set {reading.key('delimiter')}"
        )
    return " "


def _requote(text: bytes) -> bytes:
    """Cells in single quotes, as Weka and SQL write them, get the double quotes of CSV."""
    if not _IN_SINGLE_QUOTES.search(text[:_SAMPLE_BYTES]) or b'"' in text:
        return text
    return _IN_SINGLE_QUOTES.sub(lambda cell: b'"%s"' % re.sub(rb"['\\]'", b"'", cell[1]), text)


def _unpad(text: bytes, delimiter: str) -> bytes:
    """Take out the padding that Arrow would read as cells, or that hides an opening quote."""
    if delimiter == " ":
        return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]{2,}|\t", b" ", text))
    if b" " in text and b' "' in text:  # one byte is found far sooner than two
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
