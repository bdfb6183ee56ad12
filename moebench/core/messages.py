"""Progress, warnings and errors, on standard error. Users' text is never read as markup."""

import functools
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console

from moebench.core.text import printable_in

LOGGER = logging.Logger("moebench")  # with no parent, which would show each message again
LOGGER.addHandler(logging.NullHandler())
PATIENCE = 1.8  # seconds of silence, after which the step in hand is named


class _Silence:
    since = time.monotonic()


@functools.cache
def console() -> Console:
    plain: dict[str, Any] = dict.fromkeys(("markup", "emoji", "highlight", "force_jupyter"), False)
    return Console(stderr=True, soft_wrap=True, **plain)


def show(message: str, style: str | None = None) -> None:
    """On the screen alone."""
    _Silence.since = time.monotonic()
    lines = (printable_in(console().encoding, line) for line in message.splitlines())
    console().print("\n".join(lines), style=style)


def tell(message: str) -> None:
    LOGGER.info(message)
    show(message)


def warn(message: str) -> None:
    LOGGER.warning(message)
    show(f"Warning: {message}", "yellow")


def warn_by_data_set(warnings: dict[str, list[str]]) -> None:
    for dataset, texts in warnings.items():
        for text in texts:
            warn(f"{dataset}: {text}")


def error(message: str) -> None:
    LOGGER.error(message)
    show(f"Error: {message}", "red")


def start_clock() -> None:
    """The user's wait begins, or begins anew after other output."""
    _Silence.since = time.monotonic()


@contextmanager
def doing(step: str) -> Iterator[None]:
    """Names the step if the user would otherwise wait in silence."""
    # Quick steps in a row add up, but one that is over at once is not worth a line.
    delay = max(PATIENCE / 5, _Silence.since + PATIENCE - time.monotonic())
    timer = threading.Timer(delay, show, (f"{step}…", "dim"))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
