"""The `moebench` command: picks a sub-command, and turns users' mistakes into short messages."""

import gc
import importlib
import os
import sys
import warnings

import moebench
from moebench.core import messages, process
from moebench.core.errors import UserError

COMMANDS = ("report", "aggregate", "fetch")  # each a module here, with a `main(argv)`
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_BAD_INPUT, _INTERRUPTED, _TERMINATED = 2, 130, 143


def main() -> None:
    argv = sys.argv[1:]
    if argv[:1] != ["aggregate"]:
        # Runs fill the cores, so libraries get one thread each. Launchers' jobs inherit this.
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    # Loading torch and numba makes a million objects that live on; collecting them is wasted time.
    gc.set_threshold(200_000)
    # Some versions of torch say this even to a caller who has opted out.
    warnings.filterwarnings("ignore", "Sparse invariant checks")
    process.survive_closed_pipes()
    process.interrupt_on_sigterm()
    try:
        status = run(argv)
    except KeyboardInterrupt as stop:
        messages.tell("Interrupted.")
        sys.stdout.flush()
        # At once, since workers may be deep in a kernel.
        os._exit(_TERMINATED if isinstance(stop, process.Terminated) else _INTERRUPTED)
    gc.freeze()
    sys.exit(status)


def run(argv: list[str]) -> int:
    """Returns the exit status: 0, 1 where some runs failed, or 2 for bad input."""
    if argv[:1] and argv[0] in COMMANDS:
        command, argv = argv[0], argv[1:]
    elif "--version" in argv:
        print(f"moebench {moebench.__version__}")
        return 0
    else:
        command = "usage" if {"-h", "--help"} & set(argv) or argv == ["help"] else "sweep"
    try:
        return int(importlib.import_module(f"moebench.cli.{command}").main(argv))
    except UserError as error:
        messages.error(str(error))
    except OSError as error:
        messages.error(f"{error.filename or 'A file'}: {error.strerror or error}.")
    except MemoryError:
        messages.error("There is not enough memory for this data and model.")
    return _BAD_INPUT
