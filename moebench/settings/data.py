"""The `dataset.*` keys: their defaults, their checks, and the sources that each applies to."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any

from moebench.core import checks
from moebench.core.components import Component
from moebench.core.errors import IncompleteError, UserError, did_you_mean
from moebench.core.images import Image, image_shape


class DataUnavailableError(UserError):
    """Data that cannot be had, from this machine, OpenML or its loader. The settings are sound."""


REPEATS = ("unknown", "coincide", "copies", "ignore")
PROBLEMS = ("auto", "classification", "regression")
SCALES = ("auto", "standard", "maxabs", "global", "none")
FORMATS = ("auto", "csv", "excel", "parquet", "arff", "libsvm")
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".zst")

LIST_KEYS = ("positive", "negative", "classes", "drop", "categorical", "numeric", "missing")
_SINGLE_TEXT_KEYS = (
    *("name", "path", "test_path", "target", "group"),
    *("delimiter", "decimal", "encoding", "sheet"),
)
TEXT_KEYS = frozenset(_SINGLE_TEXT_KEYS + LIST_KEYS)

_DESCRIPTIVE_KEYS = ("source", "name", "paper_epochs")
_EVERY_SOURCE = (*_DESCRIPTIVE_KEYS, "scale", "repeats")
CLASS_KEYS = ("positive", "negative", "classes")
_TABLE = (*_EVERY_SOURCE, *CLASS_KEYS, "drop", "categorical")
_LIMITS = ("max_cells", "max_categories")
_USERS_TABLE = (
    *(*_TABLE, *_LIMITS, "target", "problem", "range", "group"),
    *("numeric", "missing", "match_case", "image"),
)
READER_KEYS = ("encoding", "delimiter", "decimal", "header", "skip_rows", "sheet")
_KEYS_OF_SOURCE = {
    "heart": _TABLE,
    "heart_label_leak": _TABLE,
    "breast_cancer": _TABLE,
    "diabetes_progression": (*_EVERY_SOURCE, "problem", "range", "drop", "categorical"),
    "moons": _TABLE,
    "ads": (*_EVERY_SOURCE, *CLASS_KEYS),
    "mnist": (*_EVERY_SOURCE, "digits"),
    "fashion_mnist": (*_EVERY_SOURCE, *CLASS_KEYS),
    "file": (*_USERS_TABLE, "path", "test_path", "max_bytes", "format", *READER_KEYS),
    "openml": (*_USERS_TABLE, "id", "task", "deactivated"),
    "python": (*(key for key in _USERS_TABLE if key != "target"), "loader"),
}
SOURCES = tuple(_KEYS_OF_SOURCE)


@dataclass(frozen=True)
class DataSettings:
    """Which data, and how to read it. None, where it is the default, means: work it out."""

    source: str = "file"
    name: str | None = None
    paper_epochs: int = 1000

    path: str | None = None
    test_path: str | None = None
    id: int | None = None
    task: int | None = None
    deactivated: bool = False  # whether one that OpenML has withdrawn is accepted
    digits: tuple[int, ...] = ()
    loader: Component | None = None

    target: str | None = None
    problem: str = "auto"
    range: tuple[float, float] | None = None
    group: str | None = None
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    image: Image = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    scale: str = "auto"
    repeats: str = "unknown"

    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    match_case: bool = False

    max_cells: int = 200_000_000
    max_categories: int = 10_000
    max_bytes: int = 4_000_000_000

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "DataSettings":
        """Check plain values, make them canonical, and forget those that the source ignores."""
        source = checks.one_of(SOURCES)("dataset.source", values.get("source", cls.source))
        settings = cls(**check_values(values, keep=_KEYS_OF_SOURCE[source]))
        if source == "file" and settings.path is None:
            raise IncompleteError("dataset=file needs a file: add dataset.path=FILE.")
        if settings.classes and settings.positive + settings.negative:
            raise UserError(
                "dataset.classes makes a class of each label, and dataset.positive and "
                "dataset.negative join labels into two. Use one or the other."
            )
        if source == "python" and settings.loader is None:
            raise IncompleteError(
                "dataset=python needs a function: add dataset.loader=MODULE.FUNCTION."
            )
        if source == "mnist" and not settings.digits:
            raise UserError("dataset=mnist needs two digits or more, such as dataset.digits=[4,9].")
        if source == "openml" and (settings.id is None) == (settings.task is None):
            raise IncompleteError(
                "dataset=openml needs either a data set, such as dataset.id=31, or a task, "
                "such as dataset.task=31, and not both."
            )
        return settings

    @property
    def label(self) -> str:
        """The data set's name in tables."""
        if self.name is not None:
            return self.name
        if self.source == "mnist":
            return "mnist_" + ("10" if self.has_test_set else "v".join(map(str, self.digits)))
        if self.source == "openml":
            return f"openml_{self.id}" if self.task is None else f"openml_task_{self.task}"
        if self.loader is not None:
            return self.loader.name.rpartition(".")[2]
        if self.path is not None:
            path = PurePath(self.path)
            return (PurePath(path.stem) if path.suffix in COMPRESSION_SUFFIXES else path).stem
        return self.source

    @property
    def listed_classes(self) -> tuple[str, ...]:
        return () if self.classes == ("all",) else self.classes

    @property
    def may_hold_images(self) -> bool:
        return bool(self.image) or self.source in ("mnist", "fashion_mnist", "python")

    @property
    def has_test_set(self) -> bool:
        """Whether all runs share the test rows of a second file, the user's or the publisher's."""
        return bool(self.test_path) or self.source == "fashion_mnist" or len(self.digits) == 10

    @property
    def has_fixed_split(self) -> bool:
        """Whether the data brings its own test rows or folds."""
        return self.has_test_set or self.task is not None

    def applies(self, key: str) -> bool:
        return key.removeprefix("dataset.") in _KEYS_OF_SOURCE[self.source]

    def as_columns(self) -> dict[str, str | int | bool | None]:
        """The applicable keys as columns of runs.csv; lists are written as on the command line.

        `problem` is left out: what counts is the one that the data turns out to have.
        """
        columns = {
            f"dataset.{field.name}": _scalar(getattr(self, field.name))
            for field in fields(self)
            if self.applies(field.name) and field.name not in (*_DESCRIPTIVE_KEYS, "problem")
        }
        return columns | (self.loader.columns() if self.loader else {})


def check_values(
    values: Mapping[str, Any], keep: tuple[str, ...] = (), prefix: str = "dataset."
) -> dict[str, Any]:
    """The canonical form of the values that are set; with `keep`, of those that it names."""
    for key in values:
        if key not in _CHECKS:
            raise UserError(f"There is no key {prefix}{key}.{did_you_mean(key, _CHECKS)}")
    return {
        key: _CHECKS[key](key_name(prefix, key), value)
        for key, value in values.items()
        if key in (keep or _CHECKS) and value is not None
    }


def key_name(prefix: str, key: str) -> str:
    """`skip_rows` as the user types it: dataset.skip_rows, or --skip-rows."""
    return prefix + (key.replace("_", "-") if prefix == "--" else key)


def _scalar(value: Any) -> str | int | bool | None:
    if not isinstance(value, tuple):
        return value
    if len(value) <= 1:
        return value[0] if value else None
    return "[" + ",".join(repr(item) if "," in str(item) else str(item) for item in value) + "]"


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str | int | float | PurePath) or value == "":
        raise UserError(f"{key} must be one name or value; got {value!r}.")
    return str(value)


def _ordered_texts(key: str, value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_text(key, item) for item in items)


def _texts(key: str, value: Any) -> tuple[str, ...]:
    return tuple(sorted(set(_ordered_texts(key, value))))


def _digits(key: str, value: Any) -> tuple[int, ...]:
    digits = tuple(value) if isinstance(value, list | tuple) else (value,)
    are_digits = all(type(digit) is int and 0 <= digit <= 9 for digit in digits)
    if digits and not (are_digits and len(digits) == len(set(digits)) >= 2):
        raise UserError(
            f"{key} must be two or more different digits, such as [4,9]; got {value!r}."
        )
    return digits


def check_range(key: str, value: Any) -> tuple[float, float]:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise UserError(f"{key} must be [low,high], such as [0,100]; got {value!r}.")
    finite = checks.number(lambda end: abs(end) <= 1e100, "that is finite, and within ±1e100")
    low, high = (finite(f"Each end of {key}", end) for end in value)
    if not low < high:
        raise UserError(f"{key}=[{low:g},{high:g}] is empty: its low end must be below its high.")
    return low, high


def _delimiter(key: str, value: Any) -> str:
    spelled = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
    delimiter = spelled.get(_text(key, value), str(value))
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise UserError(
            f"{key} must be one character, or comma, semicolon, tab or space; got {value!r}."
        )
    return delimiter


def _decimal(key: str, value: Any) -> str:
    mark = {"point": ".", "comma": ","}.get(_text(key, value), value)
    if mark not in (".", ","):
        raise UserError(f"{key} must be point or comma; got {value!r}.")
    return mark


_CHECKS: dict[str, checks.Check] = {
    **dict.fromkeys(_SINGLE_TEXT_KEYS, _text),
    **dict.fromkeys(LIST_KEYS, _texts),
    **dict.fromkeys(("paper_epochs", "id", "task", "max_bytes", *_LIMITS), checks.whole(1)),
    **dict.fromkeys(("header", "match_case", "deactivated"), checks.switch),
    "source": checks.one_of(SOURCES),
    "problem": checks.one_of(PROBLEMS),
    "range": check_range,
    "scale": checks.one_of(SCALES),
    "repeats": checks.one_of(REPEATS),
    "format": checks.one_of(FORMATS),
    "skip_rows": checks.whole(0),
    "classes": _ordered_texts,
    "digits": _digits,
    "image": image_shape,
    "loader": Component.parse,
    "delimiter": _delimiter,
    "decimal": _decimal,
}
