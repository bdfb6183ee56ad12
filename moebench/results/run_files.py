"""What may be saved beside a run's record, in the store or in an output folder."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

# In the order of writing: the description, which marks a whole model, comes last.
MODEL_FILES = ("weights.safetensors", "model.json")
PREDICTIONS = "predictions.csv"
SAVED = {"model": MODEL_FILES, "predictions": (PREDICTIONS,)}
Files = Mapping[str, bytes]  # by those names


def saved_name(run_id: str, file: str) -> str:
    return f"predictions/{run_id}.csv" if file == PREDICTIONS else f"models/{run_id}/{file}"


def saved_names(run_id: str, kinds: Iterable[str]) -> list[str]:
    return [saved_name(run_id, file) for kind in kinds for file in SAVED[kind]]


def run_of(name: str) -> str | None:
    """The run whose saved file has this name."""
    folder, _, rest = name.partition("/")
    is_saved = rest and folder in ("models", "predictions")
    return rest.partition("/")[0].removesuffix(".csv") if is_saved else None


def read_saved(folder: Path, run_id: str, kind: str) -> Files:
    paths = {file: folder / saved_name(run_id, file) for file in SAVED[kind]}
    return {file: path.read_bytes() for file, path in paths.items() if path.is_file()}


def files_digest(files: Files) -> str:
    return hashlib.sha256(b"".join(files.values())).hexdigest()


def recorded_digest(folder: Path, run_id: str, kind: str) -> str | None:
    """What the run's record says of these files, even if it was altered elsewhere."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / "records" / f"{run_id}.json").read_bytes())
        return record["details"][kind]["files"]
    return None
