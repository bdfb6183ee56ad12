"""Splits the command line into keys and their values.

Paths, labels and column names never pass through Hydra's grammar, which would refuse `>50K` and
turn `1e3` into a number. All other values do.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException

from moebench.core.components import COMPONENT_KEYS
from moebench.core.errors import UserError, did_you_mean
from moebench.core.limits import Limits
from moebench.data.settings import LIST_KEYS, TEXT_KEYS

FOLDER_KEYS = ("out", "store", "data_dir")
_DEFAULT_LIMITS = Limits()
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|\[[^\]]*\])\s*(?:,|$)|([^,]*)(?:,|$)""")


@dataclass
class Arguments:
    overrides: dict[str, str] = field(default_factory=dict)  # key, with any + or ~, to its text
    multirun: bool = False
    show_config: bool = False
    config_dir: Path | None = None

    @classmethod
    def parse(cls, argv: list[str], commands: tuple[str, ...] = ()) -> "Arguments":
        """`commands` are offered for a stray word."""
        arguments, words = cls(), list(argv)
        while words:
            word = words.pop(0)
            key, equals, value = word.partition("=")
            if word in ("-m", "--multirun"):
                arguments.multirun = True
            elif key in ("-c", "--cfg"):
                arguments.show_config = True
                words = words[1:] if words[:1] == ["job"] else words
            elif key in ("-cd", "--config-dir") and (value or words):
                arguments.config_dir = Path(value or words.pop(0)).expanduser().resolve()
            elif word.startswith("-"):
                hint = f" Settings are written {word.lstrip('-')}." if equals else ""
                raise UserError(f"Unknown option {key}.{hint} See moebench --help.")
            elif not equals:
                hint = did_you_mean(word, commands) or " See moebench --help."
                raise UserError(f"{word!r} is neither key=value nor a command.{hint}")
            else:
                arguments.overrides[key] = value
        return arguments


def is_text(key: str) -> bool:
    section, _, name = key.lstrip("+").partition(".")
    return section in FOLDER_KEYS or (section == "dataset" and name in TEXT_KEYS)


def is_component(key: str) -> bool:
    """Whether `key` names a component, or one of its arguments."""
    return ".".join(key.lstrip("+").split(".")[:2]) in COMPONENT_KEYS


def parsed_value(key: str, text: str) -> Any:
    """One value in Hydra's grammar, as a number, a text, a list or a mapping."""
    with _worded_errors(key, text):
        return _parsed(key, text).value()


def swept_values(
    key: str, text: str, multirun: bool, limits: Limits = _DEFAULT_LIMITS
) -> list[Any]:
    """The values that `key` takes: plain ones for a text key, else in Hydra's grammar."""
    if is_text(key):
        key = key.lstrip("+")
        whole = not multirun or key in FOLDER_KEYS or text == "," or _exists(text)
        return [_text_value(key, item) for item in ([text] if whole else _split(text))]
    with _worded_errors(key, text):
        override = _parsed(key, text)
        if not override.is_sweep_override():
            return [text]
        if not multirun:
            raise UserError(f"{key}={text} gives several values. Add -m to sweep over them.")
        if isinstance(steps := override.value(), RangeSweep):
            count = (
                ((steps.stop or 0) - (steps.start or 0)) / steps.step if steps.step else math.inf
            )
            limits.check("cells", count, f"{key}={text} gives {count:,.0f} values")
        values = list(override.sweep_string_iterator())
    if not values:
        raise UserError(f"{key}={text} gives no values.")
    return values


def first_value(key: str, text: str) -> Any:
    """One of the values that `key` takes, found without listing those of a range."""
    with _worded_errors(key, text):
        if not is_text(key) and isinstance(steps := _parsed(key, text).value(), RangeSweep):
            return steps.start
    return swept_values(key, text, True)[0]


def _parsed(key: str, text: str) -> Override:
    return OverridesParser.create().parse_override(f"{key}={text}")


@contextmanager
def _worded_errors(key: str, text: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OverflowError) as error:
        raise UserError(f"Cannot read {key}={text}: {str(error).splitlines()[0]}.") from error


def _exists(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def _split(text: str) -> list[str]:
    """At commas that are outside quotes and brackets."""
    return [closed or bare for closed, bare in _ITEM.findall(text) if closed or bare] or [text]


def _text_value(key: str, text: str) -> Any:
    if text == "null":
        return None
    if key.removeprefix("dataset.") in LIST_KEYS and text[:1] + text[-1:] == "[]":
        return [_unquoted(item.strip()) for item in _split(text[1:-1]) if item.strip()]
    return _unquoted(text)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
