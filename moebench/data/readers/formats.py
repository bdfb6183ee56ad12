"""Readers for Excel, Parquet, ARFF and LIBSVM files."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import ParseOptions
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.readers.delimited import parse_with_arrow
from moebench.data.readers.layout import find_decimal, find_layout
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names

_SAMPLE_ROWS = 200
_WEIGHTS_PER_COLUMN = 100  # a sparse column costs a weight in each expert, even where it is empty


def read_excel(content: bytes, reading: Reading) -> RawTable:
    wanted = reading.settings.sheet
    try:
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(io.BytesIO(content)) as book:
            titles = [str(title) for title in book.sheet_names]
            chosen = [
                t for t in titles if not wanted or cells.name_key(t) == cells.name_key(wanted)
            ]
            sheets = (
                book.parse(chosen, header=None, dtype=object, na_filter=False) if chosen else {}
            )
    except Exception as error:  # the libraries raise whatever their XML and zip readers do
        raise UserError(f"Cannot read {reading.name} as an Excel workbook ({error}).") from error
    if not sheets:
        raise UserError(
            f"{reading.key('sheet')}: {reading.name} has no sheet {wanted!r}. Its sheets are "
            f"{cells.listing(titles, 12)}."
        )
    title = max(sheets, key=lambda title: sheets[title].size)
    if sum(sheet.size > 0 for sheet in sheets.values()) > 1:
        reading.notes.append(
            f"Sheet {title!r}, the largest of {cells.listing(sheets)} "
            f"({reading.key('sheet')} names another)."
        )
    sheet = sheets[title].iloc[reading.settings.skip_rows or 0 :]
    reading.check_size(sheet.size)
    sheet = sheet.loc[:, (sheet != "").any().cummax()]  # a table need not start in column A

    sample = sheet.head(_SAMPLE_ROWS).to_numpy()
    layout = find_layout([[cells.tidy(cell) for cell in row] for row in sample], reading)
    body = sheet.iloc[layout.first_data_row :].set_axis(layout.names, axis=1)
    rows = [(reading.name, body.index.to_numpy() + 1)]
    frame = body.mask(body == "").infer_objects().reset_index(drop=True)
    return RawTable(frame, rows, layout.header is not None, _decimal_of_text(frame, reading))


def read_parquet(content: bytes, reading: Reading) -> RawTable:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        reading.check_size(file.metadata.num_rows * file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        reading.check_bytes(sum(group.total_byte_size for group in groups))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {reading.name} as Parquet ({error}).") from error
    dropped = [cells.name_key(name) for name in reading.settings.drop]
    for column in table.schema:
        if pa.types.is_nested(column.type) and cells.name_key(column.name) not in dropped:
            raise UserError(
                f"Column {column.name!r} of {reading.name} holds lists or records. Spread them "
                f"over columns, or leave it out with {reading.key('drop')}."
            )
    frame = table.to_pandas().reset_index(drop=True)  # a saved index is no feature
    frame.columns = pd.Index(column_names(list(frame.columns), reading))
    rows = [(reading.name, np.arange(1, len(frame) + 1))]
    declared = set(frame.select_dtypes("category"))
    return RawTable(frame, rows, True, _decimal_of_text(frame, reading), declared)


def _decimal_of_text(frame: pd.DataFrame, reading: Reading) -> str:
    sample = frame.head(_SAMPLE_ROWS).select_dtypes(exclude="number").to_numpy().ravel()
    return find_decimal((cell for cell in sample if isinstance(cell, str)), reading)


def read_arff(text: bytes, reading: Reading) -> RawTable | SparseTable:
    import arff

    marker = re.search(rb"(?im)^[ \t]*@data[ \t]*$", text)
    if marker is None:
        raise UserError(f"{reading.name} has no @data line, so it is cut short or is not ARFF.")
    header, body = _plain_header(text[: marker.end()].decode()), text[marker.end() :]
    attributes = _decode_arff(header, reading)["attributes"]
    names = column_names([name for name, _ in attributes], reading)
    nominal = {at: kind for at, (_, kind) in enumerate(attributes) if isinstance(kind, list)}

    if re.match(rb"(\s|%.*\n)*\{", body):
        reading.check_size(max(body.count(b","), _WEIGHTS_PER_COLUMN * len(names)))
        options = {"return_type": arff.COO, "encode_nominal": True}
        values, rows, columns = _decode_arff(header + body.decode(), reading, **options)["data"]
        n_rows = len(re.findall(rb"(?m)^\s*\{", body))
        try:
            entries = np.array(values, dtype=np.float64)
        except ValueError as error:
            raise UserError(f"{reading.name} is sparse, so it cannot hold strings.") from error
        matrix = sparse.csr_array((entries, (rows, columns)), shape=(n_rows, len(names)))
        return SparseTable(matrix, names, nominal)

    reading.check_size(body.count(b","))
    frame = _plain_arff_rows(body, names, [isinstance(k, list) for _, k in attributes])
    if frame is None:
        frame = pd.DataFrame(_decode_arff(header + body.decode(), reading)["data"], columns=names)
    rows = [(f"the data of {reading.name}", np.arange(1, len(frame) + 1))]
    return RawTable(frame, rows, declared={names[at] for at in nominal})


def _plain_header(header: str) -> str:
    """liac-arff refuses tabs and dates, and cuts the fractions off `integer` columns."""
    header = re.sub(r"(?im)^(\s*@attribute\s.*\s)integer\s*?$", r"\1numeric", header)
    name = r"""('[^']*'|"[^"]*"|\S+)"""
    header = re.sub(rf"(?im)^([ \t]*@attribute\s+{name}\s+)date\b.*$", r"\1string", header)
    return re.sub(r"(?im)^([ \t]*@relation)\b.*$", r"\1 data", header).replace("\t", " ")


def _plain_arff_rows(body: bytes, names: list[str], nominal: list[bool]) -> pd.DataFrame | None:
    """Rows without quotes or comments are CSV, which Arrow reads many times faster."""
    if any(mark in body for mark in b"'\"%{"):
        return None
    types = {name: pa.string() for name, is_text in zip(names, nominal, strict=True) if is_text}
    try:
        return parse_with_arrow(body, names, ParseOptions(), null_values=["?"], column_types=types)
    except pa.ArrowInvalid:
        return None  # liac-arff names the line


def _decode_arff(text: str, reading: Reading, **options: Any) -> dict[str, Any]:
    import arff

    problems = {
        arff.BadDataFormat: "does not have one cell for each @attribute",
        arff.BadNominalValue: "has a value that its @attribute does not list",
        arff.BadNumericalValue: "has a word in a numeric column",
        arff.BadAttributeName: "repeats the name of an @attribute",
    }
    try:
        return arff.load(io.StringIO(text), **options)
    except arff.ArffException as error:
        line = text.split("\n", error.line)[error.line - 1]
        problem = problems.get(type(error), "is not valid ARFF")
        raise UserError(
            f"Line {error.line} of {reading.name} {problem}: {cells.listing([line])}."
        ) from error
    except ValueError as error:
        raise UserError(f"{reading.name} is not valid ARFF ({error}).") from error


def read_libsvm(text: bytes, reading: Reading) -> SparseTable:
    """The label, then the columns by their numbers in the file, from 0."""
    from sklearn.datasets import load_svmlight_file

    reading.check_size(text.count(b":"))
    try:
        features, labels = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"{_first_bad_line(text)} of {reading.name} is not LIBSVM: a label, then index:value "
            f"pairs in rising order ({error})."
        ) from error
    width = features.shape[1]
    if _WEIGHTS_PER_COLUMN * width > reading.settings.max_cells:
        raise UserError(
            f"{reading.name} has {width:,} columns, and each counts as {_WEIGHTS_PER_COLUMN} cells "
            f"against the limit of {reading.settings.max_cells:,}. "
            f"Raise {reading.key('max_cells')}."
        )
    parts = [sparse.csr_array(labels[:, None]), sparse.csr_array(features)]
    names = ["label", *(f"column_{at}" for at in range(width))]
    return SparseTable(sparse.hstack(parts, format="csr"), names)


def _first_bad_line(text: bytes) -> str:
    for number, line in enumerate(text.split(b"\n"), start=1):
        label, *pairs = line.partition(b"#")[0].split() or [b"0"]
        try:
            float(label)
            entries = [pair.split(b":") for pair in pairs if not pair.startswith(b"qid")]
            indices = [(int(index), float(value))[0] for index, value in entries]
        except ValueError:
            return f"Line {number}"
        if indices != sorted(set(indices)) or not all(0 <= index < 2**31 for index in indices):
            return f"Line {number}"
    return "A line"
