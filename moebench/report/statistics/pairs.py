"""Model against model on each data set."""

from itertools import combinations

from moebench.report.cells import CellRuns, grouped
from moebench.report.contenders import contender_titles
from moebench.report.metric import TableMetric
from moebench.report.names import listed_titles
from moebench.report.statistics.differences import Difference, compare


def pairs_of_models(cells: list[CellRuns], metric: TableMetric) -> list[list[Difference]]:
    """A family for each data set: every two cells of different methods on the same splits."""
    families = [
        compare([(a, b) for a, b in combinations(compared, 2) if a.method != b.method], metric)
        for compared in grouped(cells, lambda cell: (cell.data_title, cell.splits))
    ]
    return [family for family in families if family]


def pairs_findings(
    families: list[list[Difference]], cells: list[CellRuns]
) -> list[tuple[str, str]]:
    """Each data set's title, and a sentence on the cell with the best mean against other models."""
    names = contender_titles(cells)
    return [(family[0].cell.data_title, _finding(family, names)) for family in families]


def _finding(family: list[Difference], names: dict[CellRuns, str]) -> str:
    metric = family[0].metric
    cells = dict.fromkeys(cell for each in family for cell in (each.cell, each.reference))
    leader = min(cells, key=metric.mean_loss)
    outcomes: dict[str, list[str]] = {
        "beats": [],
        "is beaten, on the seeds that both finished, by": [],
        "does not differ clearly from": [],
        "could not be tested against": [],
    }
    beaten, beating, unclear, untested = outcomes.values()
    for each in family:
        if leader in (each.cell, each.reference):
            other = each.reference if each.cell is leader else each.cell
            undecided = unclear if each.test else untested
            {leader: beaten, other: beating, None: undecided}[each.winner].append(names[other])
    clauses = [f"{phrase} {listed_titles(some)}" for phrase, some in outcomes.items() if some]
    is_shared = sum(metric.mean_loss(cell) == metric.mean_loss(leader) for cell in cells) > 1
    return (
        f"{listed_titles([names[leader]])} {'shares' if is_shared else 'has'} the {metric.best} "
        f"mean {metric.title}; it {', and '.join(clauses)}."
    )
