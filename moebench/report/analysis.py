"""What the files, the page and the terminal all show of a plan and its records."""

from functools import cached_property

from moebench.report.cells import cells_of, with_one_softmax
from moebench.report.layout import TableLayout, lay_out
from moebench.report.majority import majority_warnings
from moebench.report.metric import functions_of, table_metric
from moebench.report.selection import chosen_cells
from moebench.report.statistics.comparison import Comparison, compare_with_published
from moebench.report.statistics.differences import Difference, differences_from_no_ldp
from moebench.report.statistics.pairs import pairs_of_models
from moebench.report.statistics.ranks import Ranking, rank_contenders
from moebench.results.folder import Results


class Analysis:
    """`planned` has every cell. `cells` has those to show, after `select`, with one softmax."""

    def __init__(self, results: Results) -> None:
        self.results, self.options = results, results.table
        self.planned = cells_of(results)
        self.cells = with_one_softmax(chosen_cells(self.planned, results.select))
        self.metric = table_metric(self.options, functions_of(self.planned))

    @cached_property
    def layout(self) -> TableLayout:
        return lay_out(self.cells, self.options)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_with_published(with_one_softmax(self.planned))

    @cached_property
    def differences(self) -> list[list[Difference]]:
        return differences_from_no_ldp(self.cells, self.metric)

    @cached_property
    def pairs(self) -> list[list[Difference]]:
        return pairs_of_models(self.cells, self.metric)

    @cached_property
    def ranking(self) -> Ranking | None:
        return rank_contenders(self.cells, self.metric)

    @cached_property
    def warnings(self) -> dict[str, list[str]]:
        """Those that follow from the records, by data set. The plan has the others."""
        return majority_warnings(self.cells)
