"""Where a sweep compares routers: each contender's loss, certificate and use of its experts."""

import math
import statistics

from moebench.core.errors import counted
from moebench.report.analysis import Analysis
from moebench.report.cells import LEADING_KEYS, CellRuns, grouped, swept_keys
from moebench.report.certificates import NOT_STRICT, clipping_notes, is_strict, is_vacuous
from moebench.report.contenders import Contender, contenders_of
from moebench.report.names import LABEL_LEAK, WORD, listed_titles
from moebench.report.notes import undefined_notes
from moebench.report.selection import selection_notes
from moebench.report.statistics.ranks import LEAST_DATA_SETS, fullest_table
from moebench.report.tables.sheets import Sheet, cell_note, setting_fields
from moebench.report.tables.table import FAILED, PARTIAL, VACUOUS, Block, Line, ReportTable, Value
from moebench.report.text import rounded_up
from moebench.report.units import number_text

_LOG_LOSS, _BOUND = "test_neg_log_loss", "bound_validation"
_HEADINGS = {  # of two lines each, so that the table fits a terminal
    "test_loss": ("test", "loss"),
    _LOG_LOSS: ("log", "loss"),
    _BOUND: ("val.", "bound"),
    "effective_experts": ("effective", "experts"),
    "experts_per_row": ("experts", "a row"),
}
_OF_DENSITIES = {"test_nll": ("test", "NLL"), "test_coverage": ("90%", "coverage")}
_RELATIVE = {"test_loss": "RMSE", "test_nll": "NLL", _BOUND: "bound"}
_RELATIVE_NOTE = (
    "The routers' relative figures take as a data set's unit the test RMSE of answering with the "
    "training rows' mean; those of the RMSE and the bound are geometric means."
)
Rows = dict[Contender, list[CellRuns]]  # a cell for each data set that is shown


def routers_table(analysis: Analysis) -> ReportTable | None:
    """The means over the data sets, the best mean rank first."""
    if not analysis.compares_routers:
        return None
    planned = _rows(analysis)
    contenders = list(dict.fromkeys(contender for each in planned for contender in each))
    every = [{c: cell for c, (cell,) in each.items() if cell.records} for each in planned]
    counting = [each for each in every if any(c.dataset != LABEL_LEAK for c in each.values())]
    least = LEAST_DATA_SETS if analysis.ranking else 1
    if not (shown := fullest_table(contenders, counting or every, least)):
        return None
    kept = [each for each in counting or every if each.keys() >= {*shown}]
    left_out = [cell.data_title for each in every if each not in kept for cell in each.values()]
    left_out += [contender.title for contender in contenders if contender not in shown]

    ranks, ranking = _ranks(analysis), analysis.ranking
    rows = {contender: [each[contender] for each in kept] for contender in shown}
    rows = dict(sorted(rows.items(), key=lambda row: ranks.get(row[1][0], len(ranks))))
    remarks = []
    if ranking:
        remarks.append(f"The routers' ranks are by {ranking.metric.title}; 1 is best.")
    if kept[1:] and any(cell.values(_BOUND) for cell in analysis.cells):
        remarks.append(
            "A mean of validation bounds over data sets is no certificate: each bound holds for "
            "one run."
        )
    remarks += [_RELATIVE_NOTE] * (analysis.is_regression and len(kept) > 1)
    if left_out:
        names = listed_titles(list(dict.fromkeys(left_out)))
        remarks.append(f"The routers' table leaves out {names}; routers.csv has them.")
    cells = rows[shown[0]]
    over = counted(len(kept), "data set") + " or variants" * any(c.data_keys for c in cells)
    heading = f"Routers, means over {over}" if kept[1:] else f"Routers on {cells[0].data_title}"
    return _table(analysis, heading, rows, ranks, remarks)


def routers_by_data_set(analysis: Analysis) -> list[ReportTable]:
    """Empty for a single data set, which `routers_table` shows as it is."""
    every = _rows(analysis) if analysis.compares_routers else []
    return [
        _table(analysis, next(iter(rows.values()))[0].data_title, rows, {}, [])
        for rows in (every if every[1:] else [])
    ]


def routers_sheet(analysis: Analysis) -> Sheet:
    keys, ranks = [*LEADING_KEYS, *swept_keys(analysis.cells)], _ranks(analysis)
    columns = list(_headings(analysis, is_relative=False))
    rows = [
        [
            *setting_fields(cell.settings, keys),
            *(len(cell.records), len(cell.failures()), ranks.get(cell)),
            *(_mean([cell], column) for column in columns),
            is_strict(cell, _BOUND) if cell.values(_BOUND) else None,
            cell_note(cell),
        ]
        for cell in analysis.cells
    ]
    figures = ["test_log_loss" if column == _LOG_LOSS else column for column in columns]
    return [*keys, "runs", "failed", "mean_rank", *figures, "rows_independent", "note"], rows


def _rows(analysis: Analysis) -> list[Rows]:
    """For each data set."""
    contender_of = {cell: each for each in contenders_of(analysis.cells) for cell in each.cells}
    return [
        {contender_of[cell]: [cell] for cell in cells}
        for cells in grouped(analysis.cells, lambda cell: cell.data_title)
    ]


def _headings(analysis: Analysis, is_relative: bool) -> dict[str, tuple[str, str]]:
    if not analysis.is_regression:
        return _HEADINGS
    headings = {"test_loss": ("test", "RMSE"), **_OF_DENSITIES}
    headings |= {k: words for k, words in _HEADINGS.items() if k not in ("test_loss", _LOG_LOSS)}
    return headings | {k: ("relative", word) for k, word in _RELATIVE.items() if is_relative}


def _ranks(analysis: Analysis) -> dict[CellRuns, float]:
    standings = analysis.ranking.standings if analysis.ranking else []
    return {cell: each.mean_rank for each in standings for cell in each.contender.cells}


def _table(
    analysis: Analysis, heading: str, rows: Rows, ranks: dict[CellRuns, float], remarks: list[str]
) -> ReportTable:
    every = [cell for cells in rows.values() for cell in cells]
    words = _headings(analysis, is_relative=len(every) > len(rows))
    columns = [column for column in words if any(cell.values(column) for cell in every)]
    columns = columns or ["test_loss"]
    digits = analysis.options.digits or 3

    def block(contender: Contender, cells: list[CellRuns]) -> Block:
        rank = Value(f"{ranks[cells[0]]:.2f}" if cells[0] in ranks else "")
        values = [rank] * bool(ranks) + [_value(cells, column, digits) for column in columns]
        return Block(contender.labels, [*cells], [Line("", values)])

    headings = [("mean", "rank")] * bool(ranks) + [words[column] for column in columns]
    remarks = [*remarks, *selection_notes(every, with_tally=False)]
    remarks += clipping_notes(every) * (_BOUND in columns)
    return ReportTable(
        [Contender([(WORD, word) for word in words], []) for words in headings],
        [block(*row) for row in rows.items()],
        analysis.metric.of("test_loss"),
        is_compact=True,
        remarks=remarks + undefined_notes(every, [_LOG_LOSS]),
        heading=heading,
        bounds=("bound_validation",),
    )


def _mean(cells: list[CellRuns], column: str) -> float | None:
    """None unless every cell has the column: a mean over fewer data sets would not compare."""
    means = [mean for cell in cells if (mean := cell.mean(column)) is not None]
    if len(means) < len(cells):
        return None
    if cells[1:] and cells[0].is_regression and column in _RELATIVE:
        return _relative_mean(cells, means, column)
    return 0.0 - statistics.mean(means) if column == _LOG_LOSS else statistics.mean(means)


def _relative_mean(cells: list[CellRuns], means: list[float], column: str) -> float | None:
    """A plain mean of RMSEs would be that of the target with the smallest unit."""
    units = [
        statistics.fmean(record.details["majority_error"] for record in cell.records.values())
        for cell in cells
    ]
    if not all(units):
        return None
    pairs = list(zip(means, units, strict=True))
    if column == "test_nll":
        return statistics.fmean(mean - math.log(unit) for mean, unit in pairs)
    return math.prod((mean / unit) ** (1 / len(pairs)) for mean, unit in pairs)


def _value(cells: list[CellRuns], column: str, digits: int) -> Value:
    if (mean := _mean(cells, column)) is None:
        return Value(FAILED * (column == "test_loss" and not all(c.records for c in cells)))
    cell, digits = cells[0], 2 if "experts" in column else digits
    if cells[1:]:
        text = rounded_up(mean, digits) if column == _BOUND else f"{mean:.{digits}f}"
    else:
        text = number_text(mean, cell, column, digits, up=column == _BOUND)
    if column == _BOUND:
        if all(is_vacuous(cell, column) for cell in cells):
            return Value(VACUOUS)
        is_loose = not all(is_strict(cell, column) for cell in cells)
        return Value(text, NOT_STRICT * is_loose, is_scaled=cell.is_regression)
    is_partial = column == "test_loss" and any(cell.failures() for cell in cells)
    return Value(text, PARTIAL * is_partial, is_scaled=cell.is_regression)
