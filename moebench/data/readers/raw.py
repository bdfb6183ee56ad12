"""A file's bytes and its table as stored, before any column is interpreted."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, did_you_mean
from moebench.data import cells
from moebench.data.settings import DataSettings, key_name

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
_HEAD_BYTES = 4_000_000
_TELLING_BYTES = 250_000_000  # of an archive, from which its whole size is estimated


@dataclass
class Reading:
    """One file being read: its name for messages, the user's choices, and notes for the user."""

    name: str
    settings: DataSettings
    prefix: str = "dataset."
    notes: list[str] = field(default_factory=list)
    unnamed: set[str] = field(default_factory=set)  # columns whose names we made up

    def key(self, key: str, value: str | None = None) -> str:
        """A key, or its assignment, as the user would type it."""
        return key_name(self.prefix, key) + ("" if value is None else f"={value}")

    def check_size(self, n_cells: int) -> None:
        if n_cells > self.settings.max_cells:
            raise UserError(
                f"{self.name} has about {n_cells:,} cells, over the limit of "
                f"{self.settings.max_cells:,}. If there is memory for them, at about 30 bytes a "
                f"cell, raise {self.key('max_cells')}."
            )

    def check_bytes(self, n_bytes: int) -> None:
        if n_bytes > self.settings.max_bytes:
            raise UserError(
                f"{self.name} holds more than the limit of {self.settings.max_bytes:,} bytes, "
                f"unpacked. If there is memory for them, raise {self.key('max_bytes')}."
            )


@dataclass
class RawTable:
    frame: pd.DataFrame
    rows: list[tuple[str, np.ndarray]]  # each file's name, and its number for each of its rows
    named: bool = True  # False where the file has no header
    decimal: str = "."
    declared: set[str] = field(default_factory=set)  # columns that the file calls categorical

    def place(self, position: int) -> str:
        """Where the user finds a row of the frame."""
        for name, numbers in self.rows:
            if position < len(numbers):
                return f"row {numbers[position]} of {name}"
            position -= len(numbers)
        raise IndexError(position)


@dataclass
class SparseTable:
    matrix: sparse.csr_array  # the target is one of its columns; NaN is a missing cell
    names: list[str]
    nominal: dict[int, list[str]] = field(default_factory=dict)  # such columns hold list positions


def column_names(header: list[Any], reading: Reading) -> list[str]:
    """Tidy, distinct names. A column without one is column_1, column_2 and so on."""
    names: dict[str, None] = {}
    for at, cell in enumerate(header, start=1):
        name = cells.tidy(cell).strip("'\"")
        if not name or re.fullmatch(r"Unnamed: [\d.]+", name):
            name = f"column_{at}"
            reading.unnamed.add(name)
        if name in names:
            if reading.settings.target and cells.name_key(name) == cells.name_key(
                reading.settings.target
            ):
                raise UserError(
                    f"{reading.key('target')}: {reading.name} has two columns named {name!r}. "
                    "Rename one."
                )
            reading.notes.append(f"A second column {name!r} is called '{name}_{at}'.")
            name = f"{name}_{at}"
        names[name if name not in names else f"{name}_{at}"] = None
    return list(names)


def read_bytes(path: Path, reading: Reading) -> bytes:
    """The file's content, unpacked. A file far over the limit is refused on its first megabytes."""
    if path.is_dir():
        raise UserError(f"{reading.name} is a folder; name a file in it.")
    try:
        with ExitStack() as stack:
            packed = stack.enter_context(path.open("rb"))
            file = stack.enter_context(_unpack(packed, reading))
            size = path.stat().st_size
            if file is not packed and packed.seekable():
                size = _unpacked_size(file, packed, size, reading)
            reading.check_bytes(size)
            head = file.read(_HEAD_BYTES)
            if not head.startswith((b"PK", b"PAR1")) and len(head) == _HEAD_BYTES:
                separators = max(head.count(mark) for mark in b",;\t|:") or head.count(b" ")
                if (estimate := separators * size // len(head)) > 2 * reading.settings.max_cells:
                    reading.check_size(estimate)
            content = io.BytesIO()
            for piece in itertools.chain([head], _pieces(file)):
                content.write(piece)
                reading.check_bytes(content.tell())  # a pipe does not tell its size beforehand
            return content.getvalue()
    except FileNotFoundError:
        beside = [other.name for other in path.parent.glob("*")] if path.parent.is_dir() else []
        raise UserError(
            f"There is no file {reading.name}.{did_you_mean(path.name, beside)}"
        ) from None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as e:
        cause = getattr(e, "strerror", None) or f"it is cut short or damaged ({e})"
        raise UserError(f"Cannot read {reading.name}: {cause}.") from e


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_HEAD_BYTES), b"")


def _unpacked_size(file: IO[bytes], packed: IO[bytes], packed_size: int, reading: Reading) -> int:
    """Counted without keeping anything, since a small archive may unpack to any size."""
    size = 0
    for piece in _pieces(file):
        size += len(piece)
        reading.check_bytes(size)
        estimate = size * packed_size // packed.tell()
        if size > _TELLING_BYTES and estimate > 1.5 * reading.settings.max_bytes:
            reading.check_bytes(estimate)
    file.seek(0)
    return size


class _InSips:
    """A packed file, read in steps so small that its position tells how much has been unpacked."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.seek, self.seekable = file, file.seek, file.seekable
        self.sip = max(256, os.fstat(file.fileno()).st_size // 1000)

    def read(self, size: int) -> bytes:
        return self.file.read(min(size, self.sip))


def _unpack(file: Any, reading: Reading) -> IO[bytes]:
    start = file.peek(8)
    for magic, unpacker in _UNPACKERS.items():
        if start.startswith(magic):
            return unpacker(_InSips(file))
    if not start.startswith(b"PK\x03\x04"):
        return file
    archive = zipfile.ZipFile(file)
    members = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
    reading.check_bytes(sum(member.file_size for member in archive.infolist()))
    if "[Content_Types].xml" in members:  # an Excel workbook
        file.seek(0)
        return file
    if len(members) != 1:
        raise UserError(
            f"{reading.name} is an archive of {cells.listing(members)}. Unpack the one that you "
            "want; save a spreadsheet as .xlsx or CSV."
        )
    return archive.open(members[0])


def to_utf8(content: bytes, reading: Reading) -> bytes:
    """Text in any encoding as UTF-8, without a byte-order mark and with plain line ends."""
    encoding = reading.settings.encoding
    if encoding is not None or not content.isascii() or b"\0" in content[:1000]:
        import charset_normalizer

        if encoding is None:
            found = charset_normalizer.from_bytes(content, threshold=0.9, cp_isolation=_ENCODINGS)
            # Text that decodes as UTF-8 by accident is all but unknown.
            best = min(found, key=lambda m: _ENCODINGS.index(m.encoding), default=None)
            plain = best is not None and "\0" not in str(best)[:1000]
            best = best if plain else found.best()
            encoding = best.encoding if best else "utf_8"
        try:
            content = content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except (LookupError, UnicodeError) as error:
            raise UserError(
                f"{reading.name} is binary, or not {encoding} ({error}). If it is text, name its "
                f"encoding, such as {reading.key('encoding', 'cp1251')}."
            ) from error
        if codecs.lookup(encoding).name != "utf-8":
            reading.notes.append(f"Encoding {codecs.lookup(encoding).name}.")
    content = content.removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if control := re.search(rb"[\x00-\x08\x0e-\x19]", content[:100_000]):
        line = content.count(b"\n", 0, control.start()) + 1
        raise UserError(
            f"{reading.name} looks binary: line {line} has the byte 0x{control[0].hex()}. "
            "moebench reads delimited text, Excel, Parquet, ARFF and LIBSVM."
        )
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not re.search(rb"\S", content):
        raise UserError(f"{reading.name} is empty.")
    return content
