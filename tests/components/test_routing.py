"""Gates without ε, and what becomes of a gate with one at ε = ∞."""

import math

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import make_moons

from moebench import Gate, LDPMixtureClassifier, check_gate
from tests.components import routing

R = "tests.components.routing"
QUICK = "model=tuned model.experts=4 model.hidden=8 train.epochs=3 train.dropout=0 runs=1"
OF_LDP = ["bound_catoni", "bound_seeger", "bound_envelope", "bound_rademacher", "epsilon_certified"]
X, Y = make_moons(200, noise=0.2, random_state=0)


def test_it_runs_once_in_a_sweep_over_epsilon_and_gets_no_bound_that_needs_ldp(moebench):
    outcome = moebench(f"-m {QUICK} model.gate=response,softmax,{R}.BestK epsilon=1,2")
    runs = outcome.csv().set_index("model.gate")
    assert sorted(runs.index) == ["response", "response", "softmax", f"{R}.BestK"]
    without = runs.drop("response")
    assert without[["epsilon", *OF_LDP]].isna().all(axis=None)
    assert runs.loc["response", OF_LDP].notna().all(axis=None) and runs.bound_holdout.notna().all()
    assert list(without.engine.sort_index()) == ["numba", "torch"]
    assert "epsilon does not apply to model.gate=softmax" in outcome.stderr


@pytest.mark.parametrize("gate", ["softmax", f"{R}.Dense", f"{R}.BestK model.gate.k=4"])
def test_a_dense_one_is_any_other_gate_at_infinity(moebench, gate):
    line = QUICK if gate == "softmax" else f"{QUICK} train.sharpen=1"
    found = moebench(f"{line} model.gate={gate}").csv().test_loss
    assert found[0] == pytest.approx(
        moebench(f"{line} model.gate=box epsilon=inf").csv().test_loss[0], abs=1e-4
    )


@pytest.mark.parametrize("gate", [routing.BestK, routing.Noisy])
def test_sharpening_leaves_a_users_routing_as_it_was_trained(moebench, gate):
    given = {"gate": gate, "experts": 4, "epochs": 3, "dropout": 0}
    sharp, plain = (LDPMixtureClassifier(None, **given, sharpen=s).fit(X, Y) for s in (30, 1))
    assert np.array_equal(sharp.gate_proba(X), plain.gate_proba(X))
    outcome = moebench(f"{QUICK} model.gate={R}.{gate.__name__} dry_run=true")
    assert f"train.sharpen leaves model.gate={R}.{gate.__name__} alone" in outcome.stderr


def test_the_split_bound_needs_no_epsilon(moebench):
    line = f"{QUICK} model=certified model.gate={R}.BestK"
    (run,) = moebench(line.removeprefix("model=tuned ")).csv().itertuples()
    assert run.test_loss < run.bound_split < 1 and run.bounds_strict


def test_a_gate_with_epsilon_is_called_the_softmax_at_infinity(moebench):
    outcome = moebench(f"-m {QUICK} model.gate=tests.components.parts.Clamped epsilon=2,inf")
    assert "Clamped is the plain softmax" in outcome.stderr
    gates = outcome.csv().set_index("epsilon")["model.gate"].to_dict()
    assert gates == {2: "tests.components.parts.Clamped", math.inf: "softmax"}


@pytest.mark.parametrize(
    ("gate", "used"), [(routing.BestK, 2), (routing.Hashed, 1), (routing.Noisy, 4)]
)
def test_from_python(gate, used, tmp_path):
    model = LDPMixtureClassifier(None, gate=gate, experts=4, epochs=10, dropout=0, sharpen=1).fit(
        X, Y
    )
    weights = model.gate_proba(X)
    assert ((weights > 0).sum(1) == used).all() and weights.sum(1) == pytest.approx(1)
    by_hand = (weights * model.expert_losses(X, Y)).sum(1).mean()
    assert model.probit_loss(X, Y) == pytest.approx(by_hand) and by_hand < 0.3
    assert not model.certificate().keys() & set(OF_LDP) and model.gate_.epsilon == math.inf
    model.save(tmp_path)
    loaded = LDPMixtureClassifier.load(tmp_path, trusted=[gate])
    assert loaded.epsilon is None
    for other in (loaded, clone(loaded).fit(X, Y)):
        assert np.array_equal(other.answer_proba(X), model.answer_proba(X))


def test_an_epsilon_that_cannot_be_had_is_never_passed_over_in_silence(moebench):
    with pytest.warns(UserWarning, match="epsilon does not apply to model.gate=softmax"):
        LDPMixtureClassifier(gate="softmax", epochs=1).fit(X, Y)
    with pytest.raises(ValueError, match="has no ε to check"):
        check_gate(routing.Dense(3, 2, 1.0))
    outcome = moebench("model=aggregate model.gate=softmax")
    assert outcome.status == 2 and "model.gate=softmax has no ε" in outcome.stderr


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ("OneShort", "OneShort: log_weights must give a tensor of shape [rows, experts]"),
        ("Nobody", "Nobody: log_weights gives NaN or +inf, or leaves a row without any expert"),
        ("BestK model.gate.k=9", "BestK: log_weights fails. RuntimeError"),
        ("ByRow epsilon=inf", "ByRow is not the softmax at ε = ∞"),
        ("made", "makes a gate without ε"),
    ],
)
def test_a_fault_stops_before_training(moebench, gate, cause):
    outcome = moebench(f"{QUICK} model.gate={R}.{gate} dry_run=true")
    assert outcome.status == 2 and cause in outcome.stderr


def test_a_gate_cannot_be_of_both_kinds():
    with pytest.raises(ValueError, match="but not both"):

        class Both(Gate):
            log_weights = ldp_log_probabilities = torch.nn.functional.log_softmax
