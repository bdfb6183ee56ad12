import itertools
import math

import numpy as np
import pytest

from moebench.bounds import kl_inverse
from moebench.core.errors import UserError
from tests.bounds import exact

RISKS = [0, 5e-324, 1e-300, 1e-17, 1e-9, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-9, 1 - 2**-53, 1]
BUDGETS = [5e-324, 1e-40, 1e-17, 1e-9, 1e-4, 0.01, 1, 10, 36, 40, 1e3, 1e308, math.inf]


def assert_just_above_the_root(q, c, p):
    """kl grows beyond q, so its values at two points bracket the root."""
    assert q <= p <= 1
    assert p == 1 or exact.kl(q, p) >= c, (q, c, p)
    below = p * (1 - 1e-13) - 1e-280
    assert below <= q or exact.kl(q, below) <= c, (q, c, p)


@pytest.mark.filterwarnings("error")
def test_end_points_against_fifty_digits():
    for q, c in itertools.product(RISKS, BUDGETS):
        assert_just_above_the_root(q, c, kl_inverse(q, c))


@pytest.mark.filterwarnings("error")
def test_random_points_against_fifty_digits():
    rng = np.random.default_rng(0)
    small = 10 ** rng.uniform(-16, 0, 1000)
    q = np.concatenate([small, 1 - small, rng.random(1000)])
    c = 10 ** np.where(rng.random(3000) < 0.5, rng.uniform(-20, 2, 3000), rng.uniform(-4, 1, 3000))
    for point in zip(q, c, kl_inverse(q, c), strict=True):
        assert_just_above_the_root(*point)


@pytest.mark.parametrize("q", RISKS)
def test_no_budget_returns_the_risk(q):
    assert kl_inverse(q, 0) == q


def test_closed_forms():
    assert kl_inverse(0, math.log(2)) == pytest.approx(0.5, rel=1e-13)
    assert kl_inverse(0.5, math.log(5 / 4)) == pytest.approx(0.8, rel=1e-13)


def test_numbers_give_a_float_and_arrays_broadcast():
    assert type(kl_inverse(0.1, 0.2)) is float
    table = kl_inverse([[0.1], [0.3]], [0.1, 0.2, 0.3])
    assert table.shape == (2, 3)
    assert table[1, 1] == pytest.approx(kl_inverse(0.3, 0.2), rel=1e-14)


def test_float32_input_is_worked_in_float64():
    q, c = np.float32(0.1), np.float32(1e-6)
    assert_just_above_the_root(float(q), float(c), kl_inverse(q, c))


@pytest.mark.parametrize(
    ("q", "c"),
    [(-0.1, 1), (1.1, 1), (math.nan, 1), (0.1, -1), (0.1, math.nan), ([0, 0], [1, 1, 1]), ("a", 1)],
)
def test_bad_arguments_are_refused(q, c):
    with pytest.raises(UserError):
        kl_inverse(q, c)
