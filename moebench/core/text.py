"""Users' text with nothing in it that a terminal or a file format would obey."""

import re
from typing import Any

# Control characters, line separators, overrides of the writing direction, and the stand-ins for
# the bytes of a file name that is not UTF-8.
_CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = str.maketrans(
    {
        "ε": "eps",
        "β": "beta",
        "ν": "nu",
        "±": "+-",
        "−": "-",
        "≥": ">=",
        "†": "!",
        "‡": "?",
        "─": "-",
    }
)


def code_point(character: str) -> str:
    """The stand-in for a character that an output cannot show."""
    if "\udc80" <= character <= "\udcff":  # how Python holds a byte that is not UTF-8
        return f"<0x{ord(character) - 0xDC00:02X}>"
    return f"<U+{ord(character):04X}>"


def without_controls(text: str) -> str:
    return _CONTROL.sub(lambda found: code_point(found[0]), text)


def printable(text: str) -> str:
    """`text` on one line, with no character that a terminal would obey."""
    spaced = re.sub(r"\s", " ", text)
    return "".join(char if char.isprintable() else code_point(char) for char in spaced)


def printable_in(encoding: str, text: str) -> str:
    """`printable`, in the characters that a stream's encoding has."""
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def literal(value: Any) -> Any:
    """Nested lists and mappings whose texts OmegaConf will not take for interpolations."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
