"""From a path to the file's bytes, unpacked and within the limits, and from bytes to text."""

import io
import json
import re
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from bs4 import UnicodeDammit
from xopen import xopen

from moebench.core.errors import UserError, did_you_mean
from moebench.data.readers.raw import Reading

ZIP = b"PK\3\4"
_HEAD_BYTES = 4_000_000
_TELLING_BYTES = 250_000_000  # of an archive, from which its whole size is estimated


class _Packed(io.BufferedReader):
    name = ""  # so that xopen goes by the content
    step = 0  # of reading, where set: so small that the position tells how much is unpacked

    def read(self, size: int | None = -1) -> bytes:
        return super().read(self.step or size)


def read_bytes(path: Path, reading: Reading) -> bytes:
    """The file's content, unpacked. A file far over the limit is refused on its first megabytes."""
    with reading.parsing("at all"), ExitStack() as stack:
        if path.is_dir():
            raise UserError(f"{reading.name} is a folder; name a file in it.")
        if not path.exists():
            beside = [other.name for other in path.parent.glob("*")]
            raise UserError(f"There is no file {reading.name}.{did_you_mean(path.name, beside)}")
        packed = stack.enter_context(_Packed(io.FileIO(path)))
        stack.enter_context(reading.parsing("to its end; it is cut short or damaged"))
        file, size = _unpack(packed, path.stat().st_size, reading)
        reading.check_bytes(size)
        if not (piece := file.read(_HEAD_BYTES)):
            raise UserError(f"{reading.name} is empty.")
        if not piece.startswith((ZIP, b"PAR1")) and len(piece) == _HEAD_BYTES:
            separators = max(piece.count(mark) for mark in b",;\t|:") or piece.count(b" ")
            if (estimate := separators * size // len(piece)) > 2 * reading.settings.max_cells:
                reading.check_size(estimate)
        content = io.BytesIO()
        while content.write(piece):
            reading.check_bytes(content.tell())  # a pipe does not tell its size beforehand
            piece = file.read(_HEAD_BYTES)
        return content.getvalue()


def _unpack(packed: _Packed, packed_size: int, reading: Reading) -> tuple[IO[bytes], int]:
    """A stream of the content, and its size, which is counted without keeping anything."""
    if packed.peek(4).startswith(ZIP):
        archive = zipfile.ZipFile(packed)
        members = [m for m in archive.infolist() if not re.search("/$|^__MACOSX/", m.filename)]
        if len(members) == 1:  # a workbook has more
            return archive.open(members[0]), members[0].file_size
        packed.seek(0)
    file, size = xopen(packed, "rb", threads=0), 0
    if file is packed or not packed.seekable():
        return file, packed_size
    packed.step = max(256, packed_size // 1000)
    while piece := file.read(_HEAD_BYTES):
        size += len(piece)
        estimate = size * packed_size // packed.tell()
        is_far_over = size > _TELLING_BYTES and estimate > 1.5 * reading.settings.max_bytes
        reading.check_bytes(estimate if is_far_over else size)
    packed.seek(0)
    packed.step = 0
    return xopen(packed, "rb", threads=0), size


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
