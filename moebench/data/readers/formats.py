"""Excel, Parquet and LIBSVM, each parsed by its library."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.readers.layout import find_decimal, find_header
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names
from moebench.data.readers.unpacking import ZIP

_SAMPLE_ROWS = 200
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"[^>]*><f>(?<!t="str"><f>)[^<]*</f>(?:<v ?/>|<v></v>|</c>)'
)


def read_excel(content: bytes, reading: Reading) -> RawTable:
    with reading.parsing("as an Excel workbook"):
        formulas = _uncomputed(content, reading) if content.startswith(ZIP) else []
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), reading)
        reading.check_size(int(np.prod(np.add(sheet.end or (0, 0), 1))))
        grid = np.array(sheet.to_python(skip_empty_area=False), dtype=object, ndmin=2)
    merged = [grid[t : b + 1, a : z + 1] for (t, a), (b, z) in sheet.merged_cell_ranges or ()]
    for block in merged:
        block[:, :1] = block[:1, :1]
    skipped = reading.settings.skip_rows or 0
    # A table need not start in column A, and a stray cell may lie thousands of columns beyond it.
    in_use = pd.Series((grid[skipped:] != "").any(axis=0)).rolling(50, 1).max().to_numpy() > 0
    sample = grid[skipped : skipped + _SAMPLE_ROWS, in_use]
    header = find_header([[cells.tidy(cell) for cell in row] for row in sample], reading)
    # Only now across the columns, and not alone in a row: a title or remark would look like data.
    has_others = (grid != "").sum(axis=1) > 1
    for block, ((top, _), _) in zip(merged, sheet.merged_cell_ranges or (), strict=True):
        if has_others[top : top + 1].any():
            block[:] = block[:1, :1]

    names = dict(zip(np.flatnonzero(in_use).tolist(), header.names, strict=True))
    _refuse_uncomputed(formulas, grid, skipped + header.first_data_row, names, reading)
    body = grid[skipped + header.first_data_row :, in_use]
    frame = pd.DataFrame(np.where(body == "", np.nan, body), columns=header.names).infer_objects()
    rows = [(reading.name, np.arange(len(grid) - len(body), len(grid)) + 1)]
    return RawTable(frame, rows, header.named, _decimal_of_text(frame, reading))


def _uncomputed(content: bytes, reading: Reading) -> list[tuple[bytes, bytes]]:
    """The column and row of each formula that has no value, as a script leaves it."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    reading.check_bytes(sum(member.file_size for member in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        raise reading.unsupported(f"is an archive of {cells.listing(archive.namelist())}")
    # Reading a member also checks that it is no larger than it says.
    return [
        cell for member in archive.infolist() for cell in _UNCOMPUTED.findall(archive.read(member))
    ]


def _refuse_uncomputed(
    formulas: list[tuple[bytes, bytes]],
    grid: np.ndarray,
    start: int,
    names: dict[int, str],
    reading: Reading,
) -> None:
    """In a row of data, such a cell would pass for a missing one."""
    is_data, dropped = (grid != "").sum(axis=1) > 1, set(map(cells.name_key, reading.settings.drop))
    for letters, number in formulas:
        row = int(number) - 1
        column = sum((c - 64) * 26**k for k, c in enumerate(letters[::-1])) - 1
        is_used = column in names and cells.name_key(names[column]) not in dropped
        if is_used and (expected := reading.expected) and expected.names:
            is_used = cells.name_key(names[column]) in map(cells.name_key, expected.names)
        if is_used and start <= row < len(grid) and is_data[row] and grid[row, column] == "":
            raise UserError(
                f"Cell {(letters + number).decode()} of {reading.name} has a formula that was "
                "never computed. Open the file in a spreadsheet program and save it."
            )


def _choose_sheet(book: CalamineWorkbook, reading: Reading) -> CalamineSheet:
    """The one that the user names, or else the largest that is not hidden."""
    wanted, titles = reading.settings.sheet, book.sheet_names
    if wanted is None:
        chosen = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    elif not (chosen := [t for t in titles if cells.name_key(t) == cells.name_key(wanted)]):
        raise UserError(
            f"{reading.key('sheet')}: {reading.name} has no sheet {wanted!r}. Its sheets are "
            f"{cells.listing(titles, 12)}."
        )
    sheet = max(map(book.get_sheet_by_name, chosen or titles), key=lambda s: s.height * s.width)
    if wanted is None and len(titles) > 1:
        reading.notes.append(
            f"Sheet {sheet.name!r}, the largest visible one of {cells.listing(titles)} "
            f"({reading.key('sheet')} names another)."
        )
    return sheet


def read_parquet(content: bytes, reading: Reading) -> RawTable:
    from pyarrow import parquet

    with reading.parsing("as Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        reading.check_size(file.metadata.num_rows * file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        reading.check_bytes(sum(group.total_byte_size for group in groups))
        return from_arrow(file.read(), reading)


def from_arrow(table: pa.Table, reading: Reading, first_row: int = 1) -> RawTable:
    table.validate(full=True)
    # Beside a gap, a long id would be rounded to a float.
    verbatim = set(map(cells.name_key, reading.expected.texts if reading.expected else ()))
    frame = table.to_pandas()
    for column in table.schema:
        is_id = pa.types.is_integer(column.type) and cells.name_key(column.name) in verbatim
        if is_id and column.name in frame:
            frame[column.name] = pd.array(table[column.name].to_pylist(), object)
    nested = [column.name for column in table.schema if pa.types.is_nested(column.type)]
    for name in nested:
        is_dropped = cells.name_key(name) in map(cells.name_key, reading.settings.drop)
        if reading.expected:
            is_dropped = name not in (*reading.expected.names, *reading.expected.texts)
        if not is_dropped:
            raise UserError(
                f"Column {name!r} of {reading.name} holds lists or records. Spread them "
                f"over columns, or leave it out with {reading.key('drop')}."
            )
        frame[name] = np.nan
    # An index with a name was a column once; one without only counts the rows.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    frame.columns = pd.Index(column_names(list(frame.columns), reading))
    rows = [(reading.name, np.arange(len(frame)) + first_row)]
    declared = set(frame.select_dtypes("category"))
    return RawTable(frame, rows, True, _decimal_of_text(frame, reading), declared)


def _decimal_of_text(frame: pd.DataFrame, reading: Reading) -> str:
    sample = frame.head(_SAMPLE_ROWS).select_dtypes(exclude="number").to_numpy().T
    return find_decimal(([c for c in column if isinstance(c, str)] for column in sample), reading)


def read_libsvm(text: bytes, reading: Reading) -> SparseTable:
    """The label, then the columns by their numbers in the file, from 0."""
    from sklearn.datasets import load_svmlight_file

    reading.check_size(text.count(b":"))
    file = io.BytesIO(text)
    try:
        features, labels = load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError) as error:
        line = text.count(b"\n", 0, file.tell() - 1) + 1  # the library reads line by line
        raise UserError(
            f"Line {line} of {reading.name} is not LIBSVM: one numeric label, then index:value "
            f"pairs in rising order ({error})."
        ) from error
    reading.check_size(features.nnz, features.shape[1])
    parts = [sparse.csr_array(labels[:, None]), sparse.csr_array(features)]
    names = ["label", *(f"column_{at}" for at in range(features.shape[1]))]
    return SparseTable(sparse.hstack(parts, format="csr"), names)
