import inspect
import math

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from moebench import LDPMixtureClassifier, LDPMixtureRegressor
from moebench.core.errors import UserError

SMALL = {"epochs": 40, "networks": 2, "hidden": 16, "experts": 4}


def wavy(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 2))
    return X, 2 * np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=rows)


X, Y = wavy(600)
NEW_X, NEW_Y = wavy(3000, seed=1)


def drawn_rmse(model, X=NEW_X, y=NEW_Y):
    return math.sqrt((model.gate_proba(X) * model.expert_losses(X, y)).sum(1).mean())


@parametrize_with_checks(
    [LDPMixtureRegressor(**SMALL), LDPMixtureRegressor(math.inf, preset="tuned", **SMALL)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.heavy
@parametrize_with_checks([LDPMixtureRegressor()])
def test_scikit_learns_checks_at_the_defaults(estimator, check):
    check(estimator)


def test_every_parameter_is_documented_here_or_by_the_classifier():
    docs = inspect.getdoc(LDPMixtureRegressor) + inspect.getdoc(LDPMixtureClassifier)
    headings = {
        name
        for line in docs.splitlines()
        if " : " in line
        for name in line.split(" : ")[0].split(", ")
    }
    assert set(LDPMixtureRegressor().get_params()) <= headings


def test_tuned_runs_from_least_squares_to_the_noise_as_epsilon_grows():
    settings = {"preset": "tuned", "networks": 2, "epochs": 150}
    models = [LDPMixtureRegressor(each, **settings).fit(X, Y) for each in (0, 0.5, 2, 5, math.inf)]
    losses = [drawn_rmse(model) for model in models]
    linear = root_mean_squared_error(NEW_Y, LinearRegression().fit(X, Y).predict(NEW_X))
    assert losses[0] == pytest.approx(linear, rel=0.01)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.36


@pytest.mark.parametrize("gate", ["frobenius", "box", "response", "ranked"])
def test_several_networks_keep_their_epsilon_on_wild_rows(gate):
    model = LDPMixtureRegressor(1.5, preset="tuned", gate=gate, **SMALL).fit(X, Y)
    wild = np.random.default_rng(0).standard_cauchy((2000, 2)) ** 3
    logs = np.log(model.gate_proba(np.vstack([wild, X])))
    assert 0 < np.ptp(logs, axis=0).max() <= 1.5 + 1e-9


@pytest.mark.parametrize("settings", [{}, {"preset": "tuned", "epsilon": 2}], ids=["moe", "tuned"])
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_other_units_give_the_same_model(settings, scale):
    plain, scaled = (
        LDPMixtureRegressor(**SMALL, **settings).fit(X, each * Y) for each in (1, scale)
    )
    assert scaled.predict(NEW_X) / scale == pytest.approx(plain.predict(NEW_X), abs=1e-6)
    if not settings:
        logs = scaled.log_density(NEW_X, scale * NEW_Y) + math.log(scale)
        assert logs == pytest.approx(plain.log_density(NEW_X, NEW_Y), abs=1e-5)


@pytest.mark.parametrize("gate", ["softmax", "top_k", "switch"])
def test_the_answers_are_those_of_the_experts_by_their_weights(gate):
    model = LDPMixtureRegressor(gate=gate, mixing="draw", **SMALL).fit(X, Y)
    row, far = NEW_X[:1], 100.0
    weights, means = model.gate_proba(row)[0], far - np.sqrt(model.expert_losses(row, [far])[0])
    assert model.predict(row)[0] == pytest.approx(weights @ means)
    draws = model.predict_sampled(row.repeat(4000, 0), 0)
    shares = np.isclose(draws[:, None], means).mean(0)
    assert shares == pytest.approx(weights, abs=0.03)


@pytest.mark.parametrize("expert", ["mlp", "constant"])
def test_other_experts_learn_what_no_line_can(expert):
    settings = SMALL | {"epochs": 60, "networks": 1, "gate_lr_ratio": 0.3}
    assert LDPMixtureRegressor(expert=expert, **settings).fit(X, Y).score(NEW_X, NEW_Y) > 0.8


def test_sparse_rows_give_the_model_of_dense_ones():
    dense, thin = (
        LDPMixtureRegressor(scale="none", **SMALL).fit(kind(X), Y)
        for kind in (np.array, sparse.csr_array)
    )
    assert thin.predict(NEW_X) == pytest.approx(dense.predict(NEW_X), abs=1e-4)


@pytest.mark.parametrize("preset", ["moe", "tuned", "aggregate"])
def test_a_saved_model_gives_the_same_numbers(tmp_path, preset):
    settings = SMALL | {
        "epochs": 3,
        "networks": "auto",
        "epsilon": 2 if preset == "tuned" else None,
    }
    model = LDPMixtureRegressor(preset=preset, **settings).fit(X, Y)
    model.save(tmp_path / "model")
    loaded = LDPMixtureRegressor.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(NEW_X), model.predict(NEW_X))
    if preset == "moe":
        assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
    with pytest.raises(UserError, match=r"LDPMixtureRegressor\.load"):
        LDPMixtureClassifier.load(tmp_path / "model")


def test_tuned_has_no_density():
    model = LDPMixtureRegressor(2, preset="tuned", **SMALL).fit(X, Y)
    with pytest.raises(UserError, match="no density"):
        model.predict_interval(X)


@pytest.mark.parametrize("name", ["mean_error", "calibration_share"])
def test_a_setting_that_tuned_does_not_read_gets_a_warning(name):
    with pytest.warns(UserWarning, match=f"{name} does not apply"):
        LDPMixtureRegressor(2, preset="tuned", **SMALL, **{name: 0.2}).fit(X, Y)


def test_an_aggregate_warns_of_an_epsilon_that_it_would_not_keep():
    with pytest.warns(UserWarning, match="epsilon does not apply"):
        LDPMixtureRegressor(0.5, preset="aggregate", **SMALL | {"epochs": 1}).fit(X, Y)


def test_nearly_collinear_features_leave_no_preset_behind_least_squares():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(1200, 4))
    X = hidden[:, :1] + hidden * [0, 0.003, 0.01, 0.002]
    y = hidden[:, 1:].sum(1) + 0.5 * np.sin(2 * hidden[:, 0]) + 0.1 * random.normal(size=1200)
    fitted, (new_x, new_y) = (X[:600], y[:600]), (X[600:], y[600:])
    least = root_mean_squared_error(new_y, LinearRegression().fit(*fitted).predict(new_x))
    linear = LDPMixtureRegressor(experts=1, networks=1, hidden=1, random_state=0).fit(*fitted)
    assert drawn_rmse(linear, new_x, new_y) == pytest.approx(least, rel=0.01)
    for preset in ("moe", "tuned"):
        model = LDPMixtureRegressor(0.5, preset=preset, networks=1, hidden=16, random_state=0)
        assert root_mean_squared_error(new_y, model.fit(*fitted).predict(new_x)) < 1.02 * least
    assert drawn_rmse(model, new_x, new_y) < 1.02 * least
