"""The statistical tests, as functions of numbers. SciPy loads its slow `stats` on first use."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import stdtr, stdtrit

LEVEL = 0.05


@dataclass(frozen=True)
class TTest:
    """A two-sided test that a difference is zero."""

    difference: float
    standard_error: float
    degrees_of_freedom: float

    @property
    def t(self) -> float:
        if self.standard_error > 0:
            return self.difference / self.standard_error
        return math.copysign(math.inf, self.difference) if self.difference else 0.0

    @property
    def p_value(self) -> float:
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.t)))

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval at 1 − LEVEL."""
        half = float(stdtrit(self.degrees_of_freedom, 1 - LEVEL / 2)) * self.standard_error
        return self.difference - half, self.difference + half


def variance(values: Sequence[float]) -> float:
    """The sample variance. That of `statistics` takes fractions, too slow for a grid's pairs."""
    mean = statistics.fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def corrected_t_test(differences: Sequence[float], test_to_train: float) -> TTest:
    """Nadeau and Bengio's test of two or more paired differences over random splits or folds.

    Splits of one data set overlap, so the variance of the mean is (1/J + n_test/n_train) s²
    where independent samples would give s²/J. With k folds, n_test/n_train is 1/(k − 1).
    """
    pairs = len(differences)
    of_mean = (1 / pairs + test_to_train) * variance(differences)
    return TTest(statistics.fmean(differences), math.sqrt(of_mean), pairs - 1)


def shared_rows_t_test(
    differences: Sequence[float], mean_losses: tuple[float, float], rows: int
) -> TTest:
    """The test of two or more paired differences that were all measured on the same test rows.

    Their spread shows the noise of training, and nothing of the rows' own. For two losses a and b
    in [0, 1], (a − b)² ≤ a + b, so the mean losses put a ceiling on that.
    """
    pairs, mean = len(differences), statistics.fmean(differences)
    of_training = variance(differences) / pairs
    of_rows = max(0.0, sum(mean_losses) - mean**2) / max(1, rows - 1)
    return _summed(mean, (of_training, pairs - 1), (of_rows, max(1, rows - 1)))


def welch_test(first: tuple[float, float, int], second: tuple[float, float, int]) -> TTest:
    """Welch's test, from each sample's mean, standard deviation and size (two or more)."""
    (mean_1, std_1, size_1), (mean_2, std_2, size_2) = first, second
    parts = (std_1**2 / size_1, size_1 - 1), (std_2**2 / size_2, size_2 - 1)
    return _summed(mean_1 - mean_2, *parts)


def _summed(difference: float, first: tuple[float, int], second: tuple[float, int]) -> TTest:
    """From two independent parts of its variance, each with its degrees of freedom."""
    total = first[0] + second[0]
    share = first[0] / total if total else 0.5
    freedom = 1 / (share**2 / first[1] + (1 - share) ** 2 / second[1])  # Satterthwaite's
    return TTest(difference, math.sqrt(total), freedom)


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


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values adjusted for being several, by Holm's step-down method, in the order given."""
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for step, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - step) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted
