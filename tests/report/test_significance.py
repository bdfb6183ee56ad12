import itertools
import math

import numpy as np
import pytest
from scipy import stats

from moebench.report.statistics.significance import corrected_t_test, holm, welch_test


@pytest.mark.parametrize("pairs", [2, 3, 10, 50])
def test_without_overlap_it_is_the_paired_t_test(pairs):
    first, second = np.random.default_rng(pairs).normal(size=(2, pairs))
    ours, theirs = corrected_t_test((first - second).tolist(), 0), stats.ttest_rel(first, second)
    assert (ours.t, ours.p_value) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.interval == pytest.approx(tuple(theirs.confidence_interval()))


def test_the_correction_in_a_case_worked_by_hand():
    # Mean 2 and variance 1, so the mean's variance is 1/3 + 1/3 and t = √6. With two degrees of
    # freedom, p = 1 − t/√(t² + 2), and the tables give 4.3027 as the 97.5% point.
    test = corrected_t_test([1, 2, 3], test_to_train=1 / 3)
    assert (test.t, test.p_value) == pytest.approx((math.sqrt(6), 1 - math.sqrt(6 / 8)))
    half = 4.3027 * math.sqrt(2 / 3)
    assert test.interval == pytest.approx((2 - half, 2 + half), abs=1e-4)


def test_on_overlapping_splits_only_the_corrected_test_keeps_its_level():
    """Two fixed rules of equal true risk, compared on ten random quarters of one sample."""
    generator = np.random.default_rng(0)
    alarms = {0: 0, 1 / 3: 0}
    for _ in range(1000):
        gap_by_row = generator.normal(size=200)
        gaps = [float(generator.permutation(gap_by_row)[:50].mean()) for _ in range(10)]
        for ratio in alarms:
            alarms[ratio] += corrected_t_test(gaps, ratio).p_value < 0.05
    assert 30 <= alarms[1 / 3] <= 72  # 5% of 1000, within three standard deviations
    assert alarms[0] > 200


def test_differences_that_do_not_vary():
    assert corrected_t_test([0.0, 0.0], 1 / 3).p_value == 1
    assert corrected_t_test([0.5, 0.5], 1 / 3).p_value == 0


@pytest.mark.parametrize("seed", range(10))
def test_welch_against_scipy(seed):
    generator = np.random.default_rng(seed)
    first = (generator.random(), generator.random(), int(generator.integers(2, 30)))
    second = (generator.random(), generator.random() * (seed > 0), 10)
    ours, theirs = welch_test(first, second), stats.ttest_ind_from_stats(*first, *second, False)
    assert (ours.t, ours.p_value) == pytest.approx((theirs.statistic, theirs.pvalue))


def test_holm_is_the_closure_of_bonferroni():
    generator = np.random.default_rng(0)
    for size in range(7):
        p_values = (generator.random(size) ** 2).round(2).tolist()
        subsets = [s for k in range(size) for s in itertools.combinations(range(size), k + 1)]
        closed = [
            max(min(1, len(s) * min(p_values[j] for j in s)) for s in subsets if i in s)
            for i in range(size)
        ]
        assert holm(p_values) == pytest.approx(closed)
