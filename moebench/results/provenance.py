"""What made a number: the source, the versions and the machine."""

import datetime
import functools
import hashlib
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from moebench.core.digests import PACKAGE, python_files, source_digest
from moebench.core.errors import UserError
from moebench.core.files import write_atomically
from moebench.core.process import usable_cores

_NUMERICAL = (
    "aggregation",
    "bounds",
    "core/streams.py",
    "core/strictness.py",
    "data/*.py",  # readers and sources decide only the rows, which are part of a run's id
    "engines",
    "estimators",
    "evaluation",
    "learners",
    "model",
    *(f"settings/{name}.py" for name in ("by_task", "data", "learner", "model", "parts", "train")),
    "sweep/predictions.py",
    "sweep/regression.py",
    "sweep/run.py",
    "tasks",
)
_PACKAGES = ("torch", "numba", "numpy", "scipy", "pandas", "scikit-learn", "hydra-core")


@functools.cache
def numerics_digest() -> str:
    """Changes with any edit to the code of the modules that decide a run's numbers."""
    files = python_files(path for name in _NUMERICAL for path in sorted(PACKAGE.glob(name)))
    # Parsing them is slow, so the last answer is kept with the bytecode, beside what it was of.
    kept, contents = PACKAGE / "__pycache__/numerics", [PACKAGE / "core/digests.py", *files]
    of_bytes = hashlib.sha256(b"\0".join(file.read_bytes() for file in contents)).hexdigest()
    with suppress(OSError, ValueError):
        if len(known := kept.read_text().split()) == 2 and known[0] == of_bytes:
            return known[1]
    found = source_digest(files)
    with suppress(UserError):  # the package may be read-only
        write_atomically(kept, f"{of_bytes} {found}")
    return found


def provenance(gpu: str | None) -> dict[str, Any]:
    finished = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {**_environment(), "gpu": gpu, "finished": finished}


def cpu_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


@functools.cache
def _environment() -> dict[str, Any]:
    return {
        "moebench": metadata.version("moebench"),
        "commit": _commit(),
        "python": platform.python_version(),
        "packages": {name: metadata.version(name) for name in _PACKAGES},
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "cores": usable_cores(),
    }


def _commit() -> str | None:
    """The checkout's commit, marked where it has edits; None for an installed copy."""
    if not (PACKAGE.parent / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None
