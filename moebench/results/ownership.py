"""Writing into a folder that may hold a user's files, none of which is ever lost.

A ledger in the folder has a digest of each file that we wrote. Any other file of that name, an
edited one too, is the user's. Each run has a ledger of its own for its saved model and predictions,
since a launcher's jobs write them at once. Records need no entry.
"""

import errno
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock

from moebench.core.errors import UserError
from moebench.core.files import replacing, write_atomically, write_together
from moebench.core.log import is_our_log
from moebench.results.record import DamagedFileError, as_json, read_json
from moebench.results.run_files import (
    SAVED,
    files_digest,
    read_saved,
    recorded_digest,
    run_of,
    saved_name,
)

# `moebench aggregate` has a ledger of its own, as a sweep writes a weights.csv too.
LEDGER, AGGREGATE_LEDGER = ".moebench-files.json", ".moebench-aggregate.json"
PREDICT_LEDGER = ".moebench-predict.json"
RUN_LEDGERS = ".moebench-runs"
LOCK, MARKER = ".moebench-lock", ".moebench-busy"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LEDGER_FORMAT = 1
Ledger = dict[str, list[str]]  # for each name, the digests that it may have


@contextmanager
def claimed(
    folder: Path, key: str, names: Sequence[str], ledger_name: str = LEDGER
) -> Iterator[None]:
    """Keeps other commands out of `folder`, in which the files `names` may then be written."""
    check_writable(key, folder)
    if not (folder / LOCK).exists():  # a refusal should leave nothing behind, not even a lock
        refuse_foreign(folder, names, ledger_name)
    with _locked(folder, key):
        refuse_foreign(folder, names, ledger_name)
        yield


def _locked(folder: Path, key: str) -> AbstractContextManager[object]:
    busy = f"Another moebench command is writing to {folder}. Wait for it to end, or choose another"
    try:
        # The library's own fallback would take an earlier command's lock file for a holder.
        return filelock.FileLock(folder / LOCK, timeout=0, fallback_to_soft=False).acquire()
    except filelock.Timeout as error:
        raise UserError(f"{busy} {key}.") from error
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise UserError(f"Cannot lock {folder / LOCK}: {error.strerror}.") from error
    try:
        return filelock.SoftFileLock(folder / MARKER, timeout=0).acquire()
    except filelock.Timeout as error:
        raise UserError(
            f"{busy} {key}. If that command was killed, delete {folder / MARKER}: this file "
            "system has no locks that would end with it."
        ) from error


def check_writable(key: str, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise UserError(
            f"{key}={folder} cannot be written to: {cause}. Choose a folder."
        ) from error


def lacks_ledger(folder: Path) -> bool:
    """Whether it has a plan, but nothing to show which of its files are ours."""
    return (folder / "plan.json").is_file() and not (folder / LEDGER).exists()


def refuse_foreign(folder: Path, names: Iterable[str], ledger_name: str = LEDGER) -> None:
    """Raises if writing any of `names` would cost the user a file. `NAME/` is a subfolder."""
    ledger, foreign = _read(folder / ledger_name), []
    for name in names:
        subfolder, _, file = name.rpartition("/")
        if os.path.lexists(folder / subfolder) and not (folder / subfolder).is_dir():
            foreign.append(str(folder / subfolder))
        elif file and os.path.lexists(folder / name):
            run_id = run_of(name)
            if not _is_ours(folder, name, _run_ledger(folder, run_id) if run_id else ledger):
                foreign.append(str(folder / name))
    if foreign and ledger_name == LEDGER and lacks_ledger(folder):
        raise UserError(
            f"{folder} has a plan.json but no {LEDGER}, as the folders of moebench 0.1 do, so "
            f"moebench cannot tell its own files from yours, and will not overwrite "
            f"{', '.join(dict.fromkeys(foreign))}. Choose another output folder; `moebench report` "
            "still reads this one."
        )
    if foreign:
        raise UserError(
            f"This would overwrite {', '.join(dict.fromkeys(foreign))}, which this command did not "
            "write, or which someone has edited. Choose another output folder, or move away what "
            "is in the way."
        )


def write_ours(
    folder: Path, contents: Mapping[str, str | bytes], ledger_name: str = LEDGER
) -> None:
    """Writes the files, unless one of the user's stands in the way."""
    refuse_foreign(folder, contents, ledger_name)
    files = {name: c.encode() if isinstance(c, str) else c for name, c in contents.items()}
    _enter(folder, files, _read(folder / ledger_name), ledger_name)
    write_together({folder / name: content for name, content in files.items()})


@contextmanager
def streamed(path: Path, ledger_name: str) -> Iterator[BinaryIO]:
    """As `write_ours`, for a file too large for memory. After a fault nothing has been written."""
    folder, name = path.parent, path.name
    with replacing(path) as scratch:
        with scratch.open("wb") as file:
            yield file
        refuse_foreign(folder, [name], ledger_name)
        ledger = _read(folder / ledger_name)
        ledger[name] = sorted({_file_digest(each) for each in (path, scratch) if each.exists()})
        write_atomically(folder / ledger_name, as_json(LEDGER_FORMAT, {"files": ledger}))


def claim_saved(folder: Path, run_id: str, files: Mapping[str, bytes]) -> None:
    """Before these saved files of a run are written, or the record that vouches for its others."""
    refuse_foreign(folder, files)
    if (ledger := _run_ledger(folder, run_id)) or files:
        _enter(folder, files, ledger, f"{RUN_LEDGERS}/{run_id}.json")


def is_unedited(folder: Path, run_id: str, kind: str) -> bool:
    ledger = _run_ledger(folder, run_id)
    names = [saved_name(run_id, file) for file in read_saved(folder, run_id, kind)]
    return all(_is_ours(folder, name, ledger) for name in names)


def _enter(folder: Path, files: Mapping[str, bytes], ledger: Ledger, ledger_name: str) -> None:
    """The ledger goes first and lists both versions, so that a kill leaves no file unknown."""
    for name, content in files.items():
        present = [_digest((folder / name).read_bytes())] if (folder / name).exists() else []
        ledger[name] = sorted({*present, _digest(content)})
    write_atomically(folder / ledger_name, as_json(LEDGER_FORMAT, {"files": ledger}))


def remove_ours(folder: Path, names: Iterable[str]) -> None:
    """Removes those of the files that we wrote, and a subfolder that this leaves empty."""
    ledger = _read(folder / LEDGER)
    for name in names:
        if _is_ours(folder, name, ledger):
            try:
                (folder / name).unlink()
            except OSError as error:
                raise UserError(f"Cannot remove {folder / name}: {error.strerror}.") from error
            if "/" in name:
                with suppress(OSError):  # it still holds other files
                    (folder / name).parent.rmdir()


def _is_ours(folder: Path, name: str, ledger: Ledger) -> bool:
    path = folder / name
    if not path.is_file() or path.is_symlink():
        return False
    if name.endswith(".log"):
        return is_our_log(path)
    return name in ledger and _file_digest(path) in ledger[name]


def _read(path: Path) -> Ledger:
    try:
        return dict(read_json(path, LEDGER_FORMAT)["files"])
    except (FileNotFoundError, NotADirectoryError, DamagedFileError):
        return {}


def _run_ledger(folder: Path, run_id: str) -> Ledger:
    """With what the record vouches for, as the store and earlier releases keep no such ledger."""
    ledger = _read(folder / RUN_LEDGERS / f"{run_id}.json")
    for kind in SAVED:
        files = read_saved(folder, run_id, kind)
        if files and files_digest(files) == recorded_digest(folder, run_id, kind):
            for file, content in files.items():
                name = saved_name(run_id, file)
                ledger[name] = sorted({*ledger.get(name, ()), _digest(content)})
    return ledger


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
