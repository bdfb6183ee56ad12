"""What each table says, ready for any of the renderers: CSV, LaTeX, HTML or the terminal."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from moebench.report.cells import Cell, Label, further_metrics
from moebench.report.names import LABEL_LEAK, LABEL_LEAK_NOTE, title
from moebench.report.statistics.differences import best_cells
from moebench.report.tables.layout import Column, Layout, Row
from moebench.report.text import listed, rounded_up

NOT_STRICT, PARTIAL = "†", "‡"
FAILED, VACUOUS = "failed", "vacuous"
BOUNDS = {
    "bound_catoni": "Catoni (Thm 3.3)",
    "bound_seeger": "Seeger (Thm 3.4)",
    "bound_rademacher": "Rademacher (Thm 4.4)",
    "bound_envelope": "Envelope",
    "bound_split": "Split",
    "bound_validation": "Validation",
    "bound_holdout": "Holdout",
    "generic_floor": "Generic floor",
}
_HEADLINES = ("bound_validation", "bound_split", "bound_envelope")
BOLD_NOTE = (
    "Not significantly worse than the row's lowest test loss (corrected paired t-test with "
    "Holm's method, at 5%); none where all tie."
)


@dataclass(frozen=True)
class Value:
    text: str = ""
    marks: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Line:
    name: str
    values: list[Value]  # one a column


@dataclass(frozen=True)
class Block:
    """The lines of one row of the layout."""

    labels: list[Label]
    cells: list[Cell | None]
    lines: list[Line]


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    blocks: list[Block]

    @property
    def has_bold(self) -> bool:
        return any(value.bold for block in self.blocks for value in _values(block))

    @property
    def notes(self) -> list[str]:
        return notes_on(self.blocks)


def loss_table(layout: Layout, digits: int) -> Table:
    """Table 1's lines: R_S, ±, R_T, ±."""
    return _table(layout, lambda row: _loss_lines(row, digits))


def bounds_table(layout: Layout, digits: int) -> Table:
    """The test loss, then each bound that any cell of the row has."""

    def lines(row: Row) -> list[Line]:
        bounds = [_line(name, row, _bound(name, digits)) for name in BOUNDS]
        certified = _line("epsilon_certified", row, _certified_epsilon)
        return [_line("R_T", row, _loss("test_loss", digits)), *_filled([*bounds, certified])]

    return _table(layout, lines)


def summary_table(layout: Layout, digits: int) -> Table:
    """The losses, any metrics, the gate's diagnostics, one certificate and the members' weights."""

    def lines(row: Row) -> list[Line]:
        metrics = further_metrics(filter(None, row.cells))
        further = [
            *(_line(name, row, _mean(name, digits)) for name in ("val_loss", *metrics)),
            _line("observed ε", row, _mean("epsilon_observed", 3)),
            _line("effective experts", row, _mean("effective_experts", 2)),
            *(_line(n, row, _headline(n, digits)) for n in reversed(_HEADLINES)),
            *_aggregation_lines(row, digits),
            _line("runs", row, _shortfall),
        ]
        return [*_loss_lines(row, digits), *_filled(further)]

    return _table(layout, lines)


def headline_bound(cell: Cell) -> str:
    """The one certificate shown for a cell, fixed beforehand: the least of several is invalid."""
    return next((bound for bound in _HEADLINES if cell.values(bound)), _HEADLINES[-1])


def is_strict(cell: Cell, bound: str) -> bool:
    """Whether the bound's rows are independent draws that nothing but the posterior saw."""
    needs_rows_alone = bound in ("bound_holdout", "bound_validation")
    return all(cell.values("rows_independent" if needs_rows_alone else "bounds_strict"))


def reasons_not_strict(cells: list[Cell]) -> list[str]:
    """A note for each reason why a bound is not strict, with the cells that it concerns."""
    concerned = defaultdict(list)
    for cell in cells:
        if any(cell.values(bound) and not is_strict(cell, bound) for bound in BOUNDS):
            for record in cell.records.values():
                if reason := record.details.get("not_strict_because"):
                    concerned[reason].append(cell)

    def where(some: list[Cell]) -> str:
        models, data_sets = {c.model for c in some}, {c.data_title for c in some}
        whose = f" for {listed(sorted(models))}" * (models != {c.model for c in cells})
        return whose + f" on {listed(sorted(data_sets))}" * (
            data_sets != {c.data_title for c in cells}
        )

    return [f"{NOT_STRICT} Not strict{where(some)}: {why}" for why, some in concerned.items()]


def notes_on(blocks: list[Block]) -> list[str]:
    """What a reader must know to read these blocks rightly."""
    cells = [cell for block in blocks for cell in block.cells if cell]
    values = [value for block in blocks for value in _values(block)]
    names = {line.name for block in blocks for line in block.lines}
    marks = "".join(value.marks for value in values)
    notes = {
        **dict.fromkeys(reasons_not_strict(cells), NOT_STRICT in marks),
        f"{PARTIAL} Some of the cell's runs failed; this is the mean of the others.": (
            PARTIAL in marks
        ),
        f"{FAILED}: no run of the cell finished.": any(v.text == FAILED for v in values),
        f"{VACUOUS}: the bound is 1 in every run.": any(v.text == VACUOUS for v in values),
        "The generic floor leaves out the gate's own KL: it is there for comparison, and is no "
        "certificate.": "generic_floor" in names,
        zero_one_note(cells): True,
        LABEL_LEAK_NOTE: any(cell.dataset == LABEL_LEAK for cell in cells),
    }
    return [note for note, applies in notes.items() if note and applies]


def zero_one_note(cells: Iterable[Cell]) -> str:
    """Why deterministic baselines may stand beside mixtures; empty if there is none."""
    names = listed(list(dict.fromkeys(cell.model for cell in cells if cell.is_deterministic)))
    return names and (
        f"For {names} the loss is the 0-1 error, which is what the probit loss is for the "
        "randomised mixture."
    )


Measure = Callable[[Cell], Value]


def _table(layout: Layout, lines: Callable[[Row], list[Line]]) -> Table:
    return Table(layout.columns, [Block(row.labels, row.cells, lines(row)) for row in layout.rows])


def _values(block: Block) -> list[Value]:
    return [value for line in block.lines for value in line.values]


def _line(name: str, row: Row, measure: Measure) -> Line:
    return Line(name, [measure(cell) if cell else Value() for cell in row.cells])


def _filled(lines: list[Line]) -> list[Line]:
    return [line for line in lines if any(value.text for value in line.values)]


def _fixed(number: float | None, digits: int) -> str:
    return "" if number is None else f"{number:.{digits}f}"


def _loss_lines(row: Row, digits: int) -> list[Line]:
    best = best_cells(filter(None, row.cells))
    test_loss = _loss("test_loss", digits)
    return [
        _line("R_S", row, _loss("train_loss", digits)),
        _line("±", row, lambda cell: Value(_fixed(cell.std("train_loss"), digits))),
        _line("R_T", row, lambda c: Value(test_loss(c).text, test_loss(c).marks, c in best)),
        _line("±", row, lambda cell: Value(_fixed(cell.std("test_loss"), digits))),
    ]


def _aggregation_lines(row: Row, digits: int) -> list[Line]:
    weights = {cell: cell.member_weights() for cell in row.cells if cell}
    members = dict.fromkeys(member for by_member in weights.values() for member in by_member)
    if not members:
        return []

    def weight(member: str) -> Measure:
        return lambda cell: Value(
            _fixed(statistics.mean(weights[cell][member]), 3) if member in weights[cell] else ""
        )

    return [
        _line("squared, train", row, _mean("train_squared_loss", digits)),
        _line("squared, test", row, _mean("test_squared_loss", digits)),
        *(_line(f"weight, {member_title(name)}", row, weight(name)) for name in members),
    ]


def member_title(member: str) -> str:
    return title("epsilon", float(member))


def _mean(metric: str, digits: int) -> Measure:
    return lambda cell: Value(_fixed(cell.mean(metric), digits))


def _loss(metric: str, digits: int) -> Measure:
    def measure(cell: Cell) -> Value:
        if not cell.records:
            return Value(FAILED)
        is_partial = len(cell.records) < len(cell.entries)
        return Value(_fixed(cell.mean(metric), digits), PARTIAL if is_partial else "")

    return measure


def _bound(name: str, digits: int) -> Measure:
    def measure(cell: Cell) -> Value:
        mean = cell.mean(name)
        if mean is None:
            return Value()
        if min(cell.values(name)) >= 1:
            return Value(VACUOUS)
        return Value(rounded_up(mean, digits), "" if is_strict(cell, name) else NOT_STRICT)

    return measure


def _headline(name: str, digits: int) -> Measure:
    return lambda cell: _bound(name, digits)(cell) if headline_bound(cell) == name else Value()


def _certified_epsilon(cell: Cell) -> Value:
    mean = cell.mean("epsilon_certified")
    return Value() if mean is None else Value(rounded_up(mean, 3))


def _shortfall(cell: Cell) -> Value:
    finished, planned = len(cell.records), len(cell.entries)
    return Value(f"{finished} of {planned}" if finished < planned else "")
