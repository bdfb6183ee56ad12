import itertools

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from moebench.aggregation.q import q_aggregate
from tests.aggregation.problems import cvxpy_solution, dictionary, gap, risk

LOSSES = ["squared", "logistic"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("nu", [0, 0.2, 0.5, 0.9, 1])
@pytest.mark.parametrize("shape", [(60, 8), (10, 80)])
def test_cvxpy_agrees(loss, nu, shape):
    predictions, y = dictionary(*shape, loss)
    prior = np.random.default_rng(1).dirichlet(np.full(shape[1], 5))
    result = q_aggregate(3 * predictions, y, loss, nu, prior, beta=0.3)
    value, weights = cvxpy_solution(3 * predictions, y, loss, nu, prior, beta=0.3)
    assert result.objective == pytest.approx(value, abs=1e-6)
    assert result.weights == pytest.approx(weights, abs=2e-3)
    assert (result.weights[weights < 1e-7] == 0).all()


def awkward(seed):
    """Copies, near copies, low rank, wild scales, far offsets, and priors with zeros."""
    rng = np.random.default_rng(seed)
    rows, models = rng.choice([1, 2, 5, 30, 200]), rng.choice([1, 2, 5, 30, 300])
    loss = LOSSES[seed % 2]
    predictions, y = dictionary(rows, models, loss, seed)
    copies = predictions[:, rng.integers(0, max(1, models // 3), models)]
    predictions = [
        predictions,
        copies,
        copies + 10.0 ** rng.integers(-12, -2) * rng.normal(size=copies.shape),
        np.sign(predictions),
        predictions * 10 ** rng.uniform(-3, 3, models),
        rng.normal(size=(rows, 2)) @ rng.normal(size=(2, models)),
    ][rng.integers(6)] * rng.choice([1e-3, 1, 1, 5, 50])
    offset = rng.choice([0, 0, 1e4]) if loss == "squared" else 0
    prior = np.append(0.5, rng.random(models - 1) * (rng.random(models - 1) < 0.7))
    options = {"loss": loss, "nu": rng.choice([0, 0.01, 0.5, 0.5, 0.99, 1])}
    return predictions + offset, y + offset, options, prior if seed % 3 else None


def test_the_gap_is_met_on_awkward_problems():
    for seed in range(400):
        predictions, y, options, prior = awkward(seed)
        result = q_aggregate(
            predictions,
            y,
            **options,
            prior=prior,
            beta=[None, 0, 1][seed % 5 % 3],
            probabilities=False,
        )
        promised = 1e-9 * max(1, result.bound**2)
        assert result.gap < promised, seed
        assert gap(predictions, y, result, **options) < promised, seed
        assert result.weights.min() >= 0
        assert result.weights.sum() == pytest.approx(1, abs=1e-12)
        assert not result.weights[result.prior == 0].any()


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_the_units_of_the_target_do_not_matter(unit, offset):
    predictions, y = dictionary()
    moved = q_aggregate(unit * predictions + offset, unit * y + offset)
    assert moved.weights == pytest.approx(q_aggregate(predictions, y).weights, abs=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_copies_share_the_weight_of_one_model(loss):
    predictions, y = dictionary(loss=loss)
    tripled = q_aggregate(np.tile(3 * predictions, 3), y, loss).weights.reshape(3, -1).sum(axis=0)
    assert tripled == pytest.approx(q_aggregate(3 * predictions, y, loss).weights, abs=1e-7)


def test_an_exact_fit_leaves_exact_zeros():
    predictions, _ = dictionary(models=30)
    weights = q_aggregate(predictions, predictions[:, :2].mean(axis=1), nu=0).weights
    assert weights[:2] == pytest.approx([0.5, 0.5])
    assert not weights[2:].any()


def test_memory_layout_and_blocks_change_nothing():
    predictions, y = dictionary(40_000, 3)
    for arranged in (predictions, np.asfortranarray(predictions)):
        before = arranged.copy()
        result = q_aggregate(arranged, y)
        assert result.model_risks == pytest.approx(risk(predictions, y), rel=1e-12)
        assert gap(predictions, y, result) < 1e-12
        assert (arranged == before).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_greedy_steps_use_few_models_and_close_in(loss):
    predictions, y = dictionary(200, 40, loss)
    predictions *= 3
    best = q_aggregate(predictions, y, loss)
    results = {k: q_aggregate(predictions, y, loss, steps=k) for k in (1, 2, 3, 5, 200)}
    for steps, result in results.items():
        assert np.count_nonzero(result.weights) <= steps
        assert result.gap == pytest.approx(gap(predictions, y, result, loss), abs=1e-10)
        assert -1e-9 <= result.objective - best.objective <= result.gap + 1e-9
    assert all(a.objective > b.objective for a, b in itertools.pairwise(results.values()))
    assert results[200].objective - best.objective < 0.01


@pytest.mark.parametrize("loss", LOSSES)
def test_the_second_greedy_step_is_the_best_on_any_segment(loss):
    predictions, y = dictionary(loss=loss)
    predictions *= 3
    risks = risk(predictions, y, loss)
    first = risks.argmin()

    def along(share, j):
        mixed = (1 - share) * predictions[:, first] + share * predictions[:, j]
        return (risk(mixed, y, loss) + (1 - share) * risks[first] + share * risks[j]) / 2

    least = min(minimize_scalar(along, bounds=(0, 1), args=(j,)).fun for j in range(8))
    assert q_aggregate(predictions, y, loss, beta=0, steps=2).objective == pytest.approx(least)
