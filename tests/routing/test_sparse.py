"""Only the chosen experts are evaluated, and the answers are those of the dense sum."""

import numpy as np
import pytest
import torch
from scipy import sparse as sp
from sklearn.datasets import load_iris
from torch import nn

from moebench import LDPMixtureClassifier
from moebench.evaluation import blocks, sparse
from moebench.model.experts import MLPExperts
from tests.components import routing

X, Y = load_iris(return_X_y=True)
QUICK = {"preset": "moe", "epochs": 3, "dropout": 0, "gate_scale": 1, "hidden": 8, "experts": 5}
EVALUATED = []  # pairs of a row and an expert, in each call


class Together(nn.Module):
    def __init__(self, in_features, experts, classes):
        super().__init__()
        self.each = nn.ModuleList(nn.Linear(in_features, classes) for _ in range(experts))

    def forward(self, x):
        EVALUATED.append(len(x) * len(self.each))
        return torch.stack([layer(x) for layer in self.each], 1).log_softmax(-1)


class Apart(Together):
    def forward_expert(self, x, expert):
        EVALUATED.append(len(x))
        return self.each[expert](x).log_softmax(-1)


class AlwaysTheFirst(Together):
    def forward_expert(self, x, expert):
        return self.each[0](x).log_softmax(-1)


class Flipped(MLPExperts):
    def forward(self, x):
        return super().forward(x).flip(-1)


def fitted(x=X, y=Y, **changes):
    return LDPMixtureClassifier(None, **QUICK | changes).fit(x, y)


def dense_sum(model, x, classes):
    right = [1 - model.expert_losses(x, np.full(x.shape[0], label)) for label in range(classes)]
    return np.einsum("ri,kri->rk", model.gate_proba(x), right)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("expert", ["linear", "logistic", "mlp", "constant", Apart, Flipped])
@pytest.mark.parametrize("gate", ["top_k", "switch", routing.Hashed])
def test_it_gives_the_dense_sum(gate, expert, classes, monkeypatch):
    model = fitted(y=Y % classes, gate=gate, expert=expert, mixing="draw", sharpen=2)
    expected = dense_sum(model, X, classes)
    monkeypatch.setattr(sparse, "_WEIGHTS_AT_ONCE", 5 * 64)
    monkeypatch.setattr(blocks, "_CELLS_PER_BLOCK", 5000)
    assert model.answer_proba(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("expert", ["logistic", "mlp"])
def test_so_it_does_on_sparse_rows(expert):
    x = sp.random_array((90, 400), density=0.01, format="csr", rng=0)
    model = fitted(x, np.arange(90) % 3, gate="top_k", expert=expert)
    assert model.predict_proba(x) == pytest.approx(dense_sum(model, x, 3), abs=1e-12)


@pytest.mark.parametrize(
    ("gate", "expert", "mixing", "a_row"),
    [
        ("softmax", "Apart", "average", 5),
        ("top_k", "Apart", "average", 2),
        ("switch", "Apart", "average", 1),
        ("tests.components.routing.BestK", "Apart", "average", 2),
        ("softmax", "Apart", "draw", 1),
        ("top_k", "Apart", "draw", 1),
        ("top_k", "Together", "average", 5),
        ("top_k", "Together", "draw", 5),
    ],
)
def test_experts_per_row_is_what_a_prediction_evaluates(moebench, gate, expert, mixing, a_row):
    model = fitted(gate=gate, expert=f"{__name__}.{expert}", mixing=mixing)
    EVALUATED.clear()
    model.predict_sampled(X)
    assert sum(EVALUATED) == a_row * len(X)
    parts = f"model.gate={gate} model.expert={__name__}.{expert} model.mixing={mixing}"
    line = "model=moe model.experts=5 train.epochs=1 train.dropout=0 train.gate_scale=1 runs=1"
    assert list(moebench(f"{line} {parts}").csv().experts_per_row) == [a_row]


def test_a_ranked_gate_evaluates_every_expert(moebench):
    assert list(moebench("model=tuned train.epochs=1 runs=1").csv().experts_per_row) == [16]


def test_drawn_answers_follow_their_law():
    model = fitted(gate="top_k", expert="mlp", mixing="draw")
    rows = X[[0, 60, 120]]
    draws = model.predict_sampled(np.tile(rows, (4000, 1)), random_state=0).reshape(4000, 3)
    assert np.eye(3)[draws].mean(0) == pytest.approx(model.answer_proba(rows), abs=0.03)


def test_a_forward_expert_that_differs_from_forward_is_refused():
    with pytest.raises(ValueError, match=r"forward_expert\(x, 1\) must equal forward\(x\)\[:, 1\]"):
        fitted(gate="top_k", expert=AlwaysTheFirst)


@pytest.mark.parametrize("part", ["gate_", "experts_"])
def test_nan_is_not_taken_for_the_first_class(part):
    model = fitted(gate="top_k")
    next(getattr(model, part).parameters()).detach().fill_(np.nan)
    with pytest.raises(ValueError, match="gives NaN on 150 rows"):
        model.answer_proba(X)
