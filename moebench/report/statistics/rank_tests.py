"""Tests across data sets, as functions of numbers. SciPy loads its slow `stats` on first use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy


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


def friedman_test(values: np.ndarray) -> Friedman | None:
    """Of [data sets, contenders]. None for two contenders, which Wilcoxon's test settles alone."""
    if values.shape[1] < 3:
        return None
    if (values == values[:, :1]).all():  # SciPy's correction for ties would divide by zero
        return Friedman(0.0, 1.0)
    return Friedman(*map(float, scipy.stats.friedmanchisquare(*values.T)))


def signed_rank_test(differences: Sequence[float]) -> SignedRanks:
    """Wilcoxon's two-sided test, without the zeros.

    It is exact with tied ranks too, which SciPy's is only for up to 13 differences.
    """
    nonzero = [difference for difference in differences if difference]
    ranks = scipy.stats.rankdata(np.abs(nonzero)).tolist()
    positive = sum(rank for rank, each in zip(ranks, nonzero, strict=True) if each > 0)
    negative = sum(ranks) - positive
    # The null distribution of the sum, up to the lesser one; in halves, as ranks are.
    pmf = np.zeros(round(2 * min(positive, negative)) + 1)
    pmf[0] = 1.0
    for step in (round(2 * rank) for rank in ranks):
        pmf[step:] += pmf[:-step].copy()
        pmf /= 2
    return SignedRanks(positive, negative, min(1.0, 2 * float(pmf.sum())))
