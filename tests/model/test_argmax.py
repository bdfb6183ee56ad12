"""Experts that answer with the largest of K noisy scores."""

import math

import mpmath
import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.stats import norm
from torch.distributions import Normal, kl_divergence

from moebench.evaluation.answers import answers_of
from moebench.evaluation.summary import summarise
from moebench.model.argmax import losing_probability, quadrature_error, winning_probabilities
from tests.model.building import new_mixture


def exact_chance(margins, label):
    leads = [margins[label] - other for other in np.delete(margins, label)]
    with mpmath.workdps(18):
        return float(
            mpmath.quad(
                lambda t: mpmath.npdf(t) * mpmath.fprod(mpmath.ncdf(t + lead) for lead in leads),
                [-10, -3, 0, 2, 4, 10],
                method="gauss-legendre",
            )
        )


@pytest.mark.parametrize("spread", [0.1, 1, 8])
@pytest.mark.parametrize("classes", [3, 10, pytest.param(26, marks=pytest.mark.heavy)])
def test_both_rules_against_high_precision_quadrature(classes, spread):
    margins = spread * np.random.default_rng(classes).normal(size=classes)
    found = winning_probabilities(torch.tensor(margins))
    for label in margins.argsort()[[0, -2, -1]]:
        exact = exact_chance(margins, label)
        assert abs(found[label] - exact) < quadrature_error(classes) / classes
        coarse = losing_probability(torch.tensor(margins), torch.tensor(label))
        assert 1 - coarse == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("classes", [3, 10, 100, 1000])
def test_a_tie_behind_one_leader(classes):
    """Ties make the integrand steepest. With all but one class tied, it is a power."""
    margins = torch.zeros(classes).double()
    margins[0] = 3
    exact = mpmath.quad(
        lambda t: mpmath.npdf(t) * mpmath.ncdf(t + 3) ** (classes - 1), range(-10, 11)
    )
    assert abs(winning_probabilities(margins)[0] - float(exact)) < quadrature_error(classes)


def test_two_classes_give_the_papers_expert():
    margins = 3 * np.random.default_rng(0).normal(size=200)
    halves = torch.tensor(np.outer(margins, [-1, 1]) / math.sqrt(2))
    assert winning_probabilities(halves)[:, 1].numpy() == pytest.approx(norm.cdf(margins), abs=1e-9)
    losses = losing_probability(halves, torch.ones(200, dtype=torch.int64))
    assert losses.numpy() == pytest.approx(norm.sf(margins), abs=1e-5)


def mixture():
    model = new_mixture("response", 3, 4, 8, 3.0, seed=0, classes=5).requires_grad_(False)
    model.gate.layer3.weight *= 10
    model.experts.weight *= 3
    return model


def test_a_third_class_that_never_wins_leaves_the_two_class_mixture():
    two, three = (new_mixture("box", 4, 3, 8, 2.0, seed=0, classes=k) for k in (2, 3))
    three.gate.load_state_dict(two.gate.state_dict())
    w = two.experts.weight.detach() / math.sqrt(2)
    three.experts.weight.data = torch.stack([-w, w, torch.full_like(w, -100)], 1).flatten(0, 1)
    rows = sparse.csr_array(np.random.default_rng(0).random((50, 4), np.float32))
    assert answers_of(three, rows)[:, :2] == pytest.approx(answers_of(two, rows), abs=1e-7)


def test_the_chances_are_those_of_sampling_the_predictor():
    model, random, draws = mixture(), np.random.default_rng(0), 200_000
    x = np.float32([[1, -2, 0.5], [30, 1, 4], [-0.01, 0, 0.02]])
    means = model.experts.weight.numpy().reshape(4, 5, 3)
    for label, (row, chances) in enumerate(
        zip(x, answers_of(model, sparse.csr_array(x)), strict=True)
    ):
        gate = model.gate(torch.tensor(row)).double().numpy()
        weights = means[random.choice(4, draws, p=gate / gate.sum())]
        answers = ((weights + random.normal(size=weights.shape)) @ row).argmax(1)
        noise = 4 * 0.5 / math.sqrt(draws)
        assert chances == pytest.approx(np.bincount(answers, minlength=5) / draws, abs=noise)
        found = summarise(model, sparse.csr_array(row[None]), np.array([label])).scores["loss"]
        assert found == pytest.approx(np.mean(answers != label), abs=noise)


def test_the_kl_is_that_of_all_an_experts_weights():
    experts = mixture().experts
    exact = kl_divergence(Normal(experts.weight.double(), 1), Normal(0, 1)).reshape(4, 15).sum(1)
    assert experts.kl().numpy() == pytest.approx(exact.numpy())


def test_a_row_of_zeros_is_a_fair_draw_and_is_called_the_first_class():
    found = mixture().task.scores(
        answers_of(mixture(), sparse.csr_array((2, 3), dtype=np.float32)),
        np.array([0, 0]),
    )
    assert (found["loss"], found["error"]) == (pytest.approx(0.8), 0)
