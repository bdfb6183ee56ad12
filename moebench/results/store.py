"""One record for each finished run, shared by all sweeps, and the saved models beside them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from moebench.core.files import write_together
from moebench.results.folder import model_path, record_path
from moebench.results.provenance import numerics_digest
from moebench.results.record import DamagedFileError, NewerFormatError, Record

# In the order of writing: the description, which marks a whole model, comes last.
MODEL_FILES = ("weights.safetensors", "model.json")
ModelFiles = Mapping[str, bytes]  # empty for no model


class Store:
    """Files are replaced whole and a run's numbers are fixed by its id, so writers need no lock."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.folder, self.warn = folder, warn
        self.passed_over: Counter[str] = Counter()  # records that `find` did not take, by reason
        numerics_digest()  # now, of the source that was loaded: it may be edited during the sweep

    def find(
        self, run_id: str, engine: str, sources: Mapping[str, str], model_names: str | None
    ) -> Record | None:
        """The run's record, if today's code and `sources` made it.

        `engine` must have trained it, unless that is "auto". With `model_names`, its saved
        model must be whole, and have these columns and classes.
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
        if reason := self._objection(record, engine, sources, model_names):
            self.passed_over[reason] += 1
            return None
        return record

    def _objection(
        self, record: Record, engine: str, sources: Mapping[str, str], model_names: str | None
    ) -> str | None:
        if record.numerics != numerics_digest():
            return "moebench's numerical code has changed"
        stored = record.details.get("sources", {})
        if changed := [path for path in sources if stored.get(path) != sources[path]]:
            return f"the source or the library's version of {' and '.join(changed)} has changed"
        if engine not in ("auto", record.engine):
            return f"the engine was {record.engine}, not {engine}"
        if model_names is not None:
            files = model_digest(read_model(self.folder, record.run_id))
            if record.details.get("model") != {"names": model_names, "files": files}:
                return "no whole model was saved for this data"
        return None

    def keep(self, record: Record, model: ModelFiles) -> None:
        try:
            Record.read(record_path(self.folder, record.run_id))
        except NewerFormatError:
            return
        except (OSError, DamagedFileError):
            pass
        write_run(self.folder, record, model)


def write_run(folder: Path, record: Record, model: ModelFiles) -> None:
    """Into a store or an output folder. What they replace stays until both are whole."""
    files = {model_path(folder, record.run_id) / name: model[name] for name in model}
    write_together({**files, record_path(folder, record.run_id): record.as_json()})


def read_model(folder: Path, run_id: str) -> ModelFiles:
    paths = [model_path(folder, run_id) / name for name in MODEL_FILES]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def model_digest(model: ModelFiles) -> str:
    return hashlib.sha256(b"".join(model.values())).hexdigest()
