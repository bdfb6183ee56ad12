"""The log file of an output folder: moebench's messages, and those of Python's logging."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import is_installed
from moebench.core.text import printable

_FORMAT = "[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"  # as Hydra's
_FIRST_LINE = re.compile(rb"\[[^]]*\]\[moebench\]\[INFO\] - ")


class Log(logging.Handler):
    """Holds its lines until it is told its file, which only a checked sweep has."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(_FORMAT))
        self.path: Path | None = None
        self.lines: list[str] = []

    def write_to(self, path: Path) -> None:
        self.path = path.resolve()
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.lines += map(printable, self.format(record).splitlines())
        self.flush()

    def flush(self) -> None:
        if self.path and self.lines:
            text, self.lines = "".join(f"{line}\n" for line in self.lines), []
            try:
                with self.path.open("a", encoding="utf-8") as file:
                    file.write(text)
            except OSError:  # a full disk is reported where it costs a result
                self.path = None


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.show(f"{record.name}: {self.format(record)}")


@contextmanager
def logged(first_line: str, verbose: bool | list[str]) -> Iterator[Log]:
    """`verbose` asks for the debugging messages of all loggers, or of some."""
    log, root = Log(), logging.getLogger()
    levels = {"fontTools": logging.WARNING}  # it has hundreds of lines to say on each figure
    handlers: list[logging.Handler] = [log]
    if not root.handlers:  # otherwise the program that calls us has chosen what is shown
        handlers.append(_Echo())
        levels[""] = logging.INFO
    if verbose:
        levels |= dict.fromkeys([""] if verbose is True else verbose, logging.DEBUG)
    else:  # of libraries, only the warnings
        for handler in handlers:
            handler.addFilter(_is_worth_keeping)
    with ExitStack() as stack:
        for name, level in levels.items():
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        for logger, handler in [(messages.LOGGER, log), *((root, each) for each in handlers)]:
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        messages.LOGGER.info(first_line)
        yield log


def _is_worth_keeping(record: logging.LogRecord) -> bool:
    is_library = record.name != messages.LOGGER.name and is_installed(Path(record.pathname))
    return record.levelno >= logging.WARNING or not is_library


def is_our_log(path: Path) -> bool:
    """A log only grows, so it is known by its first line and not by a digest."""
    with path.open("rb") as file:
        return not (start := file.read(80)) or bool(_FIRST_LINE.match(start))
