"""Variant against variant on one data set: which cells are a pair, and who leads."""

from collections.abc import Iterator
from itertools import combinations, product

from moebench.report.cells import CellRuns, grouped
from moebench.report.gates import GATE
from moebench.report.keys import belongs_to
from moebench.report.metric import TableMetric
from moebench.report.names import listed_titles
from moebench.report.statistics.differences import Difference, compare
from moebench.report.statistics.significance import LEVEL
from moebench.results.merge import canonical

_MOST_NAMES = 12  # in one clause of a sentence, beyond which they are counted


def paired_families(cells: list[CellRuns], metric: TableMetric) -> list[list[Difference]]:
    """A family for Holm's method on each data set, of all its pairs on the same splits."""
    families = [compare(_pairs(compared), metric) for compared in grouped(cells, _splits)]
    return [family for family in families if family]


def _splits(cell: CellRuns) -> tuple:
    return cell.data_title, cell.splits


def _pairs(cells: list[CellRuns]) -> list[tuple[CellRuns, CellRuns]]:
    """Those of different methods, or that differ in one key. No result has a say in it."""
    # The softmax of ε = ∞ differs in ε alone from each gate that it was planned for.
    place = {alias: i for i, cell in enumerate(cells) for alias in cell.aliases or [cell]}
    methods = grouped(place, lambda cell: cell.method)
    found = [pair for one, other in combinations(methods, 2) for pair in product(one, other)]
    found += [pair for variants in methods for pair in _one_key_apart(variants)]
    places = {(min(place[a], place[b]), max(place[a], place[b])) for a, b in found}
    return [(cells[a], cells[b]) for a, b in sorted(places) if a != b]


def _one_key_apart(variants: list[CellRuns]) -> Iterator[tuple[CellRuns, CellRuns]]:
    """By grouping on the other keys, since few of a large grid's cells are a pair."""
    keys = ["epsilon", *variants[0].model_keys]
    values = {
        cell: {key: canonical(cell.settings.get(key)) for key in keys}
        for cell in variants
        if not cell.settings.get("search")  # its trials were proposed, and not swept
    }
    is_regression = variants[0].is_regression
    for swept in {GATE if belongs_to(key, GATE, is_regression) else key for key in keys}:
        others = [key for key in keys if not belongs_to(key, swept, is_regression)]
        rest = {cell: tuple(own[key] for key in others) for cell, own in values.items()}
        for alike in grouped(rest, rest.__getitem__):
            for a, b in combinations(alike, 2):
                if swept == GATE or values[a][swept] != values[b][swept]:
                    yield a, b


def leader_findings(
    cells: list[CellRuns], families: list[list[Difference]], names: dict[CellRuns, str]
) -> list[tuple[str, str]]:
    """Each data set's title and sentence. A sweep over ε alone has its findings elsewhere."""
    on_splits = {_splits(some[0]): some for some in grouped(cells, _splits)}
    return [
        (compared[0].data_title, _leader_finding(compared, family, names))
        for family in families
        for compared in [on_splits[_splits(family[0].cell)]]
        if len({canonical(cell.labels(["model", *cell.model_keys])) for cell in compared}) > 1
    ]


def _leader_finding(
    cells: list[CellRuns], family: list[Difference], names: dict[CellRuns, str]
) -> str:
    """One sentence on the cell with the best mean against those that it is paired with."""
    metric = family[0].metric
    losses = {cell: metric.mean_loss(cell) for cell in cells if cell.values(metric.column)}
    leader = min(losses, key=losses.__getitem__)
    outcomes: dict[str, list[str]] = {
        "beats": [],
        "is beaten, on the seeds that both finished, by": [],
        "does not differ clearly from": [],
        "could not be tested against": [],
    }
    beaten, beating, unclear, untested = outcomes.values()
    is_close = False  # then a smaller family, such as a table's row, may find a difference
    for each in family:
        if leader in (each.cell, each.reference):
            other = each.reference if each.cell is leader else each.cell
            undecided = unclear if each.test else untested
            {leader: beaten, other: beating, None: undecided}[each.winner].append(names[other])
            is_close |= bool(each.test and not each.winner and each.test.p_value < LEVEL)
    clauses = [
        f"{phrase} {f'{len(some):,} others' if some[_MOST_NAMES:] else listed_titles(some)}"
        for phrase, some in outcomes.items()
        if some
    ]
    if unpaired := len(losses) - 1 - sum(map(len, outcomes.values())):
        clauses.append(f"is not paired with {unpaired:,} of the {len(losses):,} cells")
    caution = f" This is corrected for all {len(family):,} pairs; a test of fewer may find more."
    is_shared = list(losses.values()).count(losses[leader]) > 1
    return (
        f"{listed_titles([names[leader]])} {'shares' if is_shared else 'has'} the {metric.best} "
        f"mean {metric.title}; it {', and '.join(clauses)}."
    ) + caution * is_close
