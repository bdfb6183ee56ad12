"""The summary on the terminal."""

import textwrap
from functools import partial

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from moebench.core.errors import counted
from moebench.core.text import printable_in
from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns
from moebench.report.names import title_parts, titles
from moebench.report.tables.content import further_compact_tables, main_table, summary_table
from moebench.report.tables.routers import routers_table
from moebench.report.tables.table import Line, ReportTable, Value

BEST = "*"

_LINE_NAMES = {"R_S": "train loss R_S", "R_T": "test loss R_T", "±": "  ±"}


def print_summary(analyses: list[Analysis], console: Console) -> None:
    """Print the tables. Columns that don't fit go on below, so that no number is ever cut."""
    for analysis in analyses:
        if analysis.task:
            heading = "\n" * (analysis is not analyses[0]) + f"{analysis.task.upper()}\n"
            console.print(Text(heading, style="bold"))
        _print_task(analysis, console)


def _print_task(analysis: Analysis, console: Console) -> None:
    if not analysis.cells:
        return
    if analysis.options.style == "compact":
        tables = [main_table(analysis), *further_compact_tables(analysis)]
    else:
        tables = [summary_table(analysis)]
    tables += filter(None, [routers_table(analysis)])
    for table in tables:
        _print_table(console, table)

    notes = [] if tables[0].is_compact else [_runs_note(analysis.cells)]
    notes += [f"{BEST} {tables[0].bold_note}"] * bool(tables[0].bold_note)
    notes += [note for table in tables for note in table.notes]
    for note in dict.fromkeys(notes):
        _print_wrapped(console, note, "dim")
    findings = [f"{data_set}: {sentence}" for data_set, sentence in analysis.leaders]
    if ranking := analysis.ranking:
        findings = [f"{ranking.finding} {ranking.omissions}"]
    if findings:
        console.print()
    for finding in findings:
        _print_wrapped(console, finding, "")


def _runs_note(cells: list[CellRuns]) -> str:
    most_runs = max(len(cell.entries) for cell in cells)
    runs = counted(most_runs, "run")
    if any(len(cell.entries) < most_runs for cell in cells):
        runs = f"up to {runs}"
    note = f"Mean ± standard deviation of {runs}." if most_runs > 1 else "Figures are of one run."
    return f"Model: {cells[0].model}. {note}" if len({c.model for c in cells}) == 1 else note


def _print_wrapped(console: Console, text: str, style: str) -> None:
    showable = printable_in(console.encoding, text)
    for piece in textwrap.wrap(showable, console.width, subsequent_indent="  "):
        console.print(Text(piece, style=style), soft_wrap=True)


def _print_table(console: Console, table: ReportTable) -> None:
    """A section for each block, or one for a compact table. All have the same widths."""
    showable = partial(printable_in, console.encoding)
    sections = _sections(table)
    every = [line for _, _, lines in sections for line in lines]
    stacks = [title_parts(c.labels) if table.heading else [c.title] for c in table.columns]
    headings = [Line("", list(map(Value, words))) for words in zip(*stacks, strict=True)]
    name_width = max(cell_len(showable(line.name)) for line in every + table.foot)
    widths = [
        max(cell_len(showable(value.with_spread)) for value in column)
        for column in zip(*(line.values for line in (*headings, *every)), strict=True)
    ]

    def width(page: list[int]) -> int:
        return name_width + sum(widths[index] + 3 for index in page)

    def text_of(line: Line, page: list[int]) -> Text:
        text = Text(showable(line.name))
        text.pad_right(name_width - text.cell_len)
        for index in page:
            value = line.values[index]
            figure = showable(value.with_spread)
            text.append(" " * (1 + widths[index] - cell_len(figure)))
            text.append(figure, style="bold" if value.bold else "")
            text.append(showable(value.marks + BEST * value.bold).ljust(2))
        return text

    for heading, columns, lines in sections:
        pages = [columns[:1]]
        for index in columns[1:]:
            if width([*pages[-1], index]) > console.width:
                pages.append([])
            pages[-1].append(index)
        texts = [Text(showable(heading), style="bold")]
        for page in pages:
            texts += [text_of(line, page) for line in headings]
            for part in filter(None, [lines, table.foot]):
                texts.append(Text(showable("─" * width(page)), style="dim"))
                texts += [text_of(ln, page) for ln in part if any(ln.values[i].text for i in page)]
            texts.append(Text())
        for text in texts:
            text.rstrip()
            console.print(text, soft_wrap=True)


def _sections(table: ReportTable) -> list[tuple[str, list[int], list[Line]]]:
    """The heading of each, its columns, and its lines under the names that are shown."""
    if table.is_compact:
        lines = [Line(titles(block.labels), block.lines[0].values) for block in table.blocks]
        return [(table.heading or table.metric.title, list(range(len(table.columns))), lines)]
    return [
        (
            titles(block.labels),
            [index for index, cell in enumerate(block.cells) if cell],
            [
                Line(line.title or _LINE_NAMES.get(line.name, line.name), line.values)
                for line in block.lines
            ],
        )
        for block in table.blocks
    ]
