"""From `key=text` to the values that the key takes.

Hydra's grammar would refuse `>50K` and turn `1e3` into a number. So paths, labels and column names
are read here, and reach Hydra in quotes. Hydra reads all other values.
"""

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser import types
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from moebench.core.components import COMPONENT_KEYS
from moebench.core.errors import UserError
from moebench.core.text import literal
from moebench.settings.data import LIST_KEYS, TEXT_KEYS
from moebench.settings.limits import Limits

OUT_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
_FOLDER_KEYS = (*OUT_KEYS, "store", "data_dir")
_PATH_KEYS = (*_FOLDER_KEYS, "dataset.path", "dataset.test_path")
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|\[[^\]]*\])\s*(?:,|$)|([^,]*)(?:,|$)""")
# Outside quotes, Hydra would take it for a function of its own.
_BY_TASK = re.compile(r"""("[^"]*"|'[^']*')|\bby_task\([^()]*\)""")
_BARE_WORD = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_][\w./-]*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Override:
    """One value for a key. In a text, `${…}` is an interpolation unless it is escaped."""

    prefix: str  # none, +, ++ or ~
    key: str
    value: Any
    is_from_glob: bool = False

    def __str__(self) -> str:
        """In Hydra's grammar."""
        is_bare = self.prefix == "~" and self.value is None
        return f"{self.prefix}{self.key}" + ("" if is_bare else f"={in_grammar(self.value)}")


@dataclass(frozen=True)
class Axis:
    """An override as it was typed, which may sweep over several values."""

    prefix: str
    key: str
    text: str | None

    @classmethod
    def parse(cls, argument: str) -> "Axis":
        name, equals, text = argument.partition("=")
        key = name.lstrip("+~")
        return cls(name.removesuffix(key), key, text if equals else None)

    def __str__(self) -> str:
        return f"{self.prefix}{self.key}" + ("" if self.text is None else f"={self.text}")

    def overrides(self, multirun: bool, limits: Limits) -> list[Override]:
        if self.text is None or is_text(self.key):
            return [Override(self.prefix, self.key, value) for value in self._texts(multirun)]
        with self._as_user_errors():
            parsed = self._parsed()
            if not parsed.is_sweep_override():
                return [Override(self.prefix, self.key, parsed.value())]
            if not multirun:
                raise UserError(f"{self} gives several values. Add -m to sweep over them.")
            if is_hydras(self.key):
                raise UserError(f"{self.key} holds for a whole sweep; give it one value.")
            if not parsed.is_discrete_sweep():
                raise UserError(f"{self} needs a search, as with hydra/sweeper=optuna.")
            values = self._swept(parsed, limits)
        if not values:
            raise UserError(f"{self} gives no values.")
        is_glob = parsed.value_type == types.ValueType.GLOB_CHOICE_SWEEP
        return [Override(self.prefix, self.key, value, is_glob) for value in values]

    def corners(self) -> list[Override]:
        """Its values; but of an interval the two ends, and of a range its start, twice."""
        if self.text is not None and not is_text(self.key):
            with self._as_user_errors():
                sweep = self._parsed().value()
            if isinstance(sweep, types.IntervalSweep):
                return [Override(self.prefix, self.key, end) for end in (sweep.start, sweep.end)]
            if isinstance(sweep, types.RangeSweep):
                return [Override(self.prefix, self.key, _kind_of(sweep)(sweep.start))] * 2
        return self.overrides(True, Limits())

    def _parsed(self) -> types.Override:
        loader = GlobalHydra.instance().config_loader()
        text = _BY_TASK.sub(lambda found: found[1] or in_grammar(found[0]), str(self))
        return OverridesParser.create(loader).parse_overrides([text])[0]

    def _swept(self, parsed: types.Override, limits: Limits) -> list[Any]:
        """The plan orders the runs itself, so `shuffle` and `sort` do not decide their order."""
        if not isinstance(steps := parsed.value(), types.RangeSweep):
            return [_plain(value) for value in parsed.sweep_iterator()]
        start, stop, step = (
            Decimal(f"{end:.13g}") for end in (steps.start, steps.stop, steps.step)
        )
        count = float((stop - start) / step) if step and start.is_finite() else math.inf
        limits.check("cells", count, f"{self} gives {count:,.0f} values")
        # In decimals, since Hydra's sums of floats give 0.30000000000000004, and may pass the end.
        kind = _kind_of(steps)
        return [kind(start + number * step) for number in range(math.ceil(max(0, count)))]

    def _texts(self, multirun: bool) -> list[Any]:
        text = self.text
        if text is None:
            return [None]
        is_whole = not multirun or self.key in _FOLDER_KEYS or text == "," or _exists(text)
        items = [text] if is_whole else _split(text)
        return [value for item in items for value in self._matches(item, multirun)]

    def _matches(self, text: str, multirun: bool) -> list[Any]:
        """The files that a pattern stands for, and otherwise the one value."""
        pattern = _unquoted(text)
        is_pattern = self.key == "dataset.path" and re.search(r"[*?]", pattern)
        if not is_pattern or _exists(pattern) or "${" in pattern:
            return [self._text_value(text)]
        paths = sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
        # Excel keeps a lock named ~$BOOK beside a book that is open.
        files = [path for path in paths if Path(path).is_file() and "~$" not in Path(path).name[:2]]
        if not files:
            raise UserError(f"No file matches {self.key}={pattern}.")
        if len(files) > 1 and not multirun:
            raise UserError(f"{self} matches {len(files)} files. Add -m to sweep over them.")
        return literal(files)

    def _text_value(self, text: str) -> Any:
        if text == "null":
            return None
        if self.key.removeprefix("dataset.") in LIST_KEYS and text[:1] + text[-1:] == "[]":
            return literal([_unquoted(item.strip()) for item in _split(text[1:-1]) if item.strip()])
        text = _unquoted(text)
        return text if self.key in _PATH_KEYS and not _exists(text) else literal(text)

    @contextmanager
    def _as_user_errors(self) -> Iterator[None]:
        try:
            yield
        except (HydraException, ArithmeticError) as error:
            raise UserError(f"Cannot read {self}: {str(error).splitlines()[0]}.") from error


def axes_of(argv: Iterable[str]) -> dict[str, Axis]:
    """By key. Of two for one key, the later counts."""
    return {axis.key: axis for axis in map(Axis.parse, argv)}


def is_text(key: str) -> bool:
    section, _, name = key.partition(".")
    return key in _FOLDER_KEYS or (section == "dataset" and name in TEXT_KEYS)


def is_hydras(key: str) -> bool:
    return key.startswith(("hydra.", "hydra/"))


def is_component(key: str) -> bool:
    """Whether `key` names a component, or one of its arguments."""
    return ".".join(key.split(".")[:2]) in COMPONENT_KEYS


def in_grammar(value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, str) and not _BARE_WORD.fullmatch(value):
        return types.QuotedString(value, types.Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(in_grammar, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{in_grammar(item)}" for key, item in value.items()) + "}"
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


def _kind_of(steps: types.RangeSweep) -> Any:
    return int if all(type(end) is int for end in (steps.start, steps.stop, steps.step)) else float


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, types.QuotedString) else value


def _exists(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def _split(text: str) -> list[str]:
    """At commas that are outside quotes and brackets."""
    return [closed or bare for closed, bare in _ITEM.findall(text) if closed or bare] or [text]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
