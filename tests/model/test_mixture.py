import math

import numpy as np
import pytest
import torch
from scipy import sparse

from moebench.core.errors import UserError
from moebench.evaluation.answers import answers_of
from moebench.evaluation.certificates import certify
from moebench.evaluation.summary import summarise
from tests.model.building import new_mixture


def mixture(gate="response", features=3, epsilon=3.0):
    model = new_mixture(gate, features, 4, 8, epsilon, seed=0).requires_grad_(False)
    model.gate.layer3.weight *= 10
    model.experts.weight *= 3
    return model


def test_the_loss_is_the_error_rate_of_the_randomised_predictor():
    model, random, draws = mixture(), np.random.default_rng(0), 200_000
    x, y = torch.tensor([[1.0, -2, 0.5], [30, 1, 4], [-0.01, 0, 0.02]]), torch.tensor([1, 0, 1])
    for row, label, loss in zip(x, y, model(x, y), strict=True):
        gate = model.gate(row).double().numpy()
        chosen = random.choice(4, draws, p=gate / gate.sum())
        weights = model.experts.weight.numpy()[chosen] + random.normal(size=(draws, 3))
        wrong = np.mean((weights @ row.numpy() > 0) != int(label))
        assert float(loss) == pytest.approx(wrong, abs=4 * 0.5 / math.sqrt(draws))


def test_a_row_of_zeros_has_loss_one_half_and_is_called_negative():
    rows = sparse.csr_array((2, 3), dtype=np.float32)
    found = mixture().task.scores(answers_of(mixture(), rows), np.array([0, 0]))
    assert (found["loss"], found["error"]) == (pytest.approx(0.5), 0)


def test_the_start_is_the_same_for_every_gate_and_epsilon_and_leaves_torch_alone():
    state = torch.get_rng_state()
    first, second = (
        new_mixture("box", 400, 50, 64, 1, 7),
        new_mixture("response", 400, 50, 64, 9, 7),
    )
    assert torch.equal(torch.get_rng_state(), state)
    assert all(map(torch.equal, first.parameters(), second.parameters()))
    experts = first.experts.weight.detach()
    assert experts.abs().max() <= 1 / 20
    assert float(experts.std()) == pytest.approx(1 / 20 / math.sqrt(3), rel=0.02)


@pytest.mark.parametrize("density", [0.02, 1])
def test_the_summary_matches_dense_arithmetic_in_any_blocks(density, monkeypatch):
    monkeypatch.setattr("moebench.evaluation.blocks._CELLS_PER_BLOCK", 100)
    model, random = mixture(features=60), np.random.default_rng(0)
    rows = sparse.random_array((50, 60), density=density, rng=random, dtype=np.float32).tocsr()
    labels, prices = random.choice(2, 50), random.random((4, 1))
    summary = summarise(model, rows, labels, prices)
    x, y = torch.tensor(rows.toarray()).double(), torch.tensor(labels)
    gate = model.double().gate(x).numpy()
    assert summary.scores["loss"] == pytest.approx(float(model(x, y).mean()))
    assert summary.epsilon_observed == pytest.approx(np.log(gate.max(0) / gate.min(0)).max())
    assert summary.effective_experts == pytest.approx(np.prod(gate.mean(0) ** -gate.mean(0)))
    assert summary.least_penalties == pytest.approx((gate @ prices).min())


def rows_and_labels():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    return sparse.csr_array(x), np.where(x[:, 0] > 0, 1, 0)


@pytest.mark.parametrize("gate", ["frobenius", "box", "response"])
def test_a_saturated_gate_keeps_a_true_envelope_bound(gate):
    model = mixture(gate, epsilon=1000.0)
    model.gate.layer3.bias[0] = 5000
    certified = certify(model, *rows_and_labels(), 0.05)
    assert certified.summary.scores["loss"] < certified.bounds["bound_envelope"] <= 1


def test_a_gate_that_leaks_more_than_it_claims_gets_no_certificate():
    model = mixture()
    model.gate.certified_epsilon = lambda: 0.5
    with pytest.raises(UserError, match="breaks its own certified ε"):
        certify(model, *rows_and_labels(), 0.05)
    model.gate.certified_epsilon = lambda: 4.0
    with pytest.raises(UserError, match="proves only ε = 4, not 3"):
        certify(model, *rows_and_labels(), 0.05)
