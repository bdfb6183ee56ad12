"""Users' text as LaTeX that only prints it."""

import re
import unicodedata

import latexcodec  # noqa: F401 (registers the codec)

from moebench.core.text import code_point, printable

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
    "∞": r"$\infty$",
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
