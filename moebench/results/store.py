"""A record for each finished run, shared by all sweeps, and what is saved beside it.

It is only a cache, so unlike in an output folder, a file that was edited here is simply replaced.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from moebench.core.files import write_together
from moebench.core.user_code import UNKNOWN
from moebench.results.folder import record_path
from moebench.results.ownership import claim_saved
from moebench.results.provenance import numerics_digest
from moebench.results.record import RECORD_FORMAT, DamagedFileError, NewerFormatError, Record
from moebench.results.run_files import Files, files_digest, read_saved, saved_name

_LACKING = {"model": "no whole model was", "predictions": "no predictions were"}


@dataclass(frozen=True)
class Inputs:
    """What of the user's decides a run's numbers, beside its id."""

    sources: Mapping[str, str]  # digests of components, and of the files that they name
    names: str  # a digest of the data's names, if a user's metric can read them

    def objection(self, record: Record) -> str | None:
        """Why the record is not known to come from these."""
        then, now = record.details.get("sources", {}), self.sources
        if record.format < RECORD_FORMAT:
            return "an earlier moebench wrote no checksum"
        if unknown := [path for path in now if now[path].startswith(UNKNOWN)]:
            return f"{' and '.join(unknown)} has no file, or one that changed after it was loaded"
        if changed := [path for path in {**then, **now} if then.get(path) != now.get(path)]:
            return f"{' and '.join(changed)} has changed, or what it uses"
        if record.names != self.names:
            return "the data's names, which a metric can read, have changed"
        return None


class Store:
    """Files are replaced whole and a run's numbers are fixed by its id, so writers need no lock."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.folder, self.warn = folder, warn
        self.passed_over: Counter[str] = Counter()  # records that `find` did not take, by reason
        numerics_digest()  # now, of the source that was loaded: it may be edited during the sweep

    def find(
        self, run_id: str, engine: str, inputs: Inputs, saved: Mapping[str, str]
    ) -> Record | None:
        """The run's record, if today's code and `inputs` made it.

        `engine` must have trained it, unless that is "auto". What `saved` lists, of "model" and
        "predictions", must be whole, and have the columns and classes that its digest stands for.
        """
        try:
            record = Record.read(record_path(self.folder, run_id))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except DamagedFileError as error:
            self.warn(f"{error} Its run is trained again.")
            return None
        except NewerFormatError as error:
            self.warn(f"{error} It is left as it is, and its run is trained again.")
            return None
        if reason := self._objection(record, engine, inputs, saved):
            self.passed_over[reason] += 1
            return None
        return record

    def _objection(
        self, record: Record, engine: str, inputs: Inputs, saved: Mapping[str, str]
    ) -> str | None:
        if record.numerics != numerics_digest():
            return "moebench's numerical code has changed"
        if reason := inputs.objection(record):
            return reason
        if engine not in ("auto", record.engine):
            return f"the engine was {record.engine}, not {engine}"
        for kind, names in saved.items():
            files = files_digest(read_saved(self.folder, record.run_id, kind))
            if record.details.get(kind) != {"names": names, "files": files}:
                return f"{_LACKING[kind]} saved for this data"
        return None

    def keep(self, record: Record, files: Files) -> None:
        try:
            Record.read(record_path(self.folder, record.run_id))
        except NewerFormatError:
            return
        except (OSError, DamagedFileError):
            pass
        _write(self.folder, record, files)


def write_run(out: Path, record: Record, files: Files) -> None:
    """Into an output folder, unless a file of the user's stands in the way."""
    claim_saved(out, record.run_id, {saved_name(record.run_id, k): v for k, v in files.items()})
    _write(out, record, files)


def _write(folder: Path, record: Record, files: Files) -> None:
    """What they replace stays until all are whole."""
    paths = {folder / saved_name(record.run_id, file): content for file, content in files.items()}
    write_together({**paths, record_path(folder, record.run_id): record.as_json()})
