"""`model=aggregate` on a numeric target is the combination that Theorem A is about."""

import numpy as np
import pytest

from moebench import LDPMixtureRegressor
from moebench.learners.aggregate import AggregateFit
from tests.aggregation.problems import cvxpy_solution

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 2))
Y = 50 + 10 * X[:, 0] + 3 * X[:, 1] + 8 * RNG.normal(size=500)
TINY = {"preset": "aggregate", "experts": 3, "hidden": 8, "networks": 1, "epochs": 2}


def fitted(monkeypatch, **settings):
    """The model, and the rows that weighed its members. Those are spoilt, each in its own way."""
    weighing, weigh = [], AggregateFit._train_further

    def spoil_and_weigh(fit):
        weighing.extend(fit.weighing)
        for number, member in enumerate(fit.predictor.members):
            slopes = 0.7 * np.array([np.cos(number), np.sin(number)]) + [0.75, 0.2]
            member.expert_weight.detach().numpy()[:, :2] = slopes
        weigh(fit)

    monkeypatch.setattr(AggregateFit, "_train_further", spoil_and_weigh)
    return LDPMixtureRegressor(**TINY | settings).fit(X, Y), weighing


def members_answers(model, x, low, high):
    """Each member's mean and mean square, [rows, members], from its experts' clipped answers."""
    predictor, weights = model._predictor, model._predictor.weights
    predictor.weights = np.ones(len(weights))
    gate = model.gate_proba(x).reshape(len(x), len(weights), -1)
    predictor.weights = weights
    means = (np.sqrt(model.expert_losses(x, np.full(len(x), -1e4))) - 1e4).reshape(gate.shape)
    if model.mixing == "average":
        means = (gate * means).sum(2, keepdims=True)
    return [(gate * means.clip(low, high) ** power).sum(2) for power in (1, 2)]


@pytest.mark.parametrize(
    ("mixing", "target_range"), [("draw", None), ("average", (40, 65)), ("draw", (-1e9, 1e9))]
)
@pytest.mark.filterwarnings("ignore:Under model.mixing=average")
def test_weights_and_answers(monkeypatch, mixing, target_range):
    model, rows = fitted(monkeypatch, mixing=mixing, target_range=target_range)
    others, weights = np.delete(Y, rows), model._predictor.weights
    low, high = target_range or (others.min(), others.max())
    means, _ = members_answers(model, X[rows], low, high)
    uniform = np.ones(len(weights)) / len(weights)
    _, best = cvxpy_solution(means, Y[rows].clip(low, high), "squared", 0.5, uniform, 0)
    assert weights == pytest.approx(best, abs=1e-4) and weights.max() < 0.95

    far = 4 * X[:3]  # where members leave the range
    means, squares = members_answers(model, far, low, high)
    assert model.predict(far) == pytest.approx(means @ weights)
    draws = model.predict_sampled(np.repeat(far, 4000, axis=0), random_state=0).reshape(3, -1)
    spread = np.sqrt(squares @ weights - (means @ weights) ** 2 + 1e-9) * (mixing == "draw")
    assert draws.std(1) == pytest.approx(spread, rel=0.1, abs=1e-3)
    assert low - 1e-9 <= draws.min() and draws.max() <= high + 1e-9
