"""The betting bound against the gamblers' true wealth, against known risks, and beside kl."""

import numpy as np
import pytest
from scipy.stats import binom

from moebench import bounds
from moebench.bounds._betting import _SHARES, _STAKES
from moebench.core.errors import UserError
from tests.bounds.exact import mp

DELTA = 0.05


def bound_of(losses, counts, delta=DELTA):
    risk = np.average(losses, weights=counts)
    variance = np.average(np.square(np.subtract(losses, risk)), weights=counts)
    return bounds.betting_bound(risk, variance=variance, rows=int(np.sum(counts)), delta=delta)


def wealth(losses, counts, claim):
    """Row by row and in 50 digits, with no use of moments."""
    odds = [(1 - mp.mpf(loss)) / (1 - mp.mpf(claim)) for loss in losses]
    return mp.fsum(
        share
        * mp.fprod((1 - stake + stake * o) ** int(n) for o, n in zip(odds, counts, strict=True))
        for stake, share in zip(map(mp.mpf, _STAKES), map(mp.mpf, _SHARES), strict=True)
    )


def test_the_gamblers_share_one_unit_and_never_owe():
    assert mp.fsum(_SHARES) == pytest.approx(1, abs=1e-15) and _SHARES.min() > 0
    assert _STAKES.min() > 0 and _STAKES.max() < 1


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_themselves_refute_the_bound(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        losses = rng.beta(*10 ** rng.uniform(-1, 1, 2), size=6) * 10.0 ** rng.integers(-6, 1)
        counts, delta = 10 ** rng.uniform(0, rng.uniform(0, 6), 6) // 1, 10 ** rng.uniform(-9, -0.1)
        assert wealth(losses, counts, bound_of(losses, counts, delta)) >= 1 / delta


@pytest.mark.parametrize(
    ("low", "counts"),
    [(0, [1, 0]), (0, [10**7, 0]), (0.3, [50, 0]), (0, [9, 1]), (0.01, [10**6, 3]), (0.9, [2, 99])],
)
def test_it_is_exact_for_the_worst_losses_with_its_moments(low, counts):
    bound = bound_of([low, 1], counts)
    assert wealth([low, 1], counts, bound) >= 1 / DELTA > wealth([low, 1], counts, bound - 1e-11)


def test_it_grows_with_risk_and_variance_even_past_what_is_possible():
    found = np.array(
        [
            [bounds.betting_bound(r, variance=v, rows=200, delta=DELTA) for r in (0, 0.1, 0.9)]
            for v in (0, 1e-300, 0.01, 0.25, 1, np.inf)
        ]
    )
    assert (np.diff(found, axis=0) >= 0).all() and (np.diff(found, axis=1) > 0).all()
    assert found.max() <= 1
    for risk in (1 - 1e-16, 1, 1 + 1e-12):
        assert bounds.betting_bound(risk, variance=0.1, rows=10**9, delta=DELTA) == 1


@pytest.mark.parametrize(
    "wrong", [{"variance": -1}, {"variance": np.nan}, {"risk": np.nan}, {"rows": 0}, {"delta": 1}]
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        bounds.betting_bound(**{"risk": 0.1, "variance": 0.01, "rows": 9, "delta": DELTA} | wrong)


@pytest.mark.parametrize(("usual", "rare", "rows"), [(0, 1, 30), (0.001, 1, 100), (0.2, 0.6, 20)])
def test_exact_coverage_where_a_large_loss_may_be_rare(usual, rare, rows):
    """Most samples then lack it, and show no variance at all."""
    seen = np.arange(rows + 1)
    found = np.array([bound_of([usual, rare], [rows - k, k]) for k in seen])
    chances = np.geomspace(1e-4, 0.999, 2000)[:, None]
    misses = (binom.pmf(seen, rows, chances) * (found < usual + chances * (rare - usual))).sum(1)
    assert misses.max() <= DELTA
    assert misses.max() > DELTA / 4 or rare < 1  # so a bound that is a little lower would fail


@pytest.mark.parametrize("rows", [100, 1000, 100_000])
def test_beside_the_kl_bound(rows):
    def share_of_kls_slack(risk, variance):
        betting = bounds.betting_bound(risk, variance=variance, rows=rows, delta=DELTA)
        return (betting - risk) / (bounds.holdout_bound(risk, rows=rows, delta=DELTA) - risk)

    for risk in (0.003, 0.01, 0.03):  # the square of a normal error has the variance 2 risk²
        assert share_of_kls_slack(risk, 2 * risk**2) < 1
    assert share_of_kls_slack(0.03, 2 * 0.03**2) < 0.65
    for risk in (0, 0.01, 0.1, 0.5):  # losses of 0 and 1, for which kl is made
        assert 1 < share_of_kls_slack(risk, risk * (1 - risk)) < 1.8
