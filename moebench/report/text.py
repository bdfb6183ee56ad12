"""Keeping users' text as text in each kind of output, and writing numbers."""

import csv
import io
import json
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import latexcodec  # noqa: F401 (registers the codec)

from moebench.core.text import code_point, printable, without_controls

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Spreadsheets in East Asian locales read the full-width signs as formulas too.
_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table with numbers at full precision, and None as an empty field.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_field, row) for row in (header, *rows))
    return text.getvalue()


def _csv_field(value: Any) -> str:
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


def rounded_up(value: float, digits: int) -> str:
    """`value` with `digits` decimals, never below it: how a bound is shown."""
    step = Decimal(1).scaleb(-digits)
    room_for_any_float = Context(prec=400)
    return f"{Decimal(repr(float(value))).quantize(step, ROUND_CEILING, room_for_any_float):f}"


def listed(words: Sequence[str]) -> str:
    """The words as prose: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def markdown(text: str) -> str:
    """`text` for a Markdown paragraph or table cell."""
    return re.sub(r"([\\`*_\[\]<>|&~#!$])", r"\\\1", printable(text))


_LATEX_SYMBOLS = {
    **{char: rf"\{char}" for char in "&%#_"},
    # After a row's \\, a bare [ or * would be read as its argument.
    **{char: f"{{{char}}}" for char in "[]*`"},
    "$": r"{\char36}",  # \$ would pull in a bitmap font
    "{": r"$\{$",
    "}": r"$\}$",
    "\\": r"$\backslash$",
    "|": "$|$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "–": "--",
    "—": "---",
    "’": "'",
}
# Of latexcodec's spellings, those that need no package: accents, letters and small Greek ones.
_LATEX_ACCENTED = re.compile(r"""(\\[`'^~=."]|\\[uvrHcd]\b) ?(\\[ij]|[A-Za-z])""")
_LATEX_LETTER = re.compile(r"(?i)\\(ss|aa|ae|oe|o|l|i)")


def latex(text: str) -> str:
    """`text` in ASCII that pdflatex sets with no package; what it has no glyph for is <U+…>."""
    characters = unicodedata.normalize("NFC", printable(text))
    pieces = []
    for char, following in zip(characters, characters[1:] + " ", strict=False):
        is_ligature = char == following and char in "-',"
        pieces.append(_latex_character(char) + ("{}" if is_ligature else ""))
    return "".join(pieces)


def _latex_character(char: str) -> str:
    if char in _LATEX_SYMBOLS:
        return _LATEX_SYMBOLS[char]
    if char.isascii():
        return char
    macro = char.encode("latex", "ignore").decode()
    if accented := _LATEX_ACCENTED.fullmatch(macro):
        return f"{accented[1]}{{{accented[2]}}}"
    if _LATEX_LETTER.fullmatch(macro):
        return macro + "{}"
    if macro and "α" <= char <= "ω":
        return macro.replace(r"\omicron", "o")
    return rf"{{\tiny {latex(code_point(char))}}}"
