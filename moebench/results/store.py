"""A record for each finished run, shared by all sweeps, and what is saved beside it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from moebench.core.files import write_together
from moebench.results.folder import model_path, predictions_path, record_path
from moebench.results.provenance import numerics_digest
from moebench.results.record import DamagedFileError, NewerFormatError, Record

# In the order of writing: the description, which marks a whole model, comes last.
MODEL_FILES = ("weights.safetensors", "model.json")
PREDICTIONS = "predictions.csv"
SAVED = {"model": MODEL_FILES, "predictions": (PREDICTIONS,)}  # what a record may have beside it
Files = Mapping[str, bytes]  # by those names
_LACKING = {"model": "no whole model was", "predictions": "no predictions were"}


class Store:
    """Files are replaced whole and a run's numbers are fixed by its id, so writers need no lock."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.folder, self.warn = folder, warn
        self.passed_over: Counter[str] = Counter()  # records that `find` did not take, by reason
        numerics_digest()  # now, of the source that was loaded: it may be edited during the sweep

    def find(
        self, run_id: str, engine: str, sources: Mapping[str, str], saved: Mapping[str, str]
    ) -> Record | None:
        """The run's record, if today's code and `sources` made it.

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
        if record.run_id != run_id:
            return None
        if reason := self._objection(record, engine, sources, saved):
            self.passed_over[reason] += 1
            return None
        return record

    def _objection(
        self, record: Record, engine: str, sources: Mapping[str, str], saved: Mapping[str, str]
    ) -> str | None:
        if record.numerics != numerics_digest():
            return "moebench's numerical code has changed"
        stored = record.details.get("sources", {})
        if changed := [path for path in sources if stored.get(path) != sources[path]]:
            return f"the source or the library's version of {' and '.join(changed)} has changed"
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
        write_run(self.folder, record, files)


def write_run(folder: Path, record: Record, files: Files) -> None:
    """Into a store or an output folder. What they replace stays until all are whole."""
    paths = {_path(folder, record.run_id, name): content for name, content in files.items()}
    write_together({**paths, record_path(folder, record.run_id): record.as_json()})


def read_saved(folder: Path, run_id: str, kind: str) -> Files:
    paths = {name: _path(folder, run_id, name) for name in SAVED[kind]}
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def files_digest(files: Files) -> str:
    return hashlib.sha256(b"".join(files.values())).hexdigest()


def _path(folder: Path, run_id: str, name: str) -> Path:
    is_predictions = name == PREDICTIONS
    return predictions_path(folder, run_id) if is_predictions else model_path(folder, run_id) / name
