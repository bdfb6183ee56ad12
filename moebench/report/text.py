"""Writing values and numbers, so that users' text stays text in CSV and Markdown."""

import csv
import io
import json
import numbers
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from moebench.core.text import printable, without_controls

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Spreadsheets in East Asian locales read the full-width signs as formulas too.
_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table with numbers at full precision, and None as an empty field.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(csv_field, row) for row in (header, *rows))
    return text.getvalue()


def csv_field(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value) if isinstance(value, numbers.Integral) else repr(float(value))
    text = without_controls(setting_text(value))
    is_formula = _FORMULA_START.match(text) and not _PLAIN_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def setting_text(value: Any) -> str:
    """A setting's value as one would type it: 2 for 2.0, true, none, [4,9]."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return str(value)


def rounded_up(value: float, digits: int, exponent: int = 0) -> str:
    """`value` / 10^exponent with `digits` decimals, never below it: how a bound is shown."""
    step = Decimal(1).scaleb(-digits)
    room_for_any_float = Context(prec=400)
    scaled = Decimal(repr(float(value))).scaleb(-exponent)
    return f"{scaled.quantize(step, ROUND_CEILING, room_for_any_float):f}"


def listed(words: Sequence[str]) -> str:
    """The words as prose: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def markdown(text: str) -> str:
    """`text` for a Markdown paragraph or table cell."""
    return re.sub(r"([\\`*_\[\]<>|&~#!$])", r"\\\1", printable(text))
