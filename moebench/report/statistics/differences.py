"""Paired comparisons of a metric: the test, against No LDP, and against a row's best."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from moebench.report.cells import CellRuns, grouped, series_along_epsilon
from moebench.report.metric import SIDES, TEST_LOSS, TableMetric
from moebench.report.statistics.significance import (
    LEVEL,
    TTest,
    corrected_t_test,
    holm,
    shared_rows_t_test,
    variance,
)
from moebench.report.text import listed, setting_text

# Gaps whose spread is under this share of their mean are constant. It is well above rounding, since
# a sharp probit loss is a 0-1 error only nearly.
_CONSTANT = 1e-4


@dataclass(frozen=True)
class Difference:
    """A cell's metric less a reference's, over the seeds that both finished."""

    cell: CellRuns
    reference: CellRuns
    metric: TableMetric
    pairs: int
    mean: float
    test: TTest | None  # None where the pairs give no estimate of the noise
    p_holm: float | None

    @property
    def verdict(self) -> str:
        if self.p_holm is None:
            return "untested"
        if self.p_holm >= LEVEL:
            return "no clear difference"
        return "higher" if self.mean > 0 else "lower"

    @property
    def winner(self) -> CellRuns | None:
        if self.verdict not in ("lower", "higher"):
            return None
        return self.cell if self.verdict == self.metric.better else self.reference


def compare(pairs: Iterable[tuple[CellRuns, CellRuns]], metric: TableMetric) -> list[Difference]:
    """Each cell against its reference, if they share a seed, as one family for Holm's method."""
    shared = {pair: values for pair in pairs if (values := _paired(*pair, metric.column))}
    gaps = {pair: [own - other for own, other in values] for pair, values in shared.items()}
    tests = {pair: t for pair in gaps if (t := _test(pair[0], metric, shared[pair], gaps[pair]))}
    adjusted = dict(zip(tests, holm([test.p_value for test in tests.values()]), strict=True))
    return [
        Difference(*p, metric, len(each), statistics.fmean(each), tests.get(p), adjusted.get(p))
        for p, each in gaps.items()
    ]


def _paired(cell: CellRuns, reference: CellRuns, column: str) -> list[tuple[float, float]]:
    seeds = sorted(cell.records.keys() & reference.records.keys())
    runs = [(cell.records[seed].metrics, reference.records[seed].metrics) for seed in seeds]
    return [(a[column], b[column]) for a, b in runs if column in a and column in b]


def _test(
    cell: CellRuns, metric: TableMetric, values: list[tuple[float, float]], gaps: list[float]
) -> TTest | None:
    if not (cell.has_test_rows or cell.values("n_val")):  # all runs had the same rows
        return None
    if not cell.has_test_file:
        return corrected_t_test(gaps, _overlap(cell, metric.side)) if _is_testable(gaps) else None
    if len(gaps) < 2 or not metric.is_test_error_rate:  # nothing else limits the rows' noise
        return None
    first, second = map(statistics.fmean, zip(*values, strict=True))
    # Rows of one group may all err together.
    draws = (r.details.get("test_groups") or r.metrics["n_test"] for r in cell.records.values())
    return shared_rows_t_test(gaps, (first, second), int(min(draws)))


def _is_testable(gaps: list[float]) -> bool:
    """Error rates come in steps, so a few runs may show one and the same gap by chance.

    Their variance of zero would make any gap certain.
    """
    return len(gaps) > 1 and variance(gaps) >= (_CONSTANT * statistics.fmean(gaps)) ** 2


def _overlap(cell: CellRuns, side: str) -> float:
    """The rows that a metric is measured on, for each row that it is not: n_test/n_train."""
    rows = {each: sum(cell.values(f"n_{each}")) for each in SIDES}
    # Rows that `train_size` leaves out count too: a smaller sample makes the runs no more alike.
    unused = sum(record.details.get("unused_rows", 0) for record in cell.records.values())
    return rows[side] / (sum(rows.values()) + unused - rows[side])


def differences_from_no_ldp(
    cells: list[CellRuns], metric: TableMetric = TEST_LOSS
) -> list[list[Difference]]:
    """A family for each set of cells that differ only in ε and include No LDP."""
    families = [
        compare(((cell, reference) for cell in series if cell is not reference), metric)
        for series in series_along_epsilon(cells)
        for reference in series
        if reference.epsilon == math.inf
    ]
    return [family for family in families if family]


def best_cells(row: Iterable[CellRuns], metric: TableMetric = TEST_LOSS) -> set[CellRuns]:
    """From the best mean on, the cells before one that is significantly worse or is untested.

    There are none if no cell is worse. Only cells on the same splits are compared.
    """
    best: set[CellRuns] = set()
    for compared in grouped((c for c in row if c.values(metric.column)), lambda cell: cell.splits):
        leader, *others = sorted(compared, key=metric.mean_loss)
        differences = compare(((cell, leader) for cell in others), metric)
        if any(each.winner is leader for each in differences):
            level = {each.cell for each in differences if each.test and each.winner is not leader}
            limit = min(metric.mean_loss(cell) for cell in others if cell not in level)
            best |= {leader, *(cell for cell in level if metric.mean_loss(cell) <= limit)}
    return best


def finding(family: list[Difference]) -> str:
    """One plain sentence on what a family of differences from No LDP shows."""

    def where(verdict: str) -> str:
        return listed([setting_text(d.cell.epsilon) for d in family if d.verdict == verdict])

    tested = [difference.test for difference in family if difference.test]
    metric = family[0].metric
    name = metric.title
    if family[0].cell.has_test_file and not metric.is_test_error_rate:
        return f"With fixed test rows there is no test of whether ε changes the {name}."
    if not tested:
        return f"The paired runs are too few, or too alike, to tell whether ε changes the {name}."
    clauses = [
        f"{verdict} than without LDP at ε = {where(verdict)}"
        for verdict in ("lower", "higher")
        if where(verdict)
    ]
    unclear = where("no clear difference")
    if clauses:
        sentence = f"The {name} is {', and '.join(clauses)}"
        sentence += f"; at ε = {unclear} there is no clear difference" if unclear else ""
    else:
        lowest, highest = min(t.interval[0] for t in tested), max(t.interval[1] for t in tested)
        sentence = (
            f"At ε = {unclear} the {name} does not differ clearly from that without LDP; "
            f"the runs leave room for a change between {lowest:+.2g} and {highest:+.2g}"
        )
    untested = where("untested")
    return sentence + (f"; ε = {untested} could not be tested." if untested else ".")
