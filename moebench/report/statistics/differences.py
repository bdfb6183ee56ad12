"""Paired comparisons of test loss: each ε against No LDP, and each cell against its row's best."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from moebench.report.cells import SPLIT_KEYS, Cell, grouped, series_along
from moebench.report.statistics.significance import (
    LEVEL,
    TTest,
    corrected_t_test,
    holm,
    shared_rows_t_test,
)
from moebench.report.text import listed, setting_text

# Gaps whose spread is under this share of their mean are constant. It is well above rounding, since
# a sharp probit loss is a 0-1 error only nearly.
_CONSTANT = 1e-4


@dataclass(frozen=True)
class Difference:
    """A cell's test loss less a reference's, over the seeds that both finished."""

    cell: Cell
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


def compare(cells: Iterable[Cell], reference: Cell) -> list[Difference]:
    """Each cell that shares a seed with `reference` against it, as one family for Holm's method."""
    shared = {cell: sorted(cell.records.keys() & reference.records.keys()) for cell in cells}
    gaps = {
        cell: [
            cell.records[seed].metrics["test_loss"] - reference.records[seed].metrics["test_loss"]
            for seed in seeds
        ]
        for cell, seeds in shared.items()
        if seeds
    }
    tests = {cell: test for cell in gaps if (test := _test(cell, reference, gaps[cell]))}
    adjusted = dict(zip(tests, holm([test.p_value for test in tests.values()]), strict=True))
    return [
        Difference(cell, len(values), statistics.mean(values), tests.get(cell), adjusted.get(cell))
        for cell, values in gaps.items()
    ]


def _test(cell: Cell, reference: Cell, gaps: list[float]) -> TTest | None:
    if cell.has_test_file and len(gaps) > 1:
        first, second = (statistics.mean(each.values("test_loss")) for each in (cell, reference))
        return shared_rows_t_test(gaps, (first, second), int(min(cell.values("n_test"))))
    if not _is_testable(gaps):
        return None
    return corrected_t_test(gaps, max(_test_to_train(cell), _test_to_train(reference)))


def _is_testable(gaps: list[float]) -> bool:
    """Error rates come in steps, so a few runs may show one and the same gap by chance.

    Their variance of zero would make any gap certain.
    """
    return len(gaps) > 1 and statistics.stdev(gaps) >= _CONSTANT * abs(statistics.mean(gaps))


def _test_to_train(cell: Cell) -> float:
    return sum(cell.values("n_test")) / sum(cell.values("n_train"))


def differences_from_no_ldp(cells: list[Cell]) -> list[list[Difference]]:
    """A family for each set of cells that differ only in ε and include No LDP."""
    families = [
        compare((cell for cell in series if cell is not reference), reference)
        for series in series_along("epsilon", cells)
        for reference in series
        if reference.epsilon == math.inf
    ]
    return [family for family in families if family]


def best_cells(row: Iterable[Cell]) -> set[Cell]:
    """The cells not significantly worse than the row's best; none if all tie.

    Only cells on the same splits of the same data are compared, and one that cannot be tested is
    never among the best.
    """
    best: set[Cell] = set()
    testable = (cell for cell in row if len(cell.records) > 1)
    for rivals in grouped(testable, lambda c: tuple(c.labels(["data_id", *SPLIT_KEYS]))):
        leader = min(rivals, key=lambda cell: statistics.mean(cell.values("test_loss")))
        others = compare((cell for cell in rivals if cell is not leader), leader)
        if any(other.verdict == "higher" for other in others):
            best |= {leader, *(o.cell for o in others if o.verdict not in ("higher", "untested"))}
    return best


def finding(family: list[Difference]) -> str:
    """One plain sentence on what a family of differences from No LDP shows."""

    def where(verdict: str) -> str:
        return listed([setting_text(d.cell.epsilon) for d in family if d.verdict == verdict])

    tested = [difference.test for difference in family if difference.test]
    if not tested:
        return "The paired runs are too few, or too alike, to tell whether ε changes the test loss."
    clauses = [
        f"{verdict} than without LDP at ε = {where(verdict)}"
        for verdict in ("lower", "higher")
        if where(verdict)
    ]
    unclear = where("no clear difference")
    if clauses:
        sentence = f"The test loss is {', and '.join(clauses)}"
        sentence += f"; at ε = {unclear} there is no clear difference" if unclear else ""
    else:
        lowest, highest = min(t.interval[0] for t in tested), max(t.interval[1] for t in tested)
        sentence = (
            f"At ε = {unclear} the test loss does not differ clearly from that without LDP; "
            f"the runs leave room for a change between {lowest:+.2g} and {highest:+.2g}"
        )
    untested = where("untested")
    return sentence + (f"; ε = {untested} could not be tested." if untested else ".")
