"""The error that the command line shows without a traceback, and helpers to word it."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can mend. Its message names the key or file, and what would do."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known names, with a leading space; empty if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
