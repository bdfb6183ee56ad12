"""What each table says."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns, further_metrics, member_label
from moebench.report.certificates import (
    BOUNDS,
    HEADLINES,
    NOT_STRICT,
    headline_bound,
    is_strict,
    is_vacuous,
)
from moebench.report.layout import Row, TableLayout
from moebench.report.metric import OF_REGRESSIONS, SIDES, TableMetric
from moebench.report.names import listed_titles, title, titles
from moebench.report.notes import draws_its_answer, undefined_notes
from moebench.report.selection import chosen_keys, selection_notes, tally
from moebench.report.statistics.differences import best_cells
from moebench.report.tables.table import FAILED, PARTIAL, VACUOUS, Block, Line, ReportTable, Value
from moebench.report.text import rounded_up
from moebench.report.units import number_text

Measure = Callable[[CellRuns, str, int], Value]  # of a cell's column, to so many digits
_SYMBOLS = {"train_loss": "R_S", "test_loss": "R_T"}


def main_table(analysis: Analysis) -> ReportTable:
    """In the paper's style it has Table 1's lines: R_S, ±, R_T, ±."""
    metric, digits = analysis.metric, analysis.options.decimals
    if analysis.options.style == "compact":
        return compact_table(analysis, analysis.layout, digits)
    shown = [each.column for each in (metric.on_training_rows, metric) if each]
    return _table(analysis, metric, _main_lines, shown)


def compact_table(analysis: Analysis, layout: TableLayout, digits: int) -> ReportTable:
    """A line a row, of mean ± standard deviation, above the mean ranks."""
    metric, ranking = analysis.metric, analysis.ranking

    def with_spread(cell: CellRuns | None, value: Value) -> Value:
        if not cell or value.text == VACUOUS:
            return value
        return replace(value, spread=_std(cell, metric.column, digits).text)

    def block(row: Row) -> Block:
        values = list(map(with_spread, row.cells, _marked(row, metric, digits).values))
        return Block(row.labels, row.cells, [Line(metric.column, values)])

    foot = _mean_ranks(analysis, layout)
    remarks = [f"Mean ± standard deviation of the {metric.title}; {metric.better} is better."]
    remarks += [ranking.omissions] if foot and ranking and ranking.omissions else []
    remarks += selection_notes(analysis.cells, with_tally=True)
    remarks += undefined_notes(analysis.cells, [metric.column])
    return ReportTable(layout.columns, list(map(block, layout.rows)), metric, True, foot, remarks)


def further_compact_tables(analysis: Analysis) -> list[ReportTable]:
    """To go below a compact table: a regression's other figures, and the validation bound."""
    layout, digits, cells = analysis.layout, analysis.options.decimals, analysis.cells

    def table(name: str) -> ReportTable:
        blocks = [Block(r.labels, r.cells, [_line(r, _mean, name, digits)]) for r in layout.rows]
        return ReportTable(layout.columns, blocks, analysis.metric.of(name), is_compact=True)

    return [
        table(name)
        for name in (*_beside_the_rmse(cells), "bound_validation")
        if name != analysis.metric.column and any(cell.values(name) for cell in cells)
    ]


def _beside_the_rmse(cells: list[CellRuns]) -> list[str]:
    """No column for classes."""
    of_densities = ["test_nll", "test_coverage"] * any(cell.is_regression for cell in cells)
    return ["test_error"] * draws_its_answer(cells) + of_densities


def all_bounds_table(analysis: Analysis) -> ReportTable:
    return _table(analysis, analysis.metric.of("test_loss"), _bounds_lines)


def bounds_table(analysis: Analysis) -> ReportTable:
    return _without_vacuous(all_bounds_table(analysis))


def summary_table(analysis: Analysis) -> ReportTable:
    columns = further_metrics(analysis.cells)
    return _without_vacuous(_table(analysis, analysis.metric, _summary_lines, columns))


def _without_vacuous(table: ReportTable) -> ReportTable:
    """Less the lines that are vacuous throughout, but for that of its own metric."""
    blocks, places = [], defaultdict(list)
    for block in table.blocks:
        kept = []
        for line in block.lines:
            if {v.text for v in line.values} - {""} == {
                VACUOUS
            } and line.name != table.metric.column:
                places[line.name].append(titles(block.labels))
            else:
                kept.append(line)
        blocks.append(replace(block, lines=kept))
    remaining = {line.name for block in blocks for line in block.lines}
    names = [
        name + f" on {listed_titles(places[bound])}" * (bound in remaining)
        for bound, name in BOUNDS.items()
        if bound in places
    ]
    note = [f"Left out, as vacuous in every run: {'; '.join(names)}."] * bool(names)
    return replace(table, blocks=blocks, remarks=table.remarks + note)


def _table(
    analysis: Analysis,
    metric: TableMetric,
    lines: Callable[[Row, TableMetric, int], list[Line]],
    columns: Sequence[str] = (),
) -> ReportTable:
    """`columns` are those of runs.csv that it shows and that may be undefined."""
    layout, digits = analysis.layout, analysis.options.decimals

    def block(row: Row) -> Block:
        every = lines(row, metric, digits)
        is_tested = any(cell.has_test_rows for cell in row.cells if cell)
        return Block(row.labels, row.cells, every if is_tested else _filled(every) or every)

    blocks = list(map(block, layout.rows))
    remarks = selection_notes(analysis.cells, with_tally=False)
    remarks += undefined_notes(analysis.cells, columns)
    return ReportTable(layout.columns, blocks, metric, remarks=remarks)


def _main_lines(row: Row, metric: TableMetric, digits: int) -> list[Line]:
    others = _beside_the_rmse(list(filter(None, row.cells))) * (metric.column == "test_loss")
    further = _filled([_line(row, _mean, name, digits) for name in others])
    return _metric_lines(row, metric, digits) + further + _choices(row)


def _metric_lines(row: Row, metric: TableMetric, digits: int) -> list[Line]:
    lines = [_marked(row, metric, digits), _line(row, _std, metric.column, digits, "±")]
    if not (train := metric.on_training_rows):
        return lines
    mean = _line(row, _result, train.column, digits)
    return [mean, _line(row, _std, train.column, digits, "±"), *lines]


def _choices(row: Row) -> list[Line]:
    return [
        Line(f"chosen {key}", [Value(tally([cell], key) if cell else "") for cell in row.cells])
        for key in chosen_keys(filter(None, row.cells))
    ]


def _bounds_lines(row: Row, metric: TableMetric, digits: int) -> list[Line]:
    """The test loss, then each bound that any cell of the row has."""
    names = (*["test_clipped_loss"] * metric.is_regression, *BOUNDS, "epsilon_certified")
    bounds = [_line(row, _mean, name, digits) for name in names]
    return [_line(row, _result, metric.column, digits), *_filled(bounds)]


def _summary_lines(row: Row, metric: TableMetric, digits: int) -> list[Line]:
    """The metrics, the choices, the gate's diagnostics, a certificate and the members' weights."""
    first, cells = _metric_lines(row, metric, digits), list(filter(None, row.cells))
    metrics = ["train_loss", "val_loss", "test_loss", *_beside_the_rmse(cells)]
    if not any(cell.has_test_rows for cell in cells):
        metrics += ["val_nll", "val_coverage"]
    metrics += further_metrics(cells)
    # Only where sparsity is in question, so that the usual summary stays short.
    is_routed = any(cell.averages or cell.has_gate_without_epsilon for cell in cells)
    further = [
        *_choices(row),
        *(_line(row, _mean, name, digits) for name in metrics),
        _line(row, _mean, "epsilon_observed", 3, "observed ε"),
        _line(row, _mean, "effective_experts", 2, "effective experts"),
        *[_line(row, _mean, "experts_per_row", 2, "experts a row")] * is_routed,
        *(_line(row, _headline, name, digits) for name in reversed(HEADLINES)),
    ]
    if members := dict.fromkeys(member for cell in cells for member in cell.member_weights()):
        further += [
            _line(row, _mean, "train_squared_loss", digits, "squared, train"),
            _line(row, _mean, "test_squared_loss", digits, "squared, test"),
            *(_line(row, _weight, m, 3, f"weight, {title(*member_label(m))}") for m in members),
        ]
    further.append(Line("runs", list(map(_shortfall, row.cells))))
    shown = {line.name for line in first}
    return [*first, *(line for line in _filled(further) if line.name not in shown)]


def _line(row: Row, measure: Measure, column: str, digits: int, name: str = "") -> Line:
    values = [measure(cell, column, digits) if cell else Value() for cell in row.cells]
    side, _, rest = column.partition("_")
    is_regression = any(cell.is_regression for cell in row.cells if cell)
    is_titled = is_regression and not name and side in SIDES and rest in OF_REGRESSIONS
    shown = TableMetric(column, is_regression=True).title * is_titled
    return Line(name or _SYMBOLS.get(column, column), values, shown)


def _marked(row: Row, metric: TableMetric, digits: int) -> Line:
    """With the row's best in bold."""
    best = best_cells(filter(None, row.cells), metric)
    line = _line(row, _result, metric.column, digits)
    pairs = zip(row.cells, line.values, strict=True)
    return replace(line, values=[replace(value, bold=cell in best) for cell, value in pairs])


def _filled(lines: list[Line]) -> list[Line]:
    return [line for line in lines if any(value.text for value in line.values)]


def _mean_ranks(analysis: Analysis, layout: TableLayout) -> list[Line]:
    """Empty unless each contender that was ranked has a column to itself."""
    standings = analysis.ranking.standings if analysis.ranking else []
    column_of = {cell: i for row in layout.rows for i, cell in enumerate(row.cells)}
    places = [{column_of[cell] for cell in each.contender.cells} for each in standings]
    ranks = {min(place): each.mean_rank for place, each in zip(places, standings, strict=True)}
    if not ranks or sum(map(len, places)) > len(ranks):
        return []
    return [Line("mean rank", [_fixed(ranks.get(i), 2) for i in range(len(layout.columns))])]


def _fixed(number: float | None, digits: int) -> Value:
    return Value("" if number is None else f"{number:.{digits}f}")


def _number(number: float | None, cell: CellRuns, column: str, digits: int, up: bool) -> Value:
    if number is None:
        return Value()
    return Value(number_text(number, cell, column, digits, up), is_scaled=cell.is_regression)


def _mean(cell: CellRuns, column: str, digits: int) -> Value:
    """That of a bound is rounded up, and marked unless it is strict."""
    mean = cell.mean(column)
    if mean is not None and column == "epsilon_certified":
        return Value(rounded_up(mean, 3))
    value = _number(mean, cell, column, digits, up=column in BOUNDS)
    if mean is None or column not in BOUNDS:
        return value
    if is_vacuous(cell, column):
        return Value(VACUOUS)
    return replace(value, marks="" if is_strict(cell, column) else NOT_STRICT)


def _result(cell: CellRuns, column: str, digits: int) -> Value:
    """The mean, with the marks of failed runs."""
    if not cell.records:
        return Value(FAILED)
    value = _mean(cell, column, digits)
    is_partial = bool(value.text) and len(cell.records) < len(cell.entries)
    return replace(value, marks=value.marks + PARTIAL * is_partial)


def _std(cell: CellRuns, column: str, digits: int) -> Value:
    return _number(cell.std(column), cell, column, digits, up=False)


def _headline(cell: CellRuns, bound: str, digits: int) -> Value:
    return _mean(cell, bound, digits) if headline_bound(cell) == bound else Value()


def _weight(cell: CellRuns, member: str, digits: int) -> Value:
    weights = cell.member_weights().get(member)
    return _fixed(statistics.mean(weights) if weights else None, digits)


def _shortfall(cell: CellRuns | None) -> Value:
    finished, planned = (len(cell.records), len(cell.entries)) if cell else (0, 0)
    return Value(f"{finished} of {planned}" if finished < planned else "")
