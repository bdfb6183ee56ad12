"""The answers of `predict` and `aggregate --apply`: as `csv_text` writes, at Arrow's speed."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from moebench.core import messages
from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.new_rows import NewFile, NewRows
from moebench.report.text import csv_text
from moebench.results.ownership import PREDICT_LEDGER, refuse_foreign
from moebench.settings.data import COMPRESSION_SUFFIXES

_NOT_CSV = (*COMPRESSION_SUFFIXES, ".xlsx", ".xls", ".parquet", ".arff", ".json", ".tsv")
_PLAIN = r"^([0-9A-Za-z_][0-9A-Za-z_ ./:@+-]*)?$"  # which needs no quotes, and is no formula


def check_out(out: Path, *files: Path) -> None:
    if out.is_dir() or not out.name or out.suffix.lower() in _NOT_CSV:
        raise UserError(f"--out {out} must name a CSV file, such as answers.csv.")
    for file in files:
        if out.exists() and file.exists() and out.samefile(file):
            raise UserError(f"--out would overwrite {file}, which is read. Name another file.")
    try:
        refuse_foreign(out.parent, [out.name], PREDICT_LEDGER)
    except UserError as error:
        raise UserError(
            f"--out {out} exists, and moebench did not write it, or someone has edited it. "
            "Name another file, or move that one away."
        ) from error


def tell_about(file: NewFile) -> None:
    for note in dict.fromkeys(file.reading.notes):
        messages.tell(f"{file.reading.name}: {note}")
    messages.warn_by_data_set({file.reading.name: list(dict.fromkeys(file.reading.warnings))})


def header_of(keep: Sequence[str], classes: Sequence[str], has_density: bool) -> list[str]:
    header = [*keep, "prediction", *(f"p_{name}" for name in classes)]
    header += ["low", "high"] * has_density
    for name, count in Counter(header).items():
        if count > 1:
            raise UserError(f"--keep would give the answers two columns named {name!r}.")
    return header


def csv_rows(rows: NewRows, columns: list[np.ndarray], classes: Sequence[str]) -> bytes:
    """`columns` have a value for each example, the first being a class's position if any."""
    fields = [compute.cast(pa.array(column), pa.string()) for column in columns[bool(classes) :]]
    if classes:
        fields.insert(0, _fields(pd.Series(classes)).take(columns[0]))
    if not rows.is_example.all():
        places = pa.array(rows.is_example.cumsum() - 1, mask=~rows.is_example)
        fields = [each.take(places).fill_null("") for each in fields]
    fields = [*map(_fields, rows.kept.values()), *fields]
    lines = compute.binary_join_element_wise(*fields, ",")
    lines = compute.if_else(compute.equal(lines, ""), '""', lines)  # a blank line would be no row
    text = compute.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return bytes(text[0].as_buffer()) + b"\n"


def _fields(column: pd.Series) -> pa.Array:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(
            lambda cell: cells.tidy(cell) if isinstance(cell, float) else str(cell), "ignore"
        )
    texts = pa.array(column.to_numpy(object, na_value=""), pa.string())
    is_special = compute.invert(compute.match_substring_regex(texts, _PLAIN))
    guarded = [csv_text([text], [])[:-1] for text in texts.filter(is_special).to_pylist()]
    return compute.replace_with_mask(texts, is_special, pa.array(guarded, pa.string()))
