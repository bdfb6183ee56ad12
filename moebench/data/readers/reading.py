"""Reading a table as people really save it, in any of the formats."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers import formats
from moebench.data.readers.columns import Interpreter, is_saved_index
from moebench.data.readers.delimited import read_delimited
from moebench.data.readers.raw import RawTable, Reading, SparseTable, read_bytes, to_utf8
from moebench.data.settings import DataSettings, check_values

_LIBSVM_LINE = re.compile(rb"(?m)^[ \t]*[-+.,\w]+([ \t]+(qid|\d+):[-+.\w]+)+[ \t]*(#.*)?$")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass
class Table:
    """Numeric columns are float64 and the others categorical; a missing cell is NaN.

    The frame's index holds each row's number in the file.
    """

    frame: pd.DataFrame
    notes: list[str]


def read_table(path: str | Path, prefix: str = "dataset.", **overrides: Any) -> Table:
    """Read a dense table. `overrides` are `dataset.*` keys, which messages spell with `prefix`."""
    every_key = tuple(field.name for field in fields(DataSettings))
    reading = Reading(str(path), DataSettings(**check_values(overrides, every_key, prefix)), prefix)
    table = read_raw(reading)
    if isinstance(table, SparseTable):
        raise UserError(f"{path} is a sparse file; a table with named columns is needed here.")
    interpreter = Interpreter(table, reading)
    frame = interpreter.interpret(columns_in_use(interpreter))
    return Table(frame.set_axis(table.rows[0][1]), reading.notes)


def find_column(frame: pd.DataFrame, name: str, key: str = "dataset.target") -> str:
    """The frame's own name for the column that the user gave as `key`, in any case or spacing."""
    return cells.find_name(frame.columns, name, key)


def read_raw(reading: Reading) -> RawTable | SparseTable:
    """The table in the file `reading.name`. Its content tells its format; its name may mislead."""
    content = read_bytes(Path(reading.name).expanduser(), reading)
    kind = reading.settings.format
    table: RawTable | SparseTable
    if kind == "parquet" or (kind == "auto" and content.startswith(b"PAR1")):
        table = formats.read_parquet(content, reading)
    elif kind == "excel" or (kind == "auto" and content.startswith((b"PK\3\4", b"\xd0\xcf\x11"))):
        table = formats.read_excel(content, reading)
    else:
        content = to_utf8(content, reading)
        readers = {"arff": formats.read_arff, "libsvm": formats.read_libsvm, "csv": read_delimited}
        table = readers[_text_format(content, reading) if kind == "auto" else kind](
            content, reading
        )
    if isinstance(table, RawTable):
        _drop_non_data_rows(table, reading)
    return table


def _text_format(text: bytes, reading: Reading) -> str:
    head = text[:1_000_000]
    if re.search(rb"(?im)^[ \t]*@relation\b", head):
        return "arff"
    if re.match(rb'\s*(<[?!]?[A-Za-z]+[\s>]|\{\s*"|\[\s*[\[{])', head):
        raise UserError(
            f"{reading.name} looks like HTML, XML or JSON, which moebench does not read. Save the "
            f"table as CSV; if it is, set {reading.key('format', 'csv')}."
        )
    lines = [line for line in head.split(b"\n", 50)[:50] if line.strip()[:1] not in (b"", b"#")]
    pairs = [line for line in lines if b":" in line]
    is_libsvm = sum(_LIBSVM_LINE.match(line) is not None for line in pairs) > len(pairs) / 2
    return "libsvm" if is_libsvm else "csv"


def _drop_non_data_rows(table: RawTable, reading: Reading) -> None:
    """Empty rows, the header again where files were joined, and remarks or a total at the end."""
    frame = table.frame
    n_filled = np.zeros(len(frame), dtype=np.int32)
    n_names = np.zeros(len(frame), dtype=np.int32)
    for name, column in frame.items():
        filled = column.notna().to_numpy()
        if pd.api.types.is_string_dtype(column.dtype):
            codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
            texts = pd.Series(distinct).str.strip(' \t\u00a0\ufeff"')
            filled = filled & np.append(texts != "", False)[codes]
            n_names += np.append(texts == name, False)[codes]
        n_filled += filled
    repeated_header = n_names > frame.shape[1] / 2
    if repeated_header.any():
        reading.notes.append(
            f"Skipped the header again in {counted(repeated_header.sum(), 'row')}."
        )
    kept = np.flatnonzero((n_filled > 0) & ~repeated_header)

    while len(kept):
        first = frame.iat[kept[-1], 0]
        if not isinstance(first, str) or cells.looks_missing(first) or cells.looks_numeric(first):
            break
        is_remark = n_filled[kept[-1]] == 1 < frame.shape[1] - 1
        is_total = _TOTAL.fullmatch(first.strip()) and (frame.iloc[:, 0] == first).sum() == 1
        if not (is_remark or is_total):
            break
        reading.notes.append(f"Skipped {table.place(kept[-1])}, {cells.listing([first])}.")
        kept = kept[:-1]

    if not len(kept):
        raise UserError(f"{reading.name} has no rows of data.")
    if len(kept) < len(frame):
        name, numbers = table.rows[0]
        table.frame, table.rows = frame.iloc[kept].reset_index(drop=True), [(name, numbers[kept])]


def columns_in_use(interpreter: Interpreter, target: str | None = None) -> list[str]:
    """All but the columns that the user drops, the empty ones and a saved index."""
    table, reading = interpreter.table, interpreter.reading
    dropped = interpreter.named("drop")
    wanted = {target, *interpreter.named("numeric"), *interpreter.named("categorical")}
    if target in dropped:
        raise UserError(f"{reading.key('drop')} holds the target, {target!r}.")
    if dropped:
        reading.notes.append(f"Left out {cells.listing(dropped)}, as {reading.key('drop')} asks.")
    names = [name for name in table.frame.columns if name not in dropped]
    empty = [name for name in names if name != target and _is_empty(table.frame[name])]
    if empty:
        reading.notes.append(f"Left out empty columns: {cells.listing(empty)}.")
        blank = set(empty)
        names = [name for name in names if name not in blank]
    while names and names[0] not in wanted and is_saved_index(table, names[0], reading):
        reading.notes.append(
            f"Left out column {names.pop(0)!r}: a saved index ({reading.key('numeric')} keeps it)."
        )
    return names


def _is_empty(column: pd.Series) -> bool:
    if cells.holds_numbers(column.dtype):
        return bool(column.isna().all())
    gaps = ("", *cells.MISSING)
    return all(cells.tidy(value).casefold() in gaps for value in column.dropna().unique())
