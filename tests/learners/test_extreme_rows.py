"""Unscaled rows of any length train rightly, or are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError

X = np.random.default_rng(0).normal(size=(100, 4))
Y = X[:, 0] > X[:, 1]
UNSCALED = {"preset": "paper", "epochs": 3, "scale": "none"}


def loss(x, **settings):
    return LDPMixtureClassifier(**UNSCALED | settings).fit(x, Y).probit_loss(x, Y)


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize("recipe", [{}, {"batch_size": 8, "optimizer": "adam", "dropout": 0.2}])
@pytest.mark.heavy
def test_without_a_gate_to_see_it_a_rows_length_changes_nothing(engine, recipe):
    settings = {"epsilon": 0, "experts": 3, "engine": engine, **recipe}
    mixed = 10.0 ** np.random.default_rng(1).uniform(-28, 28, size=(len(X), 1))
    losses = [loss(X * factor, **settings) for factor in (1e-25, 1e25, mixed)]
    assert losses == pytest.approx([loss(X, **settings)] * 3, rel=1e-4)


@pytest.mark.parametrize("gate", ["frobenius", "box", "response"])
@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_a_blind_or_saturated_gate_still_lets_the_experts_learn(gate, factor):
    settings = {"gate": gate, "experts": 2, "epochs": 30}
    assert loss(X * factor, **settings) == pytest.approx(loss(X, **settings), abs=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("factor", "intercept", "message"),
    [(1e-60, False, "float32"), (1e35, False, "float32"), (1e-25, True, "only the intercept")],
)
def test_what_float32_cannot_train_is_refused(form, factor, intercept, message):
    with pytest.raises(UserError, match=message):
        loss(form(X * factor), intercept=intercept)
    assert loss(form(X * factor), intercept=intercept, scale="auto") < 0.5


def test_the_command_line_refuses_before_it_trains(moebench):
    pd.DataFrame(X * 1e-25).add_prefix("x").assign(y=Y).to_csv("a.csv", index=False)
    outcome = moebench("dataset=file dataset.path=a.csv dataset.scale=none model=tuned")
    assert (outcome.status, "only the intercept" in outcome.stderr) == (2, True)
