"""What each table says."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns, further_metrics
from moebench.report.certificates import (
    BOUNDS,
    HEADLINES,
    NOT_STRICT,
    headline_bound,
    is_strict,
    is_vacuous,
)
from moebench.report.layout import Row, TableLayout
from moebench.report.metric import TEST_LOSS, TableMetric
from moebench.report.names import title
from moebench.report.notes import undefined_notes
from moebench.report.selection import chosen_keys, selection_notes, tally
from moebench.report.statistics.differences import best_cells
from moebench.report.tables.table import FAILED, PARTIAL, VACUOUS, Block, Line, ReportTable, Value
from moebench.report.text import rounded_up

Measure = Callable[[CellRuns], Value]
_SYMBOLS = {"train_loss": "R_S", "test_loss": "R_T"}


def main_table(analysis: Analysis) -> ReportTable:
    """In the paper's style it has Table 1's lines: R_S, ±, R_T, ±."""
    metric, digits = analysis.metric, analysis.options.decimals
    if analysis.options.style == "compact":
        return compact_table(analysis, analysis.layout, digits)

    def lines(row: Row) -> list[Line]:
        return _metric_lines(row, metric, digits) + _choices(row)

    shown = [each.column for each in (metric.on_training_rows, metric) if each]
    return _table(analysis, metric, lines, shown)


def compact_table(analysis: Analysis, layout: TableLayout, digits: int) -> ReportTable:
    """A line a row, of mean ± standard deviation, above the mean ranks."""
    metric, ranking = analysis.metric, analysis.ranking

    def block(row: Row) -> Block:
        line = _line(metric.column, row, _with_spread(_marked(row, metric, digits), metric, digits))
        return Block(row.labels, row.cells, [line])

    foot = _mean_ranks(analysis, layout)
    remarks = [f"Mean ± standard deviation of the {metric.title}; {metric.better} is better."]
    remarks += [ranking.omissions] if foot and ranking and ranking.omissions else []
    remarks += selection_notes(analysis.cells, with_tally=True)
    remarks += undefined_notes(analysis.cells, [metric.column])
    return ReportTable(layout.columns, list(map(block, layout.rows)), metric, True, foot, remarks)


def compact_certificates(analysis: Analysis) -> ReportTable | None:
    """The validation bound, which models of every kind may have, to go below a compact table."""
    name, layout = "bound_validation", analysis.layout
    if analysis.metric.column == name or not any(cell.values(name) for cell in analysis.cells):
        return None
    bound = _bound(name, analysis.options.decimals)
    blocks = [Block(row.labels, row.cells, [_line(name, row, bound)]) for row in layout.rows]
    return ReportTable(layout.columns, blocks, TableMetric(name), is_compact=True)


def bounds_table(analysis: Analysis) -> ReportTable:
    """The test loss, then each bound that any cell of the row has."""
    digits = analysis.options.decimals

    def lines(row: Row) -> list[Line]:
        bounds = [_line(name, row, _bound(name, digits)) for name in BOUNDS]
        certified = _line("epsilon_certified", row, _certified_epsilon)
        return [_line("R_T", row, _result("test_loss", digits)), *_filled([*bounds, certified])]

    return _table(analysis, TEST_LOSS, lines)


def summary_table(analysis: Analysis) -> ReportTable:
    """The metrics, the choices, the gate's diagnostics, a certificate and the members' weights."""
    metric, digits = analysis.metric, analysis.options.decimals

    def lines(row: Row) -> list[Line]:
        first = _metric_lines(row, metric, digits)
        metrics = ["train_loss", "val_loss", "test_loss", *further_metrics(filter(None, row.cells))]
        further = [
            *_choices(row),
            *(_line(_SYMBOLS.get(name, name), row, _mean(name, digits)) for name in metrics),
            _line("observed ε", row, _mean("epsilon_observed", 3)),
            _line("effective experts", row, _mean("effective_experts", 2)),
            *(_line(name, row, _headline(name, digits)) for name in reversed(HEADLINES)),
            *_aggregation_lines(row, digits),
            _line("runs", row, _shortfall),
        ]
        shown = {line.name for line in first}
        return [*first, *(line for line in _filled(further) if line.name not in shown)]

    return _table(analysis, metric, lines, further_metrics(analysis.cells))


def _table(
    analysis: Analysis,
    metric: TableMetric,
    lines: Callable[[Row], list[Line]],
    columns: Sequence[str] = (),
) -> ReportTable:
    """`columns` are those of runs.csv that it shows and that may be undefined."""
    blocks = [Block(row.labels, row.cells, lines(row)) for row in analysis.layout.rows]
    remarks = selection_notes(analysis.cells, with_tally=False)
    remarks += undefined_notes(analysis.cells, columns)
    return ReportTable(analysis.layout.columns, blocks, metric, remarks=remarks)


def _line(name: str, row: Row, measure: Measure) -> Line:
    return Line(name, [measure(cell) if cell else Value() for cell in row.cells])


def _filled(lines: list[Line]) -> list[Line]:
    return [line for line in lines if any(value.text for value in line.values)]


def _fixed(number: float | None, digits: int) -> str:
    return "" if number is None else f"{number:.{digits}f}"


def _metric_lines(row: Row, metric: TableMetric, digits: int) -> list[Line]:
    def pair(column: str, measure: Measure) -> list[Line]:
        spread = _line("±", row, lambda cell: Value(_fixed(cell.std(column), digits)))
        return [_line(_SYMBOLS.get(column, column), row, measure), spread]

    train = metric.on_training_rows
    above = pair(train.column, _result(train.column, digits)) if train else []
    return above + pair(metric.column, _marked(row, metric, digits))


def _choices(row: Row) -> list[Line]:
    def chosen(key: str) -> Measure:
        return lambda cell: Value(tally([cell], key))

    return [_line(f"chosen {k}", row, chosen(k)) for k in chosen_keys(filter(None, row.cells))]


def _mean_ranks(analysis: Analysis, layout: TableLayout) -> list[Line]:
    """Empty unless each contender that was ranked has a column to itself."""
    standings = analysis.ranking.standings if analysis.ranking else []
    column_of = {cell: i for row in layout.rows for i, cell in enumerate(row.cells)}
    places = [{column_of[cell] for cell in each.contender.cells} for each in standings]
    ranks = {min(place): each.mean_rank for place, each in zip(places, standings, strict=True)}
    if not ranks or sum(map(len, places)) > len(ranks):
        return []
    return [Line("mean rank", [Value(_fixed(ranks.get(i), 2)) for i in range(len(layout.columns))])]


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
        *(_line(f"weight, {title('epsilon', float(name))}", row, weight(name)) for name in members),
    ]


def _mean(metric: str, digits: int) -> Measure:
    return lambda cell: Value(_fixed(cell.mean(metric), digits))


def _result(column: str, digits: int) -> Measure:
    """The mean, with the marks of failed runs; a bound is shown as bounds are."""
    plain = _bound(column, digits) if column in BOUNDS else _mean(column, digits)

    def measure(cell: CellRuns) -> Value:
        if not cell.records:
            return Value(FAILED)
        value = _certified_epsilon(cell) if column == "epsilon_certified" else plain(cell)
        is_partial = bool(value.text) and len(cell.records) < len(cell.entries)
        return replace(value, marks=value.marks + PARTIAL * is_partial)

    return measure


def _marked(row: Row, metric: TableMetric, digits: int) -> Measure:
    best, result = best_cells(filter(None, row.cells), metric), _result(metric.column, digits)
    return lambda cell: replace(result(cell), bold=cell in best)


def _with_spread(mean: Measure, metric: TableMetric, digits: int) -> Measure:
    def measure(cell: CellRuns) -> Value:
        value, spread = mean(cell), _fixed(cell.std(metric.column), digits)
        return value if value.text == VACUOUS else replace(value, spread=spread)

    return measure


def _bound(name: str, digits: int) -> Measure:
    def measure(cell: CellRuns) -> Value:
        mean = cell.mean(name)
        if mean is None:
            return Value()
        if is_vacuous(cell, name):
            return Value(VACUOUS)
        return Value(rounded_up(mean, digits), "" if is_strict(cell, name) else NOT_STRICT)

    return measure


def _headline(name: str, digits: int) -> Measure:
    return lambda cell: _bound(name, digits)(cell) if headline_bound(cell) == name else Value()


def _certified_epsilon(cell: CellRuns) -> Value:
    mean = cell.mean("epsilon_certified")
    return Value() if mean is None else Value(rounded_up(mean, 3))


def _shortfall(cell: CellRuns) -> Value:
    finished, planned = len(cell.records), len(cell.entries)
    return Value(f"{finished} of {planned}" if finished < planned else "")
