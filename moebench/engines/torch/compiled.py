"""A recorded step as machine code: compiled once, and then cached.

The cache's folder `steps` may be deleted at any time. So may the files that Inductor leaves in
TORCHINDUCTOR_CACHE_DIR, or in the temporary folder, which can reach some hundred MB.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from llvmlite import binding

from moebench.core import messages
from moebench.core.digests import PACKAGE, digest, source_digest
from moebench.core.errors import UserError
from moebench.core.files import cache_root, write_atomically
from moebench.engines.torch.package import Package
from moebench.engines.torch.recording import Recording
from moebench.engines.torch.stand_ins import Steps, Unfit

_SECONDS_BETWEEN_LOOKS = 0.25
_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
_packages: dict[str, Package | str] = {}  # or why there is none


def has_compiler() -> bool:
    usual = "clang++" if sys.platform == "darwin" else "g++"
    return shutil.which(os.environ.get("CXX", usual)) is not None


def compiled_steps(recording: Recording, while_waiting: Callable[[], None]) -> Steps:
    """`while_waiting` is called as long as the compiler works, and may raise to stop it."""
    arguments = recording.arguments
    layouts = [(each.dtype, each.shape, each.stride()) for each in arguments]
    key = digest([repr(recording.program), repr(layouts), _machine()])
    with _locks[key]:
        if key not in _packages:
            try:
                _packages[key] = _cached_or_compiled(key, recording, while_waiting)
            except Unfit as reason:
                _packages[key] = str(reason)
    if isinstance(package := _packages[key], str):
        raise Unfit(package)
    return package.bound_to(arguments)


@functools.cache
def _machine() -> list[str]:
    compiler = source_digest([Path(__file__).with_name("compiler.py")])
    return [compiler, torch.__version__, sys.platform, binding.get_host_cpu_features().flatten()]


def _cached_or_compiled(
    key: str, recording: Recording, while_waiting: Callable[[], None]
) -> Package:
    path = cache_root() / "steps" / f"{key}.pt2"
    with suppress(Exception):  # absent, or damaged in any way
        return Package(path)
    with tempfile.TemporaryDirectory(prefix="moebench-") as folder:
        with messages.doing("Compiling a step of training, which is then cached"):
            made = _compile(recording, Path(folder), while_waiting)
        with suppress(UserError):  # the next command then compiles it again
            write_atomically(path, made.read_bytes())
        try:
            return Package(made)
        except OSError as error:
            raise Unfit(f"the compiled code cannot be loaded ({error})") from error


def _compile(recording: Recording, folder: Path, while_waiting: Callable[[], None]) -> Path:
    blanks = [torch.zeros_like(each) for each in recording.arguments]  # no row goes to disk
    torch.save((recording.program, blanks), folder / "program", pickle_protocol=5)
    command = [sys.executable, "-m", "moebench.engines.torch.compiler", str(folder)]
    with (folder / "log").open("wb") as log:
        child = subprocess.Popen(command, cwd=PACKAGE.parent, stdout=log, stderr=log)
        try:
            while child.poll() is None:
                while_waiting()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_SECONDS_BETWEEN_LOOKS)
        finally:
            child.kill()
    if child.returncode:
        lines = (folder / "log").read_text(errors="replace").splitlines()
        errors = [line for line in lines if "Error" in line.partition(":")[0].split(" ")[0]]
        raise Unfit(f"the compiler fails ({errors[-1] if errors else child.returncode})")
    return folder / "step.pt2"
