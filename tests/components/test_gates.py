"""A user's gate has bounds for as long as nothing refutes its ε."""

import math

import pytest
import torch

from moebench import BoxGate, FrobeniusGate, ResponseGate, check_gate
from moebench.settings.parts import parse_part
from tests.components import parts
from tests.components.test_faults import TUNED, P


def new(gate_class, epsilon=1.0, **arguments):
    torch.manual_seed(0)
    return gate_class(8, 4, epsilon, 64, **arguments)


@pytest.mark.parametrize("epsilon", [0, 0.1, 5, 50, math.inf])
@pytest.mark.parametrize("gate_class", [FrobeniusGate, BoxGate, ResponseGate, parts.Clamped])
def test_true_gates_pass_and_are_left_alone(gate_class, epsilon):
    gate = new(gate_class, epsilon)
    before = {name: tensor.clone() for name, tensor in gate.state_dict().items()}
    assert check_gate(gate) <= epsilon + 1e-8
    assert gate.training and all(torch.equal(gate.state_dict()[k], before[k]) for k in before)


def test_the_search_finds_all_that_a_gate_uses():
    assert check_gate(new(ResponseGate, 3.0)) == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (lambda: new(parts.Plain, 20.0), "once its weights are larger"),
        (lambda: new(parts.Clamped, share=0.3), "two inputs show ε = 1.[012]"),
        (lambda: new(parts.LeaksFarAway), "breaks its own certified ε"),
        (lambda: new(parts.LeaksInACorner), "breaks its own certified ε"),
        (lambda: new(parts.Boasts), "certified ε of 0.001"),
        (lambda: new(parts.LowCeiling), "log_envelope"),
        (lambda: new(parts.LooksAtTheBatch), "each row alone"),
    ],
)
def test_false_claims_are_refuted(gate, message):
    with pytest.raises(ValueError, match=message):
        check_gate(gate())


@pytest.mark.parametrize(
    ("gate", "on_the_rows"), [("Plain", True), ("LeaksFarAway", False), ("LeaksInACorner", False)]
)
def test_a_refuted_gate_fails_its_runs(moebench, gate, on_the_rows):
    outcome = moebench(f"-m {TUNED} epsilon=0.1,inf model.gate={P}.{gate}")
    assert outcome.status == 1 and set(outcome.csv().epsilon) == {math.inf}
    assert "so no bound holds" in outcome.stderr
    assert ("on the training rows" in outcome.stderr) == on_the_rows


def test_a_derived_gate_does_not_inherit_a_proof(moebench):
    runs = moebench(f"-m {TUNED} model.gate=frobenius,{P}.BorrowsClaims").csv()
    certified = runs.groupby("engine").epsilon_certified
    assert certified.max()["numba"] < 2 / math.sqrt(2) and certified.min()["torch"] == 2


def test_an_aggregate_tests_the_gate_of_each_member(moebench):
    outcome = moebench(f"{TUNED} model=aggregate model.epsilons=[0.1,inf] model.gate={P}.Plain")
    assert outcome.status == 1 and "breaks its own certified ε" in outcome.stderr


def test_a_gates_own_argument_is_not_handed_the_width():
    gate = parse_part("model.gate", parts.Warm).build(in_features=3, experts=2, epsilon=1, hidden=5)
    assert (gate.temperature, gate.hidden) == (1, 5)
