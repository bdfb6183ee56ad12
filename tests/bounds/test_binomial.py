import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

from moebench.bounds import binomial_bound, holdout_bound
from moebench.evaluation.unseen_rows import drawn_errors
from moebench.tasks.classification import Classification


def at_most(errors, rows, p):
    """P(Binomial(rows, p) ≤ errors), in exact fractions."""
    p = Fraction(p)
    return sum(math.comb(rows, k) * p**k * (1 - p) ** (rows - k) for k in range(errors + 1))


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-4, 1e-12])
@pytest.mark.parametrize(
    ("errors", "rows"), [(0, 1), (0, 30), (1, 2), (7, 50), (49, 50), (60, 130), (12, 1500)]
)
def test_it_is_the_exact_root_rounded_up(errors, rows, delta):
    bound = binomial_bound(errors, rows=rows, delta=delta)
    assert (
        at_most(errors, rows, bound) <= Fraction(delta) < at_most(errors, rows, bound * (1 - 1e-9))
    )
    assert bound <= holdout_bound(errors / rows, rows=rows, delta=delta) * (1 + 1e-9)


def test_its_ends():
    assert binomial_bound(5, rows=5, delta=0.05) == 1
    for rows, delta in [(10**9, 0.05), (10**6, 1e-300)]:
        exact = -math.expm1(math.log(delta) / rows)
        assert exact <= binomial_bound(0, rows=rows, delta=delta) < exact * (1 + 1e-9)


@pytest.mark.parametrize(
    ("errors", "rows", "delta", "name"),
    [
        (0.3, 9, 0.05, "errors"),
        (-1, 9, 0.05, "errors"),
        (10, 9, 0.05, "errors"),
        (0, 0, 0.05, "rows"),
        (1, 9, 0, "delta"),
        (math.nan, 9, 0.05, "errors"),
    ],
)
def test_a_wrong_argument_is_named(errors, rows, delta, name):
    with pytest.raises(ValueError, match=name):
        binomial_bound(errors, rows=rows, delta=delta)


@pytest.mark.parametrize("rows", [10, 200])
def test_it_fails_with_probability_delta_and_no_more(rows):
    counts = np.arange(rows + 1)
    bounds = np.array([binomial_bound(k, rows=rows, delta=0.05) for k in counts])
    risks = np.concatenate([np.linspace(0, 1, 500), bounds[:-1] + 1e-9])
    failing = [binom.pmf(counts, rows, risk)[bounds < risk].sum() for risk in risks]
    assert 0.0499 < max(failing) <= 0.05


def test_a_randomised_predictors_drawn_answers_are_covered():
    random, rows, failures = np.random.default_rng(0), 60, 0
    for seed in range(2000):
        labels, wrong = random.choice(2, rows), random.beta(1, 3, rows)  # the risk is 1/4
        positive = np.where(labels > 0, 1 - wrong, wrong)
        errors = drawn_errors(
            Classification(), np.stack([1 - positive, positive], 1), labels, seed, margin=0
        )
        failures += binomial_bound(errors, rows=rows, delta=0.1) < 0.25
    assert 0.06 < failures / 2000 < 0.11
