"""Reading a table as people really save it, in any of the formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.readers import formats
from moebench.data.readers.arff import read_arff
from moebench.data.readers.columns import Interpreter
from moebench.data.readers.delimited import read_delimited
from moebench.data.readers.raw import RawTable, Reading, SparseTable
from moebench.data.readers.rows import skip_non_data_rows
from moebench.data.readers.unpacking import ZIP, read_bytes, to_utf8
from moebench.settings.data import READER_KEYS, DataSettings, check_values

_LIBSVM_LINE = re.compile(rb"(?m)^[ \t]*[-+.,\w]+([ \t]+(qid|\d+):[-+.\w]+)+[ \t]*(#.*)?$")
_BINARY_FORMATS = {b"PAR1": "parquet", ZIP: "excel", b"\xd0\xcf\x11\xe0": "excel"}
# Each format's reader, and which of READER_KEYS steer it.
_READERS: dict[str, tuple[Callable[[bytes, Reading], RawTable | SparseTable], tuple[str, ...]]] = {
    "csv": (read_delimited, ("encoding", "delimiter", "decimal", "header", "skip_rows")),
    "excel": (formats.read_excel, ("decimal", "header", "skip_rows", "sheet")),
    "parquet": (formats.read_parquet, ("decimal",)),
    "arff": (read_arff, ("encoding",)),
    "libsvm": (formats.read_libsvm, ("encoding",)),
}


@dataclass
class TypedTable:
    """Numeric columns are float64 and the others categorical; a missing cell is NaN.

    The frame's index holds each row's number in the file.
    """

    frame: pd.DataFrame
    notes: list[str]
    per_cent: set[str]  # the columns whose per cent signs were dropped


def read_table(path: str | Path, prefix: str = "dataset.", **overrides: Any) -> TypedTable:
    """Read a dense table. `overrides` are `dataset.*` keys, which messages spell with `prefix`."""
    reading = Reading(str(path), DataSettings(**check_values(overrides, prefix=prefix)), prefix)
    table = read_raw(reading)
    if isinstance(table, SparseTable):
        raise UserError(f"{path} is a sparse file; a table with named columns is needed here.")
    interpreter = Interpreter(table, reading)
    frame = interpreter.interpret(columns_in_use(interpreter))
    notes = reading.notes + reading.warnings
    return TypedTable(frame.set_axis(table.rows[0][1]), notes, interpreter.per_cent)


def read_raw(reading: Reading) -> RawTable | SparseTable:
    """The table in the file `reading.name`."""
    kind, content = recognised(read_bytes(Path(reading.name).expanduser(), reading), reading)
    table = parsed(kind, content, reading)
    if isinstance(table, RawTable):
        skip_non_data_rows(table, reading)
    return table


def recognised(content: bytes, reading: Reading) -> tuple[str, bytes]:
    """The format, and the content with text in UTF-8. A file's name may mislead."""
    kind = reading.settings.format
    if kind == "auto":
        kind = _BINARY_FORMATS.get(content[:4], kind)
    if kind not in _BINARY_FORMATS.values():
        content = to_utf8(content, reading)
        kind = _text_format(content, reading) if kind == "auto" else kind
    return kind, content


def parsed(kind: str, content: bytes, reading: Reading) -> RawTable | SparseTable:
    reader, keys = _READERS[kind]
    reading.warn_if_set(*(key for key in READER_KEYS if key not in keys))
    return reader(content, reading)


def _text_format(text: bytes, reading: Reading) -> str:
    head = text[:1_000_000]
    if re.search(rb"(?im)^[ \t]*@relation\b", head):
        return "arff"
    if re.match(rb'\s*(<[?!]?[A-Za-z]+[\s>]|\{\s*"|\[\s*[\[{]|%PDF-)', head):
        raise reading.unsupported(
            f"looks like HTML, XML, JSON or PDF. If it is CSV, set {reading.key('format', 'csv')}"
        )
    lines = [line for line in head.split(b"\n", 50)[:50] if line.strip()[:1] not in (b"", b"#")]
    pairs = [line for line in lines if b":" in line]
    is_libsvm = sum(_LIBSVM_LINE.match(line) is not None for line in pairs) > len(pairs) / 2
    return "libsvm" if is_libsvm else "csv"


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
    while names and names[0] not in wanted and _is_index(table, names[0], reading):
        key = reading.key(
            "categorical" if cells.to_numbers(table.frame[names[0]])[1].any() else "numeric"
        )
        reading.notes.append(f"Left out column {names.pop(0)!r}: a saved index ({key} keeps it).")
    return names


def _is_index(table: RawTable, name: str, reading: Reading) -> bool:
    """For a leading column. pandas and R save their row names under a blank in the header."""
    if table.named and name in reading.unnamed:
        return True
    numbers = cells.to_numbers(table.frame[name].iloc[: len(table.rows[0][1])])[0]
    is_named = re.fullmatch(r"(?i)index|level_0|rownames?|row|#|x|v1|\.\.\.1", name)
    counts = len(numbers) >= 5 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return counts and bool(is_named or not table.named)


def _is_empty(column: pd.Series) -> bool:
    if cells.holds_numbers(column.dtype):
        return bool(column.isna().all())
    gaps = ("", *cells.MISSING)
    return all(cells.tidy(value).casefold() in gaps for value in column.dropna().unique())
