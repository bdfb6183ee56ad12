"""The files and folders that a text may name, and a digest of what they hold."""

import functools
import glob
import hashlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from moebench.core.digests import digest

_MOST_BYTES = 2**28  # more are known by their sizes and times, which is quick and retrains sooner
_COARSEST_TIME = 2  # seconds, within which two edits may leave a file the same time
_PATTERN = re.compile(r"(?s).*[*?\[].*\.\w+")
_OF_A_RUN = re.compile(r"[0-9a-f]{20}(\.json|\.csv)?|\..*")
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_LEDGERS = ".moebench-*.json"


def named_by(text: str, folders: Iterable[Path]) -> dict[str, Path]:
    """The files under this path, or this pattern with an extension, from any of the folders.

    Their keys do not say where the folders lie.
    """
    if not text.strip("/") or "\0" in text:
        return {}
    text, places = os.path.expandvars(os.path.expanduser(text)), dict[Path, str]()
    for folder in dict.fromkeys(folders):
        matches = sorted(glob.glob(text, root_dir=folder)) if _PATTERN.fullmatch(text) else []
        outputs = _outputs_in(folder) if matches else set()
        for name in (text, *(match for match in matches if folder / match not in outputs)):
            if os.path.exists(folder / name):
                places.setdefault((folder / name).resolve(), os.path.basename(name))
    return {
        f"{number} {name}{inner}": file
        for number, (place, name) in enumerate(places.items())
        for inner, file in files_at(place)
    }


def files_at(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, Path]]:
    """With their names below it; without our outputs, environments, bytecode or hidden folders."""
    if os.path.isfile(path):
        yield "", path
    if not os.path.isdir(path) or path.resolve() in above or _is_generated(path, bool(above)):
        return
    outputs = _outputs_in(path)
    for entry in sorted(path.glob("*")):
        if not (entry.name.startswith(".") and os.path.isdir(entry)):
            found = files_at(entry, above | {path.resolve()})
            yield from ((f"/{entry.name}{name}", f) for name, f in found if f not in outputs)


def files_digest(files: Mapping[str, Path]) -> str:
    is_large = sum(_stamp(file)[0] for file in files.values()) > _MOST_BYTES
    return digest([[name, _stamp(f) if is_large else file_digest(f)] for name, f in files.items()])


def file_digest(file: Path) -> str:
    is_settled = changed_at(file) < time.time() - _COARSEST_TIME
    return (_hashed if is_settled else _hashed.__wrapped__)(file, _stamp(file))


def changed_at(file: Path) -> float:
    """Also by a copy that kept its time."""
    return max(_stamp(file)[1:]) / 1e9


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except FileNotFoundError:  # since its folder was listed
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _hashed(file: Path, stamp: tuple[int, ...]) -> str:
    if not os.access(file, os.R_OK):
        return ""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _is_generated(folder: Path, is_inside: bool) -> bool:
    """A folder of ours counts where it is named itself, as one of predictions may be."""
    if any(os.path.lexists(folder / name) for name in _ENVIRONMENTS):
        return True
    if is_inside and folder.name in ("records", "models", "predictions"):
        return all(_OF_A_RUN.fullmatch(path.name) for path in folder.glob("*"))
    return is_inside and (folder.name == "__pycache__" or any(folder.glob(_LEDGERS)))


def _outputs_in(folder: Path) -> set[Path]:
    """With `out=.`, ours lie among the user's."""
    outputs: set[Path] = set()
    for ledger in folder.glob(_LEDGERS):
        with suppress(ValueError, KeyError):  # it is damaged
            outputs.update(folder / name for name in json.loads(ledger.read_bytes())["files"])
        for pattern in (".moebench-*", ".*.partial", "*.log", "launcher/**/*"):
            outputs.update(folder.glob(pattern))
    return outputs
