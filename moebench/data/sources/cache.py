"""Downloaded and decoded data, kept as arrays that are checked on every load."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from moebench.core.errors import UserError
from moebench.core.files import cache_root, replacing

CACHE_FORMAT = 1  # part of the folder's name, so releases never read each other's files
Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    return cache_root() / f"data-v{CACHE_FORMAT}"


def cached(name: str, build: Callable[[], Arrays], warnings: list[str]) -> Arrays:
    """The arrays kept under `name`. Where they are absent or damaged, one process builds them."""
    path = _path(name)
    if (arrays := _read(path)) is not None:
        return arrays

    import filelock

    # The lock only saves work, so where the file system has none, each process builds its own.
    lock = filelock.FileLock(path.with_suffix(".lock"), fallback_to_soft=False)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        if (arrays := _read(path)) is not None:
            return arrays
        damage = f"The cached {path} was cut short or damaged" if os.path.exists(path) else None
        try:
            arrays = build()
        except UserError as error:
            raise type(error)(f"{damage}. {error}" if damage else str(error)) from error
        if damage:
            warnings.append(f"{damage}, and has been made again.")
        keep(name, arrays, warnings)
        return arrays
    finally:
        lock.release()


def keep(name: str, arrays: Arrays, warnings: list[str]) -> None:
    """Replace what is kept under `name` in one step, so that no reader meets half of it."""
    try:
        with replacing(_path(name)) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    except UserError as error:
        remedy = "MOEBENCH_CACHE_DIR names another folder"
        warnings.append(f"{error} The data is used but not cached; {remedy}.")


def _path(name: str) -> Path:
    return cache_folder() / f"{name}.npz"


def _read(path: Path) -> Arrays | None:
    """None if the file is absent or damaged: a zip archive checks its own length and CRCs."""
    try:
        with zipfile.ZipFile(path) as archive:
            # We write no comments; one that damage has made swallows the members after it.
            if any(member.comment for member in archive.infolist()):
                return None
            return {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
    except (OSError, ValueError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
        return None
