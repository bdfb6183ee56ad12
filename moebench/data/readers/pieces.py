"""A file to predict, a piece at a time, so that delimited text and Parquet may have any length."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from moebench.core.errors import UserError
from moebench.data.readers.formats import from_arrow
from moebench.data.readers.raw import RawTable, Reading, SparseTable
from moebench.data.readers.reading import parsed, recognised
from moebench.data.readers.unpacking import Chunk, joined, read_chunks, to_utf8

PIECE_BYTES = 16_000_000
Piece = tuple[RawTable | SparseTable, float]  # and the share of the file that it completes


def read_pieces(reading: Reading) -> Iterator[Piece]:
    chunks = read_chunks(Path(reading.name).expanduser(), reading)
    first = next(chunks)
    chunks, head = chain([first], chunks), first.content[:100_000].rpartition(b"\n")[0]
    # In UTF-16 a line does not end at a byte.
    is_text = head.strip() and b"\0" not in head and not head.startswith(b"PAR1")
    if is_text and recognised(head, replace(reading, notes=[]))[0] == "csv":
        yield from _of_text(chunks, reading)
        return
    kind, content = recognised(joined(chunks, reading), reading)
    if kind == "parquet":
        yield from _of_parquet(content, reading)
    else:
        yield parsed(kind, content, reading), 1.0


def _of_text(chunks: Iterator[Chunk], reading: Reading) -> Iterator[Piece]:
    """The first piece settles the dialect."""
    for text, share in _whole_rows(chunks):
        assert reading.expected
        if text.isspace() and reading.expected.earlier:
            continue
        is_plain = reading.expected.earlier and text.isascii() and b"\r" not in text
        table = parsed(
            "csv", text.removesuffix(b"\x1a") if is_plain else to_utf8(text, reading), reading
        )
        assert isinstance(table, RawTable)
        yield table, share
        dialect = replace(reading.settings, delimiter=table.delimiter, decimal=table.decimal)
        earlier = replace(table, frame=table.frame.iloc[:0].copy())
        reading = replace(
            reading,
            settings=replace(dialect, skip_rows=None),
            expected=replace(reading.expected, earlier=earlier),
        )


def _whole_rows(chunks: Iterator[Chunk]) -> Iterator[tuple[bytes, float]]:
    """Cut outside quotes, and only if more follows than a remark below the table."""
    parts, size = list[bytes](), 0
    for chunk, _, share in chunks:
        if size >= PIECE_BYTES and (end := chunk.find(b"\n", 0, len(chunk) // 2) + 1):
            quotes = sum(part.count(b'"') for part in parts if b'"' in part)
            quotes += chunk.count(b'"', 0, end)
            for _ in range(1000):  # the lines of one cell
                if quotes % 2 and (later := chunk.find(b"\n", end) + 1):
                    quotes, end = quotes + chunk.count(b'"', end, later), later
            if quotes % 2 == 0 and chunk.count(b"\n", end) > 50:
                yield b"".join([*parts, chunk[:end]]), share
                parts, size, chunk = [], 0, chunk[end:]
        parts.append(chunk)
        size += len(chunk)
    yield b"".join(parts), 1.0


def _of_parquet(content: bytes, reading: Reading) -> Iterator[Piece]:
    from pyarrow import parquet

    with reading.parsing("as Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        count, done = file.metadata.num_rows, 0
        if not count:
            raise UserError(f"{reading.name} has no rows of data.")
        for batch in file.iter_batches(max(1, PIECE_BYTES // 8 // file.metadata.num_columns)):
            table = from_arrow(pa.Table.from_batches([batch]), reading, done + 1)
            done += len(batch)
            yield table, done / count
