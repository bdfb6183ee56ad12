"""How the command's process meets closed pipes and signals, and how its workers end with it."""

import io
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a sweep just as Ctrl-C does."""


def interrupt_on_sigterm() -> None:
    def interrupt(number: int, frame: Any) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, interrupt)


class _Pipe(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def survive_closed_pipes() -> None:
    """A reader that has seen enough, such as `head`, must not cost the results or their status."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            options = {"encoding": stream.encoding, "errors": stream.errors, "line_buffering": True}
            setattr(sys, name, io.TextIOWrapper(pipe, **options))


def children() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def kill_children(sparing: set[psutil.Process]) -> None:
    """Asking would not do: submitit's jobs ignore SIGTERM."""
    for child in children() - sparing:
        with suppress(psutil.Error):
            # A resource tracker ends by itself, once it has freed what the others leave.
            if "resource_tracker" not in " ".join(child.cmdline()):
                child.kill()


def end_with(parent: int) -> None:
    """Ends this process once `parent` is gone, which after SIGKILL could not see to that."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    if parent != os.getpid():
        threading.Thread(target=watch, daemon=True).start()
