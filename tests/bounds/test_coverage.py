"""Trained models' certificates against their true risks, through the estimator's own path."""

from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from scipy.stats import binom

from moebench import LDPMixtureClassifier, bounds
from moebench.evaluation import certificates
from moebench.learners import posterior
from moebench.model.experts import LinearExperts

DELTA = 0.05
LDP_BOUNDS = {"bound_catoni", "bound_seeger", "bound_rademacher", "bound_envelope"}
KL_BOUNDS = LDP_BOUNDS - {"bound_rademacher"}


class NoisyHalfPlane:
    """Uniform on finitely many points, each with its own label law: the true risk is a sum."""

    rows = 2000

    def __init__(self):
        self.points = np.random.default_rng(0).normal(size=(200_000, 2))
        self.chances = expit(6 * self.points @ [1, -1])

    def draw(self, rng):
        chosen = rng.integers(len(self.points), size=self.rows)
        return self.points[chosen], rng.random(self.rows) < self.chances[chosen]

    def true_risk(self, model):
        answers = model.answer_proba(self.points)[:, 1]
        return np.mean(answers * (1 - self.chances) + (1 - answers) * self.chances)


class FairCoin:
    """More features than rows, so that the labels can be memorised; yet every risk is 1/2."""

    rows = 160

    def draw(self, rng):
        return rng.normal(size=(self.rows, 400)), rng.random(self.rows) < 0.5

    def true_risk(self, model):
        return 0.5


class FiveSectors:
    """As `NoisyHalfPlane`, with a class for each of five directions."""

    rows = 2000

    def __init__(self):
        self.points = np.random.default_rng(0).normal(size=(5000, 2))
        angles = 2 * np.pi * np.arange(5) / 5
        self.chances = softmax(8 * self.points @ [np.cos(angles), np.sin(angles)], axis=1)

    def draw(self, rng):
        chosen = rng.integers(len(self.points), size=self.rows)
        return self.points[chosen], rng.multinomial(1, self.chances[chosen]).argmax(1)

    def true_risk(self, model):
        return 1 - (model.answer_proba(self.points) * self.chances).sum(1).mean()


class FairDie(FairCoin):
    def draw(self, rng):
        return rng.normal(size=(self.rows, 400)), rng.integers(5, size=self.rows)

    def true_risk(self, model):
        return 0.8


# ε is small and the runs are short so that the bounds come close to the risk, where they can fail.
SMALL = {"epsilon": 0.1, "experts": 2, "hidden": 4, "scale": "none", "delta": DELTA}
PAPER = {**SMALL, "preset": "paper", "epochs": 3}
CERTIFIED = {**SMALL, "preset": "certified", "epochs": 3, "sharpen": 1}
RANKED = {**SMALL, "gate": "ranked", "network": "mlp", "networks": 1, "dropout": 0}
RANKED |= {"epochs": 3, "lr": 0.2, "sharpen": 1}
MOE = {**SMALL, "preset": "moe", "epsilon": None, "experts": 4, "epochs": 10, "dropout": 0}
MOE |= {"gate_scale": 1, "robust_features": False}
MEMORISING = {**PAPER, "epsilon": 0.02, "epochs": 20, "lr": 1.0}


def margins(world, settings, runs):
    """For each certificate, its value less the true risk in each run."""
    found, false_alarms = defaultdict(list), 0
    for seed in range(runs):
        rng = np.random.default_rng([seed, 99])
        model = LDPMixtureClassifier(**settings, repeats="coincide", random_state=seed)
        model.fit(*world.draw(rng))
        certificate, risk = model.certificate(*world.draw(rng)), world.true_risk(model)
        assert model.certificate()["bounds_strict"]
        false_alarms += not certificate["bounds_strict"]
        for name, bound in certificate.items():
            if name.startswith("bound_"):
                found[name].append(bound - risk)
    assert false_alarms <= runs // 100  # of the statistical search for copies in the test rows
    return {name: np.array(values) for name, values in found.items()}


def covers(margin):
    """Whether the misses are at most δ of the runs, within binomial error."""
    return (margin < 0).sum() <= binom.ppf(0.999, len(margin), DELTA)


CASES = [
    (NoisyHalfPlane, PAPER, LDP_BOUNDS),
    (NoisyHalfPlane, PAPER | {"gate": "box"}, LDP_BOUNDS),
    (NoisyHalfPlane, CERTIFIED, LDP_BOUNDS | {"bound_split"}),
    (NoisyHalfPlane, CERTIFIED | {"epsilon": None, "scale": "standard"}, {"bound_split"}),
    (FairCoin, MEMORISING, LDP_BOUNDS),
    (FairCoin, CERTIFIED, LDP_BOUNDS | {"bound_split"}),
    (FairCoin, CERTIFIED | {"epsilon": None, "epochs": 20, "sharpen": 30}, {"bound_split"}),
    (FiveSectors, PAPER, KL_BOUNDS),
    (FiveSectors, CERTIFIED, KL_BOUNDS | {"bound_split"}),
    (FairDie, MEMORISING, KL_BOUNDS),
    (FairDie, CERTIFIED | {"epsilon": None, "epochs": 20, "sharpen": 30}, {"bound_split"}),
    (NoisyHalfPlane, RANKED, LDP_BOUNDS),
    (NoisyHalfPlane, RANKED | {"preset": "certified"}, LDP_BOUNDS | {"bound_split"}),
    (FairCoin, RANKED | {"epsilon": 0.02, "epochs": 20}, LDP_BOUNDS),
    (FairCoin, RANKED | {"preset": "certified", "epsilon": 5}, LDP_BOUNDS | {"bound_split"}),
    (FiveSectors, RANKED, KL_BOUNDS),
    (FairDie, RANKED | {"preset": "certified", "epsilon": 2}, KL_BOUNDS | {"bound_split"}),
    (FiveSectors, MOE | {"gate": "top_k"}, set()),
    (FiveSectors, MOE | {"gate": "switch", "mixing": "draw"}, set()),
    (FairCoin, MEMORISING | {"mixing": "average"}, set()),
]
QUICK_CASES = [CASES[0], CASES[6], CASES[8], CASES[14]]


@pytest.mark.parametrize(
    ("world", "settings", "applicable", "runs"),
    [(*case, 25) for case in QUICK_CASES]
    + [pytest.param(*case, 200, marks=pytest.mark.heavy) for case in CASES],
)
def test_each_certificate_covers_the_true_risk(world, settings, applicable, runs):
    found = margins(world(), settings, runs)
    assert found.keys() == applicable | {"bound_holdout"}
    assert [name for name, margin in found.items() if not covers(margin)] == []
    if world in (NoisyHalfPlane, FiveSectors):  # a bound of 1 would cover anything
        assert max(margin.mean() for margin in found.values()) < 0.5


def test_without_the_kl_five_classes_of_noise_are_not_covered(monkeypatch):
    monkeypatch.setattr(LinearExperts, "kl", lambda self: torch.zeros(self.shape[0]).double())
    found = margins(FairDie(), MEMORISING, runs=10)
    assert [name for name in found if covers(found[name])] == ["bound_holdout"]


def memorise(mixture, rows, labels, delta):
    """A posterior that ignores its KL: minimising the split bound would refuse to overfit."""
    shift = np.linalg.lstsq(rows.toarray(), 100.0 * (2 * labels - 1))[0]
    mixture.experts.weight.detach().add_(torch.from_numpy(shift))


def without(penalty, bound, risk, **arguments):
    return bound(risk, **arguments | {penalty: np.zeros_like(arguments[penalty])})


@pytest.mark.parametrize(
    ("settings", "broken"),
    [
        (MEMORISING, LDP_BOUNDS),
        (CERTIFIED, {"bound_split"}),
    ],
)
@pytest.mark.heavy
def test_without_the_complexity_term_coverage_fails(monkeypatch, settings, broken):
    """The same overfitted models are covered with the KL or Rademacher term, and not without."""
    monkeypatch.setattr(posterior, "minimise_split_bound", memorise)
    assert all(map(covers, margins(FairCoin(), settings, runs=10).values()))

    functions = {name: getattr(bounds, name) for name in bounds.__all__}
    for name, penalty in {
        "catoni_bound": "mean_kl",
        "seeger_bound": "mean_kl",
        "rademacher_bound": "mean_complexity",
        "envelope_bound": "kls",
        "split_bound": "kl",
    }.items():
        functions[name] = partial(without, penalty, functions[name])
    monkeypatch.setattr(certificates, "bounds", SimpleNamespace(**functions))
    found = margins(FairCoin(), settings, runs=10)
    assert [name for name in broken if covers(found[name])] == []
    assert covers(found["bound_holdout"])
