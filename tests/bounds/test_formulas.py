"""Each formula against a case worked in fifty digits, and what all of them promise."""

import math

import numpy as np
import pytest

from moebench import bounds
from moebench.core.errors import UserError
from tests.bounds import exact
from tests.bounds.exact import mp

SAMPLE = {"rows": 10_000, "delta": 0.05}
LDP = {"risk": 0.02, "epsilon": 0.5, "experts": 100, **SAMPLE}
CASES = {
    "catoni_bound": {**LDP, "mean_kl": 30.0},
    "seeger_bound": {**LDP, "mean_kl": 30.0},
    "rademacher_bound": {**LDP, "mean_complexity": 0.01, "classes": 48},
    "envelope_bound": {
        "expert_risks": [0.01, 0.4],
        "kls": [50.0, 2.0],
        "log_envelope": [math.log(0.95), math.log(0.125)],
        **SAMPLE,
    },
    "holdout_bound": {"risk": 0.02, **SAMPLE},
    "split_bound": {"risk": 0.02, "kl": 30.0, "choices": 4, **SAMPLE},
    "generic_floor": {"risk": 0.02, "kls": [10.0, 20.0, 5.0], **SAMPLE},
}
PAPER = ["catoni_bound", "seeger_bound", "rademacher_bound"]


def bound(name, **changes):
    return getattr(bounds, name)(**CASES[name] | changes)


def worked(name):
    """The printed formulas, with √m = 100 and 1/δ = 20 multiplied out."""
    e, r, m = mp.exp(0.5), mp.mpf(0.02), 10_000
    if name == "catoni_bound":
        lambdas = [mp.sqrt(2) ** j for j in range(16)]
        penalty = (30 + mp.log(100 * 16 * 20)) / m
        return min(2 * x * e / (2 * x - 1) * (e * r + x * penalty) for x in lambdas)
    if name == "seeger_bound":
        return e * exact.kl_inverse(e * r, (30 + mp.log(400_000)) / m)
    if name == "rademacher_bound":
        return e * (e * r + 2 * mp.mpf(0.01) + mp.sqrt(2 * mp.log(192_000) / m))
    if name == "envelope_bound":
        first = exact.kl_inverse(0.01, (50 + mp.log(8000)) / m)
        return 0.95 * first + exact.kl_inverse(0.4, (2 + mp.log(8000)) / m) / 8
    budgets = {
        "holdout_bound": mp.log(20),
        "split_bound": 30 + mp.log(16_000),
        "generic_floor": 35 + mp.log(4000),
    }
    return exact.kl_inverse(r, budgets[name] / m)


@pytest.mark.parametrize("name", CASES)
def test_a_worked_case_is_matched_from_above(name):
    truth = worked(name)
    assert truth < 0.2
    assert truth <= bound(name) <= truth * (1 + 1e-11)
    assert type(bound(name)) is float


def test_holdout_bound_without_errors_is_the_rule_of_three():
    assert bounds.holdout_bound(0, rows=3000, delta=0.05) == pytest.approx(3 / 3000, rel=0.003)
    assert bounds.holdout_bound(0, rows=1, delta=0.05) == pytest.approx(0.95)


def test_linear_complexities_take_the_next_radius_up():
    complexities, classes = bounds.linear_complexities([0, 1, 2, 2.0001, 3444, 3445], rows=200)
    radii = np.array([1, 1, 2, 2**1.25, 2**11.75, math.inf])
    assert complexities == pytest.approx(radii / math.sqrt(400 * math.pi), rel=1e-12)
    assert classes == 48


def test_linear_complexity_covers_a_sampled_one():
    """In one dimension the supremum over ‖w‖ ≤ 1 is at an end, so it can be computed."""
    rng, rows = np.random.default_rng(0), 50
    signs = rng.choice([-1, 1], (4000, rows))
    directions = rng.choice([-1, 1], rows)
    losses = np.array([[float(mp.ncdf(-w * d)) for d in directions] for w in (-1, 1)])
    sampled = (signs @ losses.T / rows).max(axis=1).mean()
    (claimed,), _ = bounds.linear_complexities([1], rows=rows)
    assert claimed / 2 < sampled < claimed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PAPER)
@pytest.mark.parametrize("risk", [0, 1e-300, 0.5, 1])
@pytest.mark.parametrize("epsilon", [50, 299, 1000, math.inf])
def test_a_huge_epsilon_is_vacuous(name, risk, epsilon):
    assert bound(name, risk=risk, epsilon=epsilon) == 1


def test_one_expert_at_epsilon_zero_is_seegers_own_bound():
    alone = bound("seeger_bound", epsilon=0, experts=1)
    assert alone == pytest.approx(float(exact.kl_inverse(0.02, (30 + mp.log(4000)) / 10_000)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("catoni_bound", {"mean_kl": math.inf}),
        ("seeger_bound", {"mean_kl": math.inf}),
        ("rademacher_bound", {"mean_complexity": math.inf}),
        ("envelope_bound", {"kls": [math.inf, math.inf]}),
        ("split_bound", {"kl": math.inf}),
        ("holdout_bound", {"risk": 1 + 1e-15}),
    ],
)
def test_a_vacuous_bound_is_exactly_one(name, changes):
    assert bound(name, **changes) == 1


@pytest.mark.parametrize("name", CASES)
def test_more_confidence_or_fewer_rows_cost(name):
    assert bound(name) < bound(name, delta=1e-3) < bound(name, delta=5e-324)
    assert bound(name) < bound(name, rows=5000)


def test_an_envelope_that_underflowed_is_refused():
    with pytest.raises(UserError, match="sums to 0"):
        bound("envelope_bound", log_envelope=[-math.inf, -800])
    with pytest.raises(UserError, match="at least 1"):
        bound("envelope_bound", log_envelope=np.log([0.5, 0.499999]))


def test_rounding_in_the_envelope_never_lowers_the_bound():
    whole = bound("envelope_bound", log_envelope=[0, -math.inf])
    assert whole <= bound("envelope_bound", log_envelope=[-1e-10, -math.inf]) < whole + 1e-9


BAD = {
    "risk": [-0.1, 1.1, math.nan, None, [0.1, 0.2]],
    "expert_risks": [[-0.1, 0], [math.nan, 0], [], 0.1, [[0.1, 0.1]]],
    "kls": [[-1, 0], [math.nan, 0], []],
    "log_envelope": [[math.nan, 0], [0], [0, 0, 0]],
    "rows": [0, -5, 100.5, math.nan, math.inf],
    "delta": [0, 1, 5, -0.1, math.nan],
    **{key: [0, 1.5, math.nan] for key in ("experts", "classes", "choices")},
    **{key: [-1, math.nan, "x"] for key in ("epsilon", "kl", "mean_kl", "mean_complexity")},
}


@pytest.mark.parametrize(("name", "key"), [(name, key) for name in CASES for key in CASES[name]])
def test_a_bad_argument_is_refused_by_name(name, key):
    too_few = [7] if key == "rows" and name != "holdout_bound" else []
    for value in BAD[key] + too_few:
        with pytest.raises(UserError, match=key):
            bound(name, **{key: value})
