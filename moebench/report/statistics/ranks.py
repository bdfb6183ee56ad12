"""Ranking contenders across data sets, after Demšar (JMLR 7, 2006)."""

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from moebench.core.errors import counted
from moebench.report.cells import CellRuns, grouped, varied
from moebench.report.contenders import Contender, contenders_of
from moebench.report.metric import TableMetric
from moebench.report.names import LABEL_LEAK, listed_titles, title
from moebench.report.sources import by_source
from moebench.report.statistics.significance import (
    LEVEL,
    Friedman,
    friedman_test,
    holm,
    p_text,
    signed_rank_test,
)
from moebench.report.text import listed
from moebench.report.units import has_units

LEAST_DATA_SETS = 3
_DIGITS = 12  # that count: the same errors, summed in another order, are a tie
Means = dict[Contender, float]  # on one data set; lower is better


@dataclass(frozen=True)
class Standing:
    """A contender's mean rank, and how it does against the one whose mean rank is best."""

    contender: Contender
    mean_rank: float
    wins: int
    ties: int
    losses: int
    p_value: float | None  # None for the best itself, as are the next two
    p_holm: float | None
    p_holm_all_pairs: float | None


@dataclass(frozen=True)
class Ranking:
    metric: TableMetric
    data_sets: int
    standings: list[Standing]  # the best first
    friedman: Friedman | None
    beats: set[tuple[Contender, Contender]]  # winner and loser, where the tests support it
    left_out: list[str]  # data sets and contenders
    averaged: list[str]  # keys of the data or the split, a data set's mean being over their values
    joined: list[str]  # for each data set that has several names, those

    @property
    def is_relative(self) -> bool:
        return _is_relative(self.metric)

    def verdict(self, standing: Standing) -> str:
        best, other = self.standings[0].contender, standing.contender
        if other is best:
            return "best mean rank"
        if (best, other) in self.beats:
            return "worse"
        return "better" if (other, best) in self.beats else "no clear difference"

    @property
    def cliques(self) -> list[tuple[int, int]]:
        """The first and last place of each longest stretch in which none beats another."""
        order = [standing.contender for standing in self.standings]
        differing = {frozenset(pair) for pair in self.beats}
        cliques: list[tuple[int, int]] = []
        for first in range(len(order)):
            last = first
            while last + 1 < len(order) and not any(
                frozenset((each, order[last + 1])) in differing for each in order[first : last + 1]
            ):
                last += 1
            if last > first and not (cliques and last <= cliques[-1][1]):
                cliques.append((first, last))
        return cliques

    @property
    def finding(self) -> str:
        """One plain sentence."""
        best, *others = self.standings
        leaders = [s.contender.title for s in self.standings if s.mean_rank == best.mean_rank]
        start = (
            f"By {self.metric.title} on {counted(self.data_sets, 'data set')}, "
            f"{listed_titles(leaders)} {'share' if leaders[1:] else 'has'} the best mean rank "
            f"({best.mean_rank:.2f})"
        )
        if 2.0 ** (1 - self.data_sets) * math.comb(len(self.standings), 2) >= LEVEL:
            return f"{start}, but so few data sets cannot show that any of them is better."
        if self.friedman and self.friedman.p_value >= LEVEL:
            p_value = p_text(self.friedman.p_value)
            return f"{start}, but Friedman's test finds no clear difference ({p_value})."
        phrases = {
            "worse": "beats",
            "better": "is beaten by",
            "no clear difference": "does not differ clearly from",
        }
        clauses = [
            f"{phrase} {listed_titles(names)}"
            for verdict, phrase in phrases.items()
            if (names := [s.contender.title for s in others if self.verdict(s) == verdict])
        ]
        subject = listed_titles(leaders[:1]) if leaders[1:] else "it"
        return f"{start}; {subject} {', and '.join(clauses)}."

    @property
    def omissions(self) -> str:
        notes = []
        if self.left_out:
            notes.append(
                f"The ranks leave out {listed_titles(self.left_out)}, since they need every model "
                "on every data set."
            )
        if self.averaged:
            scaled = ", each relative to the models' median" * self.is_relative
            notes.append(
                f"The ranks are of means over the values of {listed(self.averaged)}{scaled}."
            )
        notes += [f"{names} count as one data set." for names in self.joined]
        return " ".join(notes)


def rank_contenders(cells: list[CellRuns], metric: TableMetric) -> Ranking | None:
    """None unless two contenders or more share three data sets or more."""
    cells = [cell for cell in cells if cell.dataset != LABEL_LEAK]
    if len({cell.data_title for cell in cells}) < LEAST_DATA_SETS:
        return None
    contenders = contenders_of(cells)
    contender_of = {cell: contender for contender in contenders for cell in contender.cells}
    data_sets = by_source(cells)
    means = [_means(same_data, contender_of, metric) for same_data in data_sets]
    ranked = fullest_table(contenders, means, LEAST_DATA_SETS)
    if not ranked:
        return None
    whole = [pair for pair in zip(data_sets, means, strict=True) if pair[1].keys() >= {*ranked}]
    kept, table = map(list, zip(*whole, strict=True))
    left_out = [name for data in data_sets if data not in kept for name in _names(data)]
    left_out += [contender.title for contender in contenders if contender not in ranked]
    swept = {k for data in kept for k in varied(data) if any(k in c.data_keys for c in data)}
    joined = [listed(names) for names in map(_names, kept) if names[1:]]
    compared = _compared(ranked, table, _is_relative(metric))
    return Ranking(metric, len(table), *compared, left_out, sorted(swept), joined)


def _is_relative(metric: TableMetric) -> bool:
    """Each regression has units of its own, so only ratios compare from one to the next."""
    return metric.is_regression and has_units(metric.column)


def _names(source: list[CellRuns]) -> list[str]:
    """Files that share a stem are told apart by what differs."""
    if len({cell.data_title for cell in source}) == 1:
        return [source[0].data_title]
    return list(dict.fromkeys(title("dataset", cell.dataset) for cell in source))


def _means(
    cells: list[CellRuns], contender_of: dict[CellRuns, Contender], metric: TableMetric
) -> Means:
    """One table, read or split in several ways, is one data set, so its means are averaged."""
    measured = [cell for cell in cells if cell.values(metric.column)]
    splits = len({cell.data_title for cell in measured})
    losses = {cell: metric.mean_loss(cell) for cell in measured}
    if _is_relative(metric):  # a variant may have another column as its target
        for variant in grouped(measured, lambda cell: cell.data_title):
            unit = statistics.median(abs(losses[cell]) for cell in variant) or 1.0
            losses |= {cell: losses[cell] / unit for cell in variant}
    return {
        contender_of[alike[0]]: statistics.fmean(losses[cell] for cell in alike)
        for alike in grouped(measured, contender_of.__getitem__)
        if len(alike) == splits
    }


def fullest_table(
    contenders: list[Contender], present: Sequence[Collection[Contender]], least: int
) -> list[Contender]:
    """The contenders that give the largest table without a gap. No result has a say in it.

    `present` has those of each data set, and the table must have `least` data sets.
    """

    def size(some: list[Contender]) -> int:
        data_sets = sum(all(c in each for c in some) for each in present)
        return len(some) * data_sets if len(some) > 1 and data_sets >= least else 0

    options = [[c for c in contenders if c in each] for each in present]
    options.append([c for c in contenders if all(c in each for each in present if each)])
    best = max(options, key=size)
    return best if size(best) else []


def _compared(
    contenders: list[Contender], table: list[Means], is_relative: bool
) -> tuple[list[Standing], Friedman | None, set[tuple[Contender, Contender]]]:
    largest = max(abs(mean) for each in table for mean in each.values()) or 1.0
    decimals = _DIGITS - (0 if is_relative else math.ceil(math.log10(largest)))
    rows = [{c: round(each[c], decimals) for c in contenders} for each in table]
    values = np.array([list(row.values()) for row in rows])
    ranks = scipy.stats.rankdata(values, axis=1)
    mean_rank = dict(zip(contenders, ranks.mean(0).tolist(), strict=True))
    best, *others = order = sorted(contenders, key=mean_rank.__getitem__)

    def gap(first: float, second: float) -> float:
        """Positive where the first wins. Relative gaps are in the order of the log ratios."""
        unit = abs(first) + abs(second) if is_relative else 1
        return round((second - first) / (unit or 1), decimals)

    gaps = {(a, b): [gap(row[a], row[b]) for row in rows] for a, b in combinations(order, 2)}
    tests = {pair: signed_rank_test(values) for pair, values in gaps.items()}
    among_all = dict(zip(tests, holm([test.p_value for test in tests.values()]), strict=True))
    friedman = friedman_test(values)
    # The best is known only afterwards, so a claim pays for every pair that might have been it.
    beats = {
        (a, b) if test.positive > test.negative else (b, a)
        for (a, b), test in tests.items()
        if among_all[a, b] < LEVEL and (friedman is None or friedman.p_value < LEVEL)
    }

    standings = [Standing(best, mean_rank[best], 0, len(rows), 0, None, None, None)]
    for other, p_holm in zip(others, holm([tests[best, o].p_value for o in others]), strict=True):
        pair = best, other
        wins, ties = sum(each < 0 for each in gaps[pair]), gaps[pair].count(0)
        counts = wins, ties, len(rows) - wins - ties
        p_values = tests[pair].p_value, p_holm, among_all[pair]
        standings.append(Standing(other, mean_rank[other], *counts, *p_values))
    return standings, friedman, beats
