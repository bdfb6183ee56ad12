"""A table, ready for any of the renderers: CSV, LaTeX, HTML or the terminal."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product

from moebench.report.cells import CellRuns, Label
from moebench.report.certificates import BOUNDS, NOT_STRICT, clipping_notes, reasons_not_strict
from moebench.report.contenders import Contender
from moebench.report.metric import TEST_LOSS, TableMetric
from moebench.report.notes import cell_notes, epsilon_note, loss_note

PARTIAL = "‡"
FAILED, VACUOUS = "failed", "vacuous"


@dataclass(frozen=True)
class Value:
    text: str = ""
    marks: str = ""
    bold: bool = False
    spread: str = ""  # the standard deviation, where it shares the mean's line
    is_scaled: bool = False  # a regression's number, which may end in a power of ten, as in 1.2e-9

    @property
    def with_spread(self) -> str:
        return f"{self.text} ± {self.spread}" if self.spread else self.text


@dataclass(frozen=True)
class Line:
    name: str
    values: list[Value]  # one a column
    title: str = ""  # for a reader, where the name is not enough; CSV has the name


@dataclass(frozen=True)
class Block:
    """The lines of one row of the layout."""

    labels: list[Label]
    cells: list[CellRuns | None]
    lines: list[Line]


@dataclass(frozen=True)
class ReportTable:
    columns: list[Contender]
    blocks: list[Block]
    metric: TableMetric = TEST_LOSS
    is_compact: bool = False  # then each block is one line
    foot: list[Line] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # on the table as a whole
    heading: str = ""  # of a compact table whose columns are several figures, not one metric
    bounds: Collection[str] = tuple(BOUNDS)  # that it may show

    @property
    def bold_note(self) -> str:
        """Empty if nothing is bold."""
        return any(value.bold for value in _values(self.blocks)) * (
            f"Not significantly worse than the row's {self.metric.best} {self.metric.title} "
            "(corrected paired t-test with Holm's method, at 5%); none where all tie."
        )

    @property
    def notes(self) -> list[str]:
        own = filter(None, [self._epsilon_note, *self.remarks])
        return [*own, *notes_on(self.blocks, self.metric, self.bounds)]

    @property
    def _epsilon_note(self) -> str:
        keys = {key for block in self.blocks for key, _ in block.labels}
        keys |= {key for column in self.columns for key, _ in column.labels}
        cells = [cell for block in self.blocks for cell in block.cells if cell]
        return "" if "epsilon" in keys else epsilon_note(cells)


def notes_on(
    blocks: list[Block], metric: TableMetric, bounds: Collection[str] = BOUNDS
) -> list[str]:
    """What a reader must know to read these blocks rightly."""
    cells = [cell for block in blocks for cell in block.cells if cell]
    values = _values(blocks)
    names = {line.name for block in blocks for line in block.lines}
    marks = "".join(value.marks for value in values)
    marked = {
        (cell, line.name)
        for block in blocks
        for line in block.lines
        if line.name in BOUNDS
        for cell, value in zip(block.cells, line.values, strict=True)
        if cell and NOT_STRICT in value.marks
    } or set(product(cells, bounds))  # where the bounds are columns
    has_bound = not names.isdisjoint(BOUNDS)
    ceiling = "the width of the range" if metric.is_regression else "1"
    notes = {
        **dict.fromkeys(reasons_not_strict(cells, marked), NOT_STRICT in marks),
        f"{PARTIAL} Some of the cell's runs failed; this is the mean of the others.": (
            PARTIAL in marks
        ),
        f"{FAILED}: no run of the cell finished.": any(v.text == FAILED for v in values),
        f"{VACUOUS}: the bound is {ceiling} in every run.": any(v.text == VACUOUS for v in values),
        "The generic floor leaves out the gate's own KL: it is there for comparison, and is no "
        "certificate.": "generic_floor" in names,
        loss_note(cells): metric.column == "test_loss",
        **dict.fromkeys(clipping_notes(cells), has_bound),
    }
    return [note for note, applies in notes.items() if note and applies] + cell_notes(cells)


def _values(blocks: list[Block]) -> list[Value]:
    return [value for block in blocks for line in block.lines for value in line.values]
