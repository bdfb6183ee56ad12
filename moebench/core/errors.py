"""The error that the command line shows without a traceback, and helpers for its text."""

import difflib
import itertools
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from moebench.core.digests import PACKAGE


class UserError(ValueError):
    """A mistake that the user can mend. Its message names the key or file, and what would do."""


class IncompleteError(UserError):
    """A choice, such as dataset=file, that cannot run without a further key."""


class ComponentError(UserError):
    """A gate, network, expert, estimator, loader or metric that is not of the form asked for."""


def described(error: BaseException) -> str:
    """An exception in a sentence or two, with the line of the user's code at which it arose."""
    if isinstance(error, UserError):
        return str(error)
    text = f"{type(error).__name__}: {str(error).strip().removesuffix('.')}."
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_file()]
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(PACKAGE)]
    # Their code may be installed too; failing that, it is what moebench called last.
    theirs = [f for f in theirs if not is_installed(Path(f.filename))] or [
        frame
        for caller, frame in itertools.pairwise(frames)
        if frame in theirs and (caller not in theirs or "torch" in Path(caller.filename).parts)
        if {"site-packages", "dist-packages"} & (parts := set(Path(frame.filename).parts))
        if "torch" not in parts
    ]
    if not theirs:
        return text
    last = theirs[-1]
    return f"{text} At {last.filename}, line {last.lineno}, in {last.name}: {last.line}"


def is_installed(file: Path) -> bool:
    """Whether the file belongs to Python or to an installed library."""
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_library or file.is_relative_to(sysconfig.get_path("stdlib"))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known names, with a leading space; empty if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
