"""A table as a bare booktabs `tabular`."""

import textwrap
from itertools import groupby

from moebench.report.cells import Label
from moebench.report.certificates import BOUNDS
from moebench.report.contenders import Contender
from moebench.report.names import title, title_parts, titles
from moebench.report.tables.latex_text import latex
from moebench.report.tables.table import Block, Line, ReportTable, Value

_LINE_NAMES = {
    "R_S": "$R_S$",
    "R_T": "$R_T$",
    "epsilon_certified": r"Certified $\epsilon$",
    **BOUNDS,
}
_NAME_WIDTH = 18  # characters, beyond which a data set's name goes on to its block's next line


def tabular(table: ReportTable) -> str:
    """The table for `\\input`; it needs booktabs and no other package."""
    lines = _compact(table) if table.is_compact else _in_blocks(table)
    if table.bold_note:
        lines.insert(1, f"% Bold: {latex(table.bold_note)}")
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


def _compact(table: ReportTable) -> list[str]:
    """Narrow, so that many models fit across a page: small deviations and stacked headings."""
    count = len(table.columns)
    is_by_data_set = all(key == "dataset" for b in table.blocks for key, _ in b.labels[:1])
    names = [titles(block.labels) for block in table.blocks]
    lines = [
        rf"\begin{{tabular}}{{@{{}}l*{{{count}}}{{@{{\hspace{{0.8em}}}}r}}@{{\,}}}}",
        r"\toprule",
    ]
    corner = latex(table.heading) or "Dataset" * is_by_data_set
    lines += [_row([corner, *map(_stacked, table.columns)]), r"\midrule"]
    for name, block in zip(names, table.blocks, strict=True):
        lines.append(_row([latex(name), *map(_value, block.lines[0].values)]))
    for line in table.foot:
        lines += [r"\midrule", _row([latex(line.name.capitalize()), *map(_value, line.values)])]
    characters = max(map(len, names), default=0) + 12 * count
    return [*lines, r"\bottomrule", *_notes(table, 1 + count, characters)]


def _stacked(column: Contender) -> str:
    parts = list(map(latex, title_parts(column.labels)))
    return parts[0] if len(parts) == 1 else r"\shortstack[r]{" + r"\\".join(parts) + "}"


def _in_blocks(table: ReportTable) -> list[str]:
    has_settings = any(len(block.labels) > 1 for block in table.blocks)
    first_keys = {key for block in table.blocks for key, _ in block.labels[:1]}
    stub = ["Dataset" if first_keys == {"dataset"} else "", *["Setting"] * has_settings]
    stub.append("" if table.metric.is_regression else "Risk")
    width = len(stub) + len(table.columns)

    lines = [rf"\begin{{tabular}}{{{'l' * len(stub)}{'r' * len(table.columns)}}}"]
    lines += [r"\toprule", _row([*stub, *(latex(column.title) for column in table.columns)])]
    for _, blocks in groupby(table.blocks, lambda block: block.labels[:1]):
        for position, block in enumerate(blocks):
            lines.append(rf"\cmidrule(l){{2-{width}}}" if position else r"\midrule")
            lines += _block(block, has_settings, is_first=not position)
    names = (_line_name(line) for block in table.blocks for line in block.lines)
    characters = max(map(len, names), default=0) + 10 * width
    return [*lines, r"\bottomrule", *_notes(table, width, characters)]


def _row(fields: list[str]) -> str:
    return " & ".join(fields) + r" \\"


def _block(block: Block, has_settings: bool, is_first: bool) -> list[str]:
    height = len(block.lines)
    columns = [_spread(block.labels[:1] if is_first else [], height)]
    if has_settings:
        columns.append(_spread(block.labels[1:], height))
    columns.append([_line_name(line) for line in block.lines])
    return [
        _row([*(column[index] for column in columns), *map(_value, line.values)])
        for index, line in enumerate(block.lines)
    ]


def _line_name(line: Line) -> str:
    return latex(line.title) or _LINE_NAMES.get(line.name) or latex(line.name)


def _spread(labels: list[Label], height: int) -> list[str]:
    """The labels over a block's lines, as Table 1 does, to keep the column narrow."""
    names = {title(*label) for label in labels if label[0] == "dataset"}
    pieces = [
        p for part in title_parts(labels) for p in (_wrapped(part) if part in names else [part])
    ]
    if len(pieces) > height:
        joint = " " if len(labels) == 1 else ", "
        pieces[height - 1 :] = [joint.join(pieces[height - 1 :])]
    return [latex(piece) for piece in pieces] + [""] * (height - len(pieces))


def _wrapped(name: str) -> list[str]:
    if latex(name).count("U+") > 2:  # each stand-in is as wide as several letters
        return textwrap.wrap(name, max(4, -(-len(name) // 4)))
    return textwrap.wrap(name, _NAME_WIDTH, break_long_words=False, break_on_hyphens=False)


def _value(value: Value) -> str:
    text, spread, exponent = latex(value.text), value.spread, ""  # it may be a user's text
    if value.is_scaled:
        text, _, exponent = text.partition("e")
        text, spread = text.replace("-", "$-$"), spread.partition("e")[0]
    text = rf"\textbf{{{text}}}" if value.bold else text
    text += rf"{{\scriptsize$\pm${spread}}}" if spread else ""
    if exponent:
        text = (f"({text})" if spread else text) + rf"${{\times}}10^{{{exponent}}}$"
    # Marks hang in the margin, so that the digits stay aligned.
    return text + (rf"\rlap{{{latex(value.marks)}}}" if value.marks else "")


def _notes(table: ReportTable, width: int, characters: int) -> list[str]:
    """Notes under the rule, wrapped to about the table's width and unable to stretch it."""
    return [
        rf"\multicolumn{{{width}}}{{l}}{{\rlap{{\footnotesize {latex(piece)}}}}} \\"
        for note in table.notes
        for piece in textwrap.wrap(note, characters, break_on_hyphens=False)
    ]
