"""A regression's density, against integrals, known laws, EM and published fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from moebench import LDPMixtureRegressor
from moebench.learners.density_calibration import left_out
from moebench.settings.model import ModelSettings
from tests.data.samples import public_data
from tests.regression.test_regressor import NEW_X, NEW_Y, SMALL, X, Y, wavy

# The plain maximum-likelihood fit of two regressions with constant weights.
CLASSIC = {
    "epsilon": 0,
    "gate": "frobenius",
    "experts": 2,
    "networks": 1,
    "network": "mlp",
    "mixing": "draw",
    "robust_features": False,
    "calibration_share": 0,
    "mean_error": 0,
    "run_decay": 0,
    "epochs": 3000,
    "hidden": 1,
    "batch_size": 256,
    "gate_lr_ratio": 1,
    "repeats": "ignore",
}


def log_likelihood(X, y, **changes):
    return LDPMixtureRegressor(**CLASSIC | changes).fit(X, y).log_density(X, y).sum()


def by_em(X, y, shares):
    design = np.c_[X, np.ones(len(y))]
    for _ in range(500):
        joint = []
        for share in shares.T:
            line = np.linalg.solve(design.T * share @ design, design.T * share @ y)
            sigma = np.sqrt(np.average((y - design @ line) ** 2, weights=share))
            joint.append(np.log(share.mean()) + norm.logpdf(y, design @ line, sigma))
        shares = softmax(joint, axis=0).T
    return logsumexp(joint, axis=0).sum()


def test_the_likelihood_reaches_the_maximum_that_em_finds_from_the_truth():
    random = np.random.default_rng(0)
    x, is_first = random.uniform(0, 10, (200, 1)), random.random(200) < 0.3
    lines = random.normal(1 + 2 * x[:, 0], 0.5), random.normal(12 + 0.5 * x[:, 0], 2)
    y = np.where(is_first, *lines)
    assert log_likelihood(x, y) == pytest.approx(by_em(x, y, np.c_[is_first, ~is_first]), abs=0.05)


@pytest.mark.parametrize(
    ("name", "powers", "published"), [("CO2data", [1], -66.940), ("NPreg", [1, 2], -642.545)]
)
def test_the_likelihood_reaches_the_published_figures(name, powers, published):
    """Those of the R packages mixtools and flexmix. CO2data has a local maximum at −70.17."""
    x, y = pd.read_csv(public_data(f"regression/classic/{name}.csv")).to_numpy().T
    starts = (log_likelihood(x[:, None] ** powers, y, lr=1, random_state=s) for s in range(10))
    assert max(starts) == pytest.approx(published, abs=0.05)


@pytest.mark.parametrize("calibration_share", [0, 0.1])
@pytest.mark.parametrize("gate", ["softmax", "top_k", "switch"])
def test_the_density_integrates_to_one_and_to_its_intervals(gate, calibration_share):
    model = LDPMixtureRegressor(gate=gate, calibration_share=calibration_share, **SMALL).fit(X, Y)
    grid, row = np.linspace(-25, 25, 10_001), NEW_X[:1]
    density = np.exp(model.log_density(row.repeat(len(grid), 0), grid))
    below = cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-6)
    ends = model.predict_interval(row, 0.8)[0]
    assert np.interp(ends, grid, below) == pytest.approx([0.1, 0.9], abs=1e-4)
    if gate != "switch":  # whose density also has its guess
        assert np.trapezoid(grid * density, grid) == pytest.approx(model.predict(row)[0], abs=1e-6)


def test_calibration_brings_the_density_close_to_the_true_one():
    def scores(calibration_share):
        settings = {"epochs": 30, "networks": 4, "calibration_share": calibration_share}
        model = LDPMixtureRegressor(**settings).fit(*wavy(3000, seed=2))
        low, high = model.predict_interval(NEW_X).T
        return -model.log_density(NEW_X, NEW_Y).mean(), np.mean((low < NEW_Y) & (high > NEW_Y))

    nll, coverage = scores(0.1)
    assert nll == pytest.approx(norm(0, 0.3).entropy(), abs=0.06)
    assert coverage == pytest.approx(0.9, abs=0.03)
    assert nll < scores(0)[0]


def test_calibration_keeps_two_branches_apart():
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, (1500, 1))
    y = random.choice([-1, 1], 1500) * x[:, 0] + 0.05 * random.normal(size=1500)
    model = LDPMixtureRegressor(**SMALL).fit(x, y)
    on_branches, between = np.split(model.log_density([[1.5]] * 3, [-1.5, 1.5, 0]), [2])
    assert on_branches == pytest.approx(norm.logpdf(0, 0, 0.05) - np.log(2), abs=0.3)
    assert between < -4


def test_no_expert_settles_on_one_value_of_a_target_in_whole_numbers():
    y = Y.round()
    assert LDPMixtureRegressor(**SMALL).fit(X, y).log_density(X, y).max() < norm.logpdf(0, 0, 0.35)


def test_a_rare_large_target_leaves_the_intervals_narrower_than_its_steps():
    y = 5.0 * (np.arange(len(X)) % 100 == 0)
    low, high = LDPMixtureRegressor(**SMALL).fit(X, y).predict_interval(X).T
    assert np.median(high - low) < 2 * norm.ppf(0.95) * y.std()


@pytest.mark.parametrize("count", [2, 3, 7, 40])
def test_each_half_leaves_out_whole_groups_that_the_other_learns_from(count):
    groups, model = np.arange(840) % count, ModelSettings(networks=6, calibration_share=0.1)
    for seed in range(5):
        first, second = left_out(model, len(groups), seed, groups)
        assert not set(groups[first]) & set(groups[second])
        for part in (first, second):
            assert len(part) == np.isin(groups, groups[part]).sum() > 0
