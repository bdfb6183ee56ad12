"""What the files, the page and the terminal all show of a plan and its records."""

from moebench.report.cells import CellRuns, by_task, cells_of, compares_routers, with_one_softmax
from moebench.report.contenders import contender_titles
from moebench.report.layout import lay_out
from moebench.report.majority import majority_warnings
from moebench.report.metric import functions_of, table_metric
from moebench.report.selection import chosen_cells
from moebench.report.statistics.comparison import compare_with_published
from moebench.report.statistics.differences import differences_from_no_ldp
from moebench.report.statistics.pairs import leader_findings, paired_families
from moebench.report.statistics.ranks import rank_contenders
from moebench.results.folder import Results

REGRESSION_SUFFIX = "_regression"


class Analysis:
    """Of one task, so that no mean, rank or axis has both an error rate and an RMSE.

    `planned` has all the task's cells. `cells` has those to show, after `select`, with one softmax.
    """

    def __init__(self, results: Results, planned: list[CellRuns], is_alone: bool = True) -> None:
        self.results, self.options, self.planned = results, results.table, planned
        self.is_regression = any(cell.is_regression for cell in planned)
        # Beside the other task, it has a name, and a regression's files a suffix.
        self.task = "" if is_alone else "regression" if self.is_regression else "classification"
        self.suffix = REGRESSION_SUFFIX * (self.task == "regression")
        self.cells = with_one_softmax(chosen_cells(planned, results.select))
        self.metric = table_metric(self.options, functions_of(planned), self.is_regression)
        self.layout = lay_out(self.cells, self.options)
        self.comparisons = compare_with_published(with_one_softmax(planned))
        self.differences = differences_from_no_ldp(self.cells, self.metric)
        self.pairs = paired_families(self.cells, self.metric)
        self.names = contender_titles(self.cells)
        self.leaders = leader_findings(self.cells, self.pairs, self.names)
        self.compares_routers = compares_routers(self.cells)
        self.ranking = rank_contenders(self.cells, self.metric)
        self.warnings = majority_warnings(self.cells, self.names)  # the plan has the others


def analyses_of(results: Results) -> list[Analysis]:
    """One for each task that the plan has."""
    tasks = by_task(cells_of(results))
    return [Analysis(results, cells, is_alone=len(tasks) == 1) for cells in tasks]
