"""The summary on the terminal."""

import textwrap

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from moebench.core.errors import counted
from moebench.core.text import printable_in
from moebench.report.cells import cells_of
from moebench.report.names import titles
from moebench.report.tables.content import (
    BOLD_NOTE,
    NOT_STRICT,
    Block,
    Table,
    Value,
    reasons_not_strict,
    summary_table,
)
from moebench.report.tables.layout import lay_out
from moebench.results.folder import Results

BEST = "*"

_LINE_NAMES = {"R_S": "train loss R_S", "R_T": "test loss R_T", "±": "  ±"}


def print_summary(results: Results, console: Console) -> None:
    """Print the table. Columns that don't fit go on below, so that no number is ever cut."""
    cells = cells_of(results)
    if not cells:
        return
    table = summary_table(lay_out(cells, results.table), results.table.digits)
    printer = _Printer(console, table)
    for block in table.blocks:
        printer.block(block)

    most_runs = max(len(cell.entries) for cell in cells)
    runs = counted(most_runs, "run")
    if any(len(cell.entries) < most_runs for cell in cells):
        runs = f"up to {runs}"
    notes = [f"Mean ± standard deviation of {runs}." if most_runs > 1 else "One run a cell."]
    if len({cell.model for cell in cells}) == 1:
        notes[0] = f"Model: {cells[0].model}. {notes[0]}"
    if table.has_bold:
        notes.append(f"{BEST} {BOLD_NOTE}")
    notes += reasons_not_strict(cells)  # also of the bounds that only the files show
    for note in [*notes, *(note for note in table.notes if not note.startswith(NOT_STRICT))]:
        for piece in textwrap.wrap(printer.showable(note), console.width, subsequent_indent="  "):
            printer.print(Text(piece, style="dim"))


class _Printer:
    def __init__(self, console: Console, table: Table) -> None:
        self.console = console
        self.headings = [self.showable(column.title) for column in table.columns]
        lines = [line for block in table.blocks for line in block.lines]
        self.name_width = max(cell_len(self._name(line.name)) for line in lines)
        self.widths = [
            max(cell_len(heading), *(len(line.values[index].text) for line in lines))
            for index, heading in enumerate(self.headings)
        ]

    def showable(self, text: str) -> str:
        return printable_in(self.console.encoding, text)

    def print(self, text: Text) -> None:
        text.rstrip()
        self.console.print(text, soft_wrap=True)

    def block(self, block: Block) -> None:
        self.print(Text(self.showable(titles(block.labels)), style="bold"))
        for page in self._pages([index for index, cell in enumerate(block.cells) if cell]):
            self._line("", {index: Value(self.headings[index]) for index in page})
            self.print(Text(self.showable("─" * self._width(page)), style="dim"))
            for line in block.lines:
                values = {index: line.values[index] for index in page}
                if any(value.text for value in values.values()):
                    self._line(self._name(line.name), values)
            self.print(Text())

    def _name(self, name: str) -> str:
        return self.showable(_LINE_NAMES.get(name, name))

    def _width(self, page: list[int]) -> int:
        return self.name_width + sum(self.widths[index] + 3 for index in page)

    def _pages(self, columns: list[int]) -> list[list[int]]:
        pages = [columns[:1]]
        for index in columns[1:]:
            if self._width([*pages[-1], index]) > self.console.width:
                pages.append([])
            pages[-1].append(index)
        return pages

    def _line(self, name: str, values: dict[int, Value]) -> None:
        text = Text(name + " " * (self.name_width - cell_len(name)))
        for index, value in values.items():
            marks = self.showable(value.marks + (BEST if value.bold else ""))
            text.append(" " * (1 + self.widths[index] - cell_len(value.text)))
            text.append(value.text, style="bold" if value.bold else "")
            text.append(marks.ljust(2))
        self.print(text)
