"""From a path to the file's bytes, unpacked and within the limits, and from bytes to text."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from bs4 import UnicodeDammit
from xopen import xopen

from moebench.core.errors import UserError, did_you_mean
from moebench.data.readers.raw import Reading

ZIP = b"PK\3\4"
_CHUNK_BYTES = 4_000_000


class Chunk(NamedTuple):
    content: bytes
    size: int  # of the whole, unpacked; 0 where only reading it tells
    share: float  # of the file that has been read


class _Nameless(io.BufferedReader):
    name = ""  # so that xopen goes by the content


def read_bytes(path: Path, reading: Reading) -> bytes:
    """The file's content, unpacked."""
    return joined(read_chunks(path, reading), reading)


def read_chunks(path: Path, reading: Reading) -> Iterator[Chunk]:
    with reading.parsing("at all"), ExitStack() as stack:
        if path.is_dir():
            raise UserError(f"{reading.name} is a folder; name a file in it.")
        if not path.exists():
            beside = [other.name for other in path.parent.glob("*")]
            raise UserError(f"There is no file {reading.name}.{did_you_mean(path.name, beside)}")
        packed = stack.enter_context(_Nameless(io.FileIO(path)))
        stack.enter_context(reading.parsing("to its end; it is cut short or damaged"))
        file, size = _unpack(packed, path.stat().st_size)
        if not (chunk := file.read(_CHUNK_BYTES)):
            raise UserError(f"{reading.name} is empty.")
        while chunk:
            share = packed.tell() / path.stat().st_size if path.is_file() else 0.0
            yield Chunk(chunk, size, share)
            chunk = file.read(_CHUNK_BYTES)


def joined(chunks: Iterable[Chunk], reading: Reading) -> bytes:
    """Reading stops as soon as a limit is known to be passed."""
    content, cells_per_byte = io.BytesIO(), 0.0
    for chunk, size, _ in chunks:
        cells_per_byte = cells_per_byte if content.tell() else _cells_per_byte(chunk)
        content.write(chunk)
        reading.check_bytes(max(size, content.tell()))
        n_cells = int(cells_per_byte * max(size, content.tell()))
        if n_cells > 2 * reading.settings.max_cells:  # nearer to it, the parser counts them
            reading.check_size(n_cells, is_partial=not size)
    return content.getvalue()


def _unpack(packed: _Nameless, packed_size: int) -> tuple[IO[bytes], int]:
    """A stream of the content, and its size, or 0 where only reading it tells."""
    if packed.peek(4).startswith(ZIP):
        archive = zipfile.ZipFile(packed)
        members = [m for m in archive.infolist() if not re.search("/$|^__MACOSX/", m.filename)]
        if len(members) == 1:  # a workbook has more
            return archive.open(members[0]), members[0].file_size
        packed.seek(0)
    file = xopen(packed, "rb", threads=0)
    return file, packed_size if file is packed else 0


def _cells_per_byte(head: bytes) -> float:
    """Of a text that goes on after its first chunk; otherwise 0."""
    if head.startswith((ZIP, b"PAR1")) or len(head) < _CHUNK_BYTES:
        return 0
    return (max(head.count(mark) for mark in b",;\t|:") or head.count(b" ")) / len(head)


def to_utf8(content: bytes, reading: Reading) -> bytes:
    """Text in any encoding as UTF-8, without a byte-order mark and with plain line ends."""
    if (encoding := reading.settings.encoding) is not None:
        with reading.parsing(f"with {reading.key('encoding', encoding)}"):
            text = content.decode(encoding).removeprefix("\ufeff").encode()
    else:
        # The first that fits. Statistical detectors misjudge tables, which hold few words.
        encodings = [json.detect_encoding(content), "windows-1252", "latin-1"]
        found = UnicodeDammit(content, user_encodings=encodings)
        text = found.markup
        if found.original_encoding != "utf-8":
            text = (found.unicode_markup or "").encode()
            reading.notes.append(
                f"Encoding {found.original_encoding} ({reading.key('encoding')} names another)."
            )
    text = text.removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if control := re.search(rb"[\x00-\x08\x0e-\x19]", text[:100_000]):
        line = text.count(b"\n", 0, control.start()) + 1
        raise reading.unsupported(f"looks binary: line {line} has the byte 0x{control[0].hex()}")
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not re.search(rb"\S", text):
        raise UserError(f"{reading.name} is empty.")
    return text
