"""The summary on the terminal."""

import textwrap

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from moebench.core.errors import counted
from moebench.core.text import printable_in
from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns
from moebench.report.certificates import NOT_STRICT, reasons_not_strict
from moebench.report.names import titles
from moebench.report.statistics.pairs import pairs_findings
from moebench.report.tables.content import compact_certificates, main_table, summary_table
from moebench.report.tables.table import Line, ReportTable, Value

BEST = "*"

_LINE_NAMES = {"R_S": "train loss R_S", "R_T": "test loss R_T", "±": "  ±"}


def print_summary(analysis: Analysis, console: Console) -> None:
    """Print the table. Columns that don't fit go on below, so that no number is ever cut."""
    if not analysis.cells:
        return
    if analysis.options.style == "compact":
        tables = list(filter(None, [main_table(analysis), compact_certificates(analysis)]))
    else:
        tables = [summary_table(analysis)]
    for table in tables:
        _Printer(console, table).print_table()

    notes = [] if tables[0].is_compact else [_runs_note(analysis.cells)]
    notes += [f"{BEST} {tables[0].bold_note}"] * bool(tables[0].bold_note)
    is_marked = any(note.startswith(NOT_STRICT) for table in tables for note in table.notes)
    where = "" if is_marked else "Of further bounds, in bounds.csv: "
    notes += [where + reason for reason in reasons_not_strict(analysis.cells)]
    notes += [note for table in tables for note in table.notes if not note.startswith(NOT_STRICT)]
    for note in dict.fromkeys(notes):
        _print_wrapped(console, note, "dim")
    if findings := _findings(analysis):
        console.print()
    for finding in findings:
        _print_wrapped(console, finding, "")


def _runs_note(cells: list[CellRuns]) -> str:
    most_runs = max(len(cell.entries) for cell in cells)
    runs = counted(most_runs, "run")
    if any(len(cell.entries) < most_runs for cell in cells):
        runs = f"up to {runs}"
    note = f"Mean ± standard deviation of {runs}." if most_runs > 1 else "One run a cell."
    return f"Model: {cells[0].model}. {note}" if len({c.model for c in cells}) == 1 else note


def _findings(analysis: Analysis) -> list[str]:
    if ranking := analysis.ranking:
        return [f"{ranking.finding} {ranking.omissions}"]
    found = pairs_findings(analysis.pairs, analysis.cells)
    return [f"{data_set}: {sentence}" for data_set, sentence in found]


def _print_wrapped(console: Console, text: str, style: str) -> None:
    showable = printable_in(console.encoding, text)
    for piece in textwrap.wrap(showable, console.width, subsequent_indent="  "):
        console.print(Text(piece, style=style), soft_wrap=True)


class _Printer:
    def __init__(self, console: Console, table: ReportTable) -> None:
        self.console, self.table = console, table
        if table.is_compact:
            lines = [Line(titles(block.labels), block.lines[0].values) for block in table.blocks]
        else:
            lines = [line for block in table.blocks for line in block.lines]
        self.lines = lines
        self.name_width = max(cell_len(self._name(line.name)) for line in lines + table.foot)
        self.headings = [Value(column.title) for column in table.columns]
        self.widths = [
            max(cell_len(self._text(v)) for v in (heading, *(line.values[i] for line in lines)))
            for i, heading in enumerate(self.headings)
        ]

    def print_table(self) -> None:
        table = self.table
        if table.is_compact:
            self._section(table.metric.title, list(range(len(table.columns))), self.lines)
            return
        for block in table.blocks:
            columns = [index for index, cell in enumerate(block.cells) if cell]
            self._section(titles(block.labels), columns, block.lines)

    def _section(self, heading: str, columns: list[int], lines: list[Line]) -> None:
        self._print(Text(self._showable(heading), style="bold"))
        for page in self._pages(columns):
            self._line(Line("", self.headings), page)
            for part in filter(None, [lines, self.table.foot]):
                self._print(Text(self._showable("─" * self._width(page)), style="dim"))
                for line in part:
                    if any(line.values[index].text for index in page):
                        self._line(line, page)
            self._print(Text())

    def _showable(self, text: str) -> str:
        return printable_in(self.console.encoding, text)

    def _print(self, text: Text) -> None:
        text.rstrip()
        self.console.print(text, soft_wrap=True)

    def _name(self, name: str) -> str:
        return self._showable(name if self.table.is_compact else _LINE_NAMES.get(name, name))

    def _text(self, value: Value) -> str:
        return self._showable(value.with_spread)

    def _width(self, page: list[int]) -> int:
        return self.name_width + sum(self.widths[index] + 3 for index in page)

    def _pages(self, columns: list[int]) -> list[list[int]]:
        pages = [columns[:1]]
        for index in columns[1:]:
            if self._width([*pages[-1], index]) > self.console.width:
                pages.append([])
            pages[-1].append(index)
        return pages

    def _line(self, line: Line, page: list[int]) -> None:
        name = self._name(line.name)
        text = Text(name + " " * (self.name_width - cell_len(name)))
        for index in page:
            value = line.values[index]
            text.append(" " * (1 + self.widths[index] - cell_len(self._text(value))))
            text.append(self._text(value), style="bold" if value.bold else "")
            text.append(self._showable(value.marks + BEST * value.bold).ljust(2))
        self._print(text)
