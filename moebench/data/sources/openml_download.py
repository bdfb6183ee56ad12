"""The file of an OpenML data set or task, and the metadata needed to read it.

The `openml` package gets them in a child process with a deadline: its import is slow and makes
folders, and its settings are global.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.sources.cache import Arrays
from moebench.settings.data import DataUnavailableError

_SERVER = "https://www.openml.org"
_API = "/api/v1/xml"
_TIMEOUT = "MOEBENCH_OPENML_TIMEOUT"
_SILENT_SECONDS = 20.0
_DEADLINE_SECONDS = 3600.0  # for a reply that trickles on; it grows with a longer timeout
_ATTEMPTS = 4
_DOWN_AFTER = 2  # failed downloads in a row; a single one may be the fault of its file
# So that a sweep does not wait anew for each data set: the causes since the last success, by kind.
_failures: dict[str, list[str]] = {}
_reached: set[str] = set()  # the kinds of which a download has come


@dataclass
class Download:
    format: str  # arff or parquet
    content: bytes
    metadata: dict[str, Any]

    def to_arrays(self) -> Arrays:
        content = np.frombuffer(self.content, dtype=np.uint8)
        return {self.format: content, "facts": np.array(json.dumps(self.metadata))}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        format = "arff" if "arff" in arrays else "parquet"
        return cls(format, arrays[format].tobytes(), json.loads(arrays["facts"].item()))


def download_data(number: int) -> Download:
    data = _download("data set", number)
    if data.format == "parquet" and (fault := _parquet_fault(data)):
        raise _unavailable("data set", number, data.metadata["failure"] + fault)
    return data


def download_task(number: int, is_whole: Callable[[Download], bool]) -> Download:
    """The splits. They come without a checksum, so `is_whole` has to judge them."""
    for _ in range(_ATTEMPTS):
        if is_whole(splits := _download("task", number)):
            return splits
    raise _unavailable("task", number, "its splits are cut short or damaged")


def _download(kind: str, number: int) -> Download:
    failures = _failures.setdefault(kind, [])
    is_down = len(failures) >= _DOWN_AFTER
    if is_down and "no answer" in failures[-1]:  # each further attempt would cost a timeout
        raise _unavailable(kind, number, failures[-1])
    request = {"kind": kind, "id": number, "api": _server() + _API, "timeout": _timeout()}
    request |= {"attempts": 1 if is_down else _ATTEMPTS, "online": bool(_reached)}
    try:
        reply = _run_child(request)
    except OSError as error:
        reply = {"error": str(error)}
    if reply.get("refused"):
        failures.clear()
        key = "task" if kind == "task" else "id"
        raise UserError(f"dataset.{key}={number} cannot be used: {reply['error']}.")
    if "error" in reply:
        failures.append(reply["error"])
        raise _unavailable(kind, number, reply["error"])
    _reached.add(kind)
    _failures[kind] = [] if reply["format"] == "arff" else [*failures, "ARFF is down"]
    return Download(**reply)


def _run_child(request: dict[str, Any]) -> dict[str, Any]:
    deadline = _DEADLINE_SECONDS * max(1, request["timeout"] / _SILENT_SECONDS)
    with tempfile.TemporaryDirectory(prefix="moebench-openml-") as folder:
        script = str(Path(__file__).with_name("openml_child.py"))
        # -P, or the openml.py beside the script would hide the package.
        command = [sys.executable, "-P", script, folder, json.dumps(request)]
        try:
            child = subprocess.run(command, capture_output=True, timeout=deadline)
        except subprocess.TimeoutExpired:
            return {"error": f"no answer in full within {deadline:g} s (raise {_TIMEOUT})"}
        if child.returncode:
            last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return {"error": f"the download ended with status {child.returncode} ({last})"}
        reply = json.loads(Path(folder, "reply.json").read_text())
        if "error" not in reply:
            reply["content"] = Path(folder, "content").read_bytes()
        return reply


def _parquet_fault(data: Download) -> str | None:
    from pyarrow import parquet

    # OpenML gives no checksum for it, but a cut file lacks its footer.
    try:
        file = parquet.ParquetFile(pa.BufferReader(data.content), page_checksum_verification=True)
        file.scan_contents()
    except (pa.ArrowException, OSError):
        return "the download was cut short or damaged"
    known = {cells.tidy(name) for name in (*file.schema_arrow.names, *data.metadata["unused"])}
    absent = [name for name in data.metadata["columns"] if cells.tidy(name) not in known]
    return f"the file lacks {cells.listing(absent)}" if absent else None


def _unavailable(kind: str, number: int, cause: str) -> DataUnavailableError:
    return DataUnavailableError(f"Cannot get OpenML {kind} {number} from {_server()}: {cause}.")


def _server() -> str:
    return (os.environ.get("MOEBENCH_OPENML_SERVER") or _SERVER).rstrip("/").removesuffix(_API)


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT) or str(_SILENT_SECONDS)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise UserError(f"{_TIMEOUT} must be a number of seconds above 0; got {text!r}.")
