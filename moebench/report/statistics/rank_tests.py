"""Tests across data sets, as functions of numbers. They spare the import of scipy.stats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc


@dataclass(frozen=True)
class Friedman:
    chi_squared: float
    p_value: float


@dataclass(frozen=True)
class SignedRanks:
    """The sums of the ranks of the positive and of the negative differences."""

    positive: float
    negative: float
    p_value: float


def average_ranks(values: Sequence[float]) -> list[float]:
    """From 1 for the least. Equal values share the mean of their ranks."""
    counts, below, rank = Counter(values), 0, {}
    for value in sorted(counts):
        rank[value] = below + (counts[value] + 1) / 2
        below += counts[value]
    return [rank[value] for value in values]


def friedman_test(ranks: Sequence[Sequence[float]]) -> Friedman:
    """Of ranks [data sets, contenders], corrected for ties, by the χ² approximation."""
    contenders = len(ranks[0])
    centred = np.array(ranks) - (contenders + 1) / 2
    spread = (centred**2).sum()
    statistic = (contenders - 1) * (centred.sum(0) ** 2).sum() / spread if spread else 0.0
    return Friedman(float(statistic), float(chdtrc(contenders - 1, statistic)))


def signed_rank_test(differences: Sequence[float]) -> SignedRanks:
    """Wilcoxon's two-sided test, without the zeros. It is exact, with tied ranks too."""
    nonzero = [difference for difference in differences if difference]
    ranks = average_ranks([abs(difference) for difference in nonzero])
    positive = sum(rank for rank, each in zip(ranks, nonzero, strict=True) if each > 0)
    negative = sum(ranks) - positive
    # The chance of each sum up to the lesser one, if signs are coins; in halves, as ranks are.
    chances = np.zeros(round(2 * min(positive, negative)) + 1)
    chances[0] = 1.0
    for step in (round(2 * rank) for rank in ranks):
        chances[step:] += chances[:-step].copy()
        chances /= 2
    return SignedRanks(positive, negative, min(1.0, 2 * float(chances.sum())))
