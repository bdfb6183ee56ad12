"""Where a sweep compares routers: each contender's loss, certificate and use of its experts."""

import statistics

from moebench.core.errors import counted
from moebench.report.analysis import Analysis
from moebench.report.cells import LEADING_KEYS, CellRuns, grouped, swept_keys
from moebench.report.certificates import NOT_STRICT, is_strict, is_vacuous
from moebench.report.contenders import Contender, contenders_of
from moebench.report.names import LABEL_LEAK, WORD, listed_titles
from moebench.report.notes import undefined_notes
from moebench.report.selection import selection_notes
from moebench.report.statistics.ranks import LEAST_DATA_SETS, fullest_table
from moebench.report.tables.sheets import Sheet, cell_note, setting_fields
from moebench.report.tables.table import FAILED, PARTIAL, VACUOUS, Block, Line, ReportTable, Value
from moebench.report.text import rounded_up

_LOG_LOSS, _BOUND = "test_neg_log_loss", "bound_validation"
_HEADINGS = {  # of two lines each, so that the table fits a terminal
    "test_loss": ("test", "loss"),
    _LOG_LOSS: ("log", "loss"),
    _BOUND: ("val.", "bound"),
    "effective_experts": ("effective", "experts"),
    "experts_per_row": ("experts", "a row"),
}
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
    rows = [
        [
            *setting_fields(cell.settings, keys),
            *(len(cell.records), len(cell.failures()), ranks.get(cell)),
            *(_mean([cell], column) for column in _HEADINGS),
            is_strict(cell, _BOUND) if cell.values(_BOUND) else None,
            cell_note(cell),
        ]
        for cell in analysis.cells
    ]
    figures = ["test_log_loss" if column == _LOG_LOSS else column for column in _HEADINGS]
    return [*keys, "runs", "failed", "mean_rank", *figures, "rows_independent", "note"], rows


def _rows(analysis: Analysis) -> list[Rows]:
    """For each data set."""
    contender_of = {cell: each for each in contenders_of(analysis.cells) for cell in each.cells}
    return [
        {contender_of[cell]: [cell] for cell in cells}
        for cells in grouped(analysis.cells, lambda cell: cell.data_title)
    ]


def _ranks(analysis: Analysis) -> dict[CellRuns, float]:
    standings = analysis.ranking.standings if analysis.ranking else []
    return {cell: each.mean_rank for each in standings for cell in each.contender.cells}


def _table(
    analysis: Analysis, heading: str, rows: Rows, ranks: dict[CellRuns, float], remarks: list[str]
) -> ReportTable:
    every = [cell for cells in rows.values() for cell in cells]
    columns = [column for column in _HEADINGS if any(cell.values(column) for cell in every)]
    columns = columns or ["test_loss"]
    digits = analysis.options.digits or 3

    def block(contender: Contender, cells: list[CellRuns]) -> Block:
        rank = Value(f"{ranks[cells[0]]:.2f}" if cells[0] in ranks else "")
        values = [rank] * bool(ranks) + [_value(cells, column, digits) for column in columns]
        return Block(contender.labels, [*cells], [Line("", values)])

    headings = [("mean", "rank")] * bool(ranks) + [_HEADINGS[column] for column in columns]
    remarks = [*remarks, *selection_notes(every, with_tally=False)]
    return ReportTable(
        [Contender([(WORD, word) for word in words], []) for words in headings],
        [block(*row) for row in rows.items()],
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
    return 0.0 - statistics.mean(means) if column == _LOG_LOSS else statistics.mean(means)


def _value(cells: list[CellRuns], column: str, digits: int) -> Value:
    if (mean := _mean(cells, column)) is None:
        return Value(FAILED * (column == "test_loss"))
    if column == _BOUND:
        if all(is_vacuous(cell, column) for cell in cells):
            return Value(VACUOUS)
        is_loose = not all(is_strict(cell, column) for cell in cells)
        return Value(rounded_up(mean, digits), NOT_STRICT * is_loose)
    is_partial = column == "test_loss" and any(cell.failures() for cell in cells)
    return Value(f"{mean:.{2 if 'experts' in column else digits}f}", PARTIAL * is_partial)
