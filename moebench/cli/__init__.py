"""The `moebench` command: runs a sub-command, and turns users' mistakes into short messages."""

import gc
import importlib
import os
import sys
import warnings
from importlib import metadata

import moebench
from moebench.cli.commands import chosen_command
from moebench.core import messages, process
from moebench.core.errors import UserError

_BAD_INPUT, _INTERRUPTED, _TERMINATED = 2, 130, 143


def main() -> None:
    argv = sys.argv[1:]
    if argv[:1] != ["aggregate"]:
        os.environ.update(process.ONE_THREAD)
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
    command, argv = chosen_command(argv)
    if command == "version":
        print(f"moebench {moebench.__version__}")
        messages.tell(f"Hydra {metadata.version('hydra-core')}")
        return 0
    messages.start_clock()
    try:
        with messages.doing("Starting"):
            module = importlib.import_module(f"moebench.cli.{command}")
        return int(module.main(argv))
    except UserError as error:
        messages.error(str(error))
    except OSError as error:
        messages.error(f"{error.filename or 'A file'}: {error.strerror or error}.")
    except MemoryError:
        messages.error("There is not enough memory for this data and model.")
    return _BAD_INPUT
