"""ARFF as Weka specifies it, and KEEL's dialect. No library reads both; Arrow parses the rows."""

import re
from functools import lru_cache

import numpy as np
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.readers.delimited import parse_with_arrow
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names

Line = tuple[int, str]  # its number, and its text without the comment

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*+((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]++)\s*"
    rf"(?:\{{((?:{_QUOTED}|[^{{}}])*+)\}}|(?:numeric|real|integer|string|date)\b[^{{]*)"
)
_WEIGHT = re.compile(r"[\s,}]\{\s*[\d.eE+-]+\s*\}$")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(text: bytes, reading: Reading) -> RawTable | SparseTable:
    texts = (_without_comment(line).strip() for line in text.decode().split("\n"))
    lines = [(number, line) for number, line in enumerate(texts, start=1) if line]
    start = next((at for at, (_, line) in enumerate(lines) if line.lower() == "@data"), None)
    if start is None:
        raise UserError(f"{reading.name} has no @data line, so it is cut short or is not ARFF.")
    names, nominal, order = _read_header(lines[:start], reading)
    body = lines[start + 1 :]
    if not (names and body):
        raise UserError(f"{reading.name} has no {'rows of data' if names else '@attribute'}.")
    for line in body:
        if line[1].endswith("}") and _WEIGHT.search(line[1]):
            problem = "ends in a weight, but moebench counts every row once. Remove the weights"
            raise _fault(line, problem, reading)
    if any(line.startswith("{") for _, line in body):
        reading.check_size(text.count(b","), len(names))
        return SparseTable(_sparse_rows(body, len(names), nominal, reading), names, nominal)

    reading.check_size(len(body) * len(names))
    rows = "\n".join(_as_csv(line, len(names), reading) for line in body).encode()
    declared = {names[at]: values for at, values in nominal.items()}
    with reading.parsing("as ARFF"):
        gaps = {"null_values": ["?", ""], "strings_can_be_null": True}
        frame = parse_with_arrow(rows, names, declared, {}, **gaps)
    for name, values in declared.items():
        allowed = {cells.spelling(value).casefold() for value in (*values, "?", "")}
        for value in frame[name].dropna().unique():
            if cells.spelling(value).casefold() not in allowed:
                problem = f"has {cells.listing([value])}, which @attribute {name!r} does not list"
                raise _fault(body[frame[name].eq(value).argmax()], problem, reading)
    numbers = np.array([number for number, _ in body])
    return RawTable(frame[order], [(reading.name, numbers)], declared=set(declared))


def _read_header(
    lines: list[Line], reading: Reading
) -> tuple[list[str], dict[int, list[str]], list[str]]:
    """The names, each nominal column's values, and the names in use, with KEEL's outputs last."""
    names: list[str] = []
    nominal, roles = {}, {}
    for line in lines:
        if attribute := _ATTRIBUTE.fullmatch(line[1]):
            if attribute[2] is not None:
                nominal[len(names)] = _values(attribute[2])
            names.append(_unquote(attribute[1]))
        elif role := re.fullmatch(r"(?i)@(in|out)puts?\s+(.+)", line[1]):
            roles[role[1].lower()] = _values(role[2])
        elif not line[1].lower().startswith("@relation"):
            problem = "is no @attribute of numbers, listed values, strings or dates"
            raise _fault(line, problem, reading)
    names = column_names(names, reading)
    inputs, outputs = (
        {cells.find_name(names, name, f"@{role}puts") for name in roles.get(role, ())}
        for role in ("in", "out")
    )
    if inputs and outputs and (unused := set(names) - inputs - outputs):
        reading.notes.append(f"Left out {cells.listing(sorted(unused))}: not among the @inputs.")
    used = [name for name in names if name in inputs | outputs] if inputs and outputs else names
    return names, nominal, sorted(used, key=outputs.__contains__)


def _as_csv(line: Line, width: int, reading: Reading) -> str:
    text = line[1].replace("<null>", "?")  # as KEEL writes a gap
    if text.count(",") == width - 1 and "'" not in text and '"' not in text:
        return text.replace(", ", ",")
    if len(values := _values(text, width)) != width:
        raise _fault(line, "does not have one cell for each @attribute", reading)
    return '"' + '","'.join(value.replace('"', '""') for value in values) + '"'


def _sparse_rows(
    body: list[Line], width: int, nominal: dict[int, list[str]], reading: Reading
) -> sparse.csr_array:
    """A nominal value becomes its position in the attribute's list."""
    codes = {at: {value: k for k, value in enumerate(values)} for at, values in nominal.items()}
    starts, columns, numbers = [0], [], []
    for line in body:
        try:
            if line[1].startswith("{") and line[1].endswith("}"):
                words = list(map(_unquote, _WORD.findall(line[1][1:-1])))
                row = dict(zip(map(int, words[::2]), words[1::2], strict=True))
            else:
                row = dict(zip(range(width), _values(line[1], width), strict=True))
            for at, value in sorted(row.items()):
                columns.append(range(width).index(at))
                numbers.append(
                    np.nan if value == "?" else codes[at][value] if at in codes else float(value)
                )
        except (ValueError, KeyError) as error:
            problem = "is no sparse row, in which each index has a number or a listed value"
            raise _fault(line, problem, reading) from error
        starts.append(len(columns))
    return sparse.csr_array((numbers, columns, starts), (len(body), width), dtype=np.float64)


def _values(text: str, width: int | None = None) -> list[str]:
    """Weka also splits at spaces. Where commas are enough, a value may hold spaces, as in KEEL."""
    values = _BETWEEN_COMMAS.findall(text)
    if len(values) == 1 or width not in (None, len(values)):
        values = _WORD.findall(text)
    return list(map(_unquote, values))


@lru_cache(maxsize=4096)
def _unquote(value: str) -> str:
    if not re.fullmatch(_QUOTED, value):
        return value.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPED.get(escape[1], escape[1]), value[1:-1])


def _without_comment(line: str) -> str:
    return _BEFORE_COMMENT.findall(line)[0] if "%" in line else line


def _fault(line: Line, problem: str, reading: Reading) -> UserError:
    return UserError(f"Line {line[0]} of {reading.name} ({cells.listing([line[1]])}) {problem}.")
