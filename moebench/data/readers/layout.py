"""Where a table starts in a sheet of cells, whether it has a header, and its decimal mark."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse, pairwise

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers.raw import Reading, column_names

Grid = list[list[str]]  # the first rows, with their cells stripped

_THREE_DIGITS_AFTER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(
    r"[+-]?(([0-9]*|[0-9]{1,3}([. '\u00a0\u202f][0-9]{3})+),[0-9]+([eE][+-]?[0-9]+)?"
    r"|[1-9][0-9]{0,2}(\.[0-9]{3}){2,})"
)
_DECIMAL_POINT = re.compile(
    r"[+-]?(([0-9]*|[0-9]{1,3}([, '\u00a0\u202f][0-9]{3})+)\.[0-9]+([eE][+-]?[0-9]+)?"
    r"|[1-9][0-9]{0,2}(,[0-9]{3}){2,})"
)


@dataclass
class Header:
    """The columns' names, and the row at which the data begins."""

    first_data_row: int
    names: list[str]
    named: bool  # False where there is no header


def usual_width(grid: Grid) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in grid if any(row) and not row[0].startswith("#"))
    widths = widths or Counter(map(len, grid))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(1, widths.total())


def find_header(grid: Grid, reading: Reading) -> Header:
    """`grid` starts after the rows that the user asked to skip."""
    if reading.expected and (earlier := reading.expected.earlier):
        return Header(0, list(earlier.frame.columns), earlier.named)
    width, _ = usual_width(grid)
    filled = [at for at, row in enumerate(grid) if any(row)]
    if not filled:
        raise UserError(f"{reading.name} has no rows of data.")
    start, has_header = filled[0], reading.settings.header
    if reading.expected:
        named = _row_of_names(grid, reading.expected.names) if has_header is not False else None
        whole = (at for at in filled if len(grid[at]) == width)
        start = next(whole, start) if named is None else named
        if has_header is None:
            has_header = bool(reading.expected.names) or _heads_numbers(grid[start:], reading)
        if named is not None:  # titles may outnumber the rows
            width, _ = usual_width(grid[named:])
    elif reading.settings.skip_rows is None:
        start = _skip_titles(grid, filled, width, reading)
    if titles := filled.index(start):
        reading.notes.append(
            f"Skipped {counted(titles, 'title row')} ({reading.key('skip_rows')} sets how "
            "many rows to skip)."
        )

    first, body = grid[start], [row for row in grid[start + 1 :] if len(row) == width and any(row)]
    if has_header is None:
        has_header = _is_header(_fit_header(first, body, width), body, reading)
    if has_header is None:
        raise UserError(
            f"Cannot tell whether the first row of {reading.name} ({cells.listing(first)}) names "
            f"the columns. Set {reading.key('header', 'true')} or {reading.key('header', 'false')}."
        )
    if not has_header and reading.expected:
        return Header(start, column_names([""] * width, reading), False)
    if not has_header:
        reading.notes.append(
            f"No header found, so the columns are column_1 to column_{width} "
            f"({reading.key('header', 'true')} if there is one)."
        )
        return Header(start, column_names([""] * width, reading), False)
    header = _fit_header(first, body, width)
    if len(header) != width:
        raise UserError(
            f"The header of {reading.name} has {len(first)} cells, but most rows have {width}. "
            f"Mend it, or set {reading.key('delimiter')} or {reading.key('skip_rows')}."
        )
    # NumPy writes its header as a comment.
    names = column_names([re.sub(r"^# (?!of )", "", header[0]), *header[1:]], reading)
    return Header(start + 1, names, True)


def _row_of_names(grid: Grid, names: list[str]) -> int | None:
    """The first of the rows that have the most of them."""
    keys = set(map(cells.name_key, names))
    counts = [len(keys & {cells.name_key(c.strip("#'\"")) for c in row}) for row in grid[:50]]
    return counts.index(max(counts)) if max(counts) > len(keys) / 2 else None


def _heads_numbers(grid: Grid, reading: Reading) -> bool:
    """Among few rows, only numbers show that the first is none of them."""
    first, *body = (row for row in grid if len(row) == len(grid[0]) and any(row))
    if body and any(map(cells.looks_numeric, body[0])) and _is_header(first, body, reading):
        reading.notes.append(
            f"The first row is a header ({reading.key('header', 'false')} if not)."
        )
        return True
    return False


def _skip_titles(grid: Grid, filled: list[int], width: int, reading: Reading) -> int:
    """The first row of the table proper."""
    counts = {at: sum(map(bool, grid[at])) for at in filled}
    fullest = max((n for at, n in counts.items() if len(grid[at]) == width), default=0)

    def heads_a_table(at: int) -> bool:
        body = [row for row in grid[at + 1 :] if len(row) == width and any(row)]
        header = _fit_header(grid[at], body, width)
        return len(header) == width and bool(_is_header(header, body, reading))

    # Above a header anything short is a title. Without one, only a lone remark is.
    for at, following in pairwise(filled[:50]):
        if counts[at] > max(1, fullest / 2):
            yields = _has_target(grid[following], reading) and not _has_target(grid[at], reading)
            if (yields or grid[at][0].startswith("#")) and heads_a_table(following):
                continue
            if heads_a_table(at):
                return at
            if len(grid[at]) == width:
                break
    for at in filled:
        lone_remark = counts[at] == 1 < fullest and not cells.looks_numeric("".join(grid[at]))
        if not (lone_remark or (grid[at][0].startswith("#") and len(grid[at]) != width)):
            return at
    return filled[0]


def _fit_header(header: list[str], body: Grid, width: int) -> list[str]:
    """Allow for a delimiter at the end of lines, and for R's header, which skips the row names."""
    if not any(header[width:]) and not any(any(row[len(header) :]) for row in body):
        return (header + [""] * width)[:width]
    if len(header) == width - 1 and len({row[0] for row in body}) == len(body):
        return ["", *header]
    return header


def _is_header(first: list[str], body: Grid, reading: Reading) -> bool | None:
    """Compare the first row with the rest, column by column. None where that settles nothing."""
    body = [row for row in body if row != first]
    above_numbers, above_words, n_unseen, n_unlike = [], [], 0, 0
    for cell, *column in zip(first, *body, strict=False):
        values = [value for value in column if not cells.looks_missing(value)]
        if cells.looks_missing(cell) or not values:
            continue
        if sum(map(cells.looks_numeric, sample := values[:100])) > len(sample) / 2:
            above_numbers.append(cell)
            n_unseen += cell not in values
            n_unlike += cell.isdigit() and len(values) >= 20 and not any(map(str.isdigit, values))
        elif len(distinct := {value.casefold() for value in values}) <= (len(values) + 1) / 2:
            above_words.append(cell.casefold() in distinct)
    numbers = [cell for cell in above_numbers if cells.looks_numeric(cell)]
    n_words, n_recurring = len(above_numbers) - len(numbers), sum(above_words)

    if n_words > len(numbers):
        return True
    if n_recurring > len(above_words) / 2:
        return False
    if _has_target(first, reading):
        return True
    if not above_numbers:
        return True if n_recurring <= len(above_words) / 10 else None
    # Numbers can be names too: 0, 1, 2 as pandas writes them, or years.
    whole = [int(cell) for cell in numbers if re.fullmatch("[0-9]{1,9}", cell)]
    steps = [b - a for a, b in pairwise(whole) if b != whole[0]]  # joined frames each count anew
    labelled = n_words > 0 or (bool(above_words) and n_recurring == 0)
    if len(whole) == len(numbers) and set(steps) == {1}:
        if len(steps) + 1 == len(whole) >= (2 if labelled else 3):
            return True if labelled or n_unseen else None
        if n_unseen >= len(whole) / 2:
            return None
    return None if n_words or n_unlike >= 2 or (labelled and len(body) >= 20) else False


def _has_target(row: list[str], reading: Reading) -> bool:
    target = reading.settings.target or "0"  # a number may be a position, or a cell of data
    return not cells.looks_numeric(target) and cells.name_key(target) in map(cells.name_key, row)


def find_decimal(columns: Iterable[Sequence[str]], reading: Reading, delimiter: str = "") -> str:
    """The decimal mark that most columns use. 1,234 alone could be either, and 1,2 a list.

    Where other columns have decimal commas, such a list is read as a number unless its column is
    in `dataset.categorical`.
    """
    if reading.settings.decimal is not None:
        return reading.settings.decimal
    commas = points = 0
    unsure: dict[str, str] = {}
    for column in filterfalse(cells.may_be_lists, columns):
        texts = [text.strip(f" \u00a0\u202f{cells.CURRENCIES}%()−-'") for text in column]
        unsure |= {text[-4]: text for text in filter(_THREE_DIGITS_AFTER.fullmatch, texts)}
        sure = list(filterfalse(_THREE_DIGITS_AFTER.fullmatch, texts))
        commas += any(map(_DECIMAL_COMMA.fullmatch, sure))
        points += any(map(_DECIMAL_POINT.fullmatch, sure))
    if (fitted := reading.expected) and not commas + points and delimiter == fitted.delimiter:
        if fitted.decimal == "," and unsure:
            reading.notes.append("Decimal commas, as in training.")
        return fitted.decimal
    if commas > points and not (points and delimiter == ","):
        reading.notes.append("Decimal commas.")
        return ","
    # Semicolons come from the countries where a point groups thousands.
    example = unsure.get(",") or (unsure.get(".") if delimiter == ";" else None)
    if example and not points:
        raise UserError(
            f"{example!r} in {reading.name} could be a fraction or a number in the thousands. "
            f"Name the decimal mark: {reading.key('decimal', 'point')} or "
            f"{reading.key('decimal', 'comma')}."
        )
    return "."
