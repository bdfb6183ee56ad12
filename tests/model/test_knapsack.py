"""The ranked gate's last step, against a linear program and against the definition of LDP."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from moebench import check_gate
from moebench.model.gates import ResponseGate
from moebench.model.knapsack import Knapsack
from tests.model.building import new_mixture

EPSILONS = [0, 0.001, 0.5, 2, 5, 30, 500, 1e4]


def knapsack(experts, epsilon, seed=0, spread=1.0):
    random, gate = torch.Generator().manual_seed(seed), Knapsack(1, experts, epsilon).double()
    for bias in gate.requires_grad_(False).parameters():
        bias.copy_(spread * torch.randn(bias.shape, generator=random))
    return gate


def floors_of(gate):
    shares, raised = gate.share_bias.softmax(0).numpy(), gate.raised_bias.sigmoid().item()
    return shares / (1 + math.expm1(gate.epsilon) * raised)


def wild_scores(experts, seed):
    """Of every size, with many ties, and with each expert alone in front and alone behind."""
    random = np.random.default_rng(seed)
    sized = random.normal(size=(200, experts)) * np.geomspace(1e-300, 1e300, 200)[:, None]
    tied = random.integers(2, size=(100, experts))
    return torch.from_numpy(np.vstack([sized, tied, np.eye(experts), -np.eye(experts)]))


@pytest.mark.parametrize("epsilon", [0, 0.001, 0.5, 2, 5, 10])
@pytest.mark.parametrize("experts", [1, 2, 3, 16])
def test_no_weights_within_its_floors_and_ceilings_lose_less(experts, epsilon):
    for seed in range(5):
        gate, losses = knapsack(experts, epsilon, seed), np.random.default_rng(seed).random(experts)
        box = [(floor, floor * math.exp(epsilon)) for floor in floors_of(gate)]
        best = linprog(losses, A_eq=np.ones((1, experts)), b_eq=[1], bounds=box)
        weights = gate.route(torch.from_numpy(1 - losses)).exp().numpy()
        assert weights == pytest.approx(best.x, abs=1e-7)


@pytest.mark.parametrize("epsilon", [0.5, 2, 5])
def test_with_the_right_floors_no_private_gate_loses_less(epsilon):
    """The program knows only the definition: g_i(x) ≤ e^ε g_i(x′) for every pair of rows."""
    rows, experts = 7, 4
    losses = np.random.default_rng(1).random((rows, experts)) ** 3
    unit = np.eye(rows * experts).reshape(rows, experts, -1)
    pairs = itertools.permutations(range(rows), 2)
    ratios = np.vstack([unit[a] - math.exp(epsilon) * unit[b] for a, b in pairs])
    best = linprog(losses.ravel() / rows, ratios, np.zeros(len(ratios)), unit.sum(1), np.ones(rows))

    gate, losses = Knapsack(1, experts, epsilon).double(), torch.from_numpy(losses)
    optimiser = torch.optim.Adam(gate.parameters(), betas=(0.9, 0.9))
    for rate in np.geomspace(0.3, 1e-3, 300):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (risk := (gate.route(1 - losses).exp() * losses).sum(1).mean()).backward()
        optimiser.step()
    assert best.fun - 1e-9 <= risk.item() <= best.fun + 2e-4


@pytest.mark.parametrize("epsilon", EPSILONS)
@pytest.mark.parametrize("experts", [1, 2, 5, 40])
@pytest.mark.parametrize("spread", [0, 1, 30, 1000])
def test_the_ratio_and_the_envelope_hold_on_wild_scores_and_floors(experts, epsilon, spread):
    for seed in range(3):
        gate = knapsack(experts, epsilon, seed, spread)
        logs = gate.route(wild_scores(experts, seed))
        rounding = 4e-16 * (1 + logs.abs().amax(0))
        assert logs.exp().sum(1).numpy() == pytest.approx(1, abs=1e-12)
        assert gate.certified_epsilon() <= epsilon
        assert (logs.amax(0) - logs.amin(0) <= gate.certified_epsilon() + rounding).all()
        assert (logs.amax(0) <= gate.log_envelope() + rounding).all()


@pytest.mark.parametrize("epsilon", [0.001, 2, 500])
def test_it_reaches_its_epsilon_and_its_envelope(epsilon):
    gate = knapsack(6, epsilon, spread=0.3)
    logs, floors = gate.route(wild_scores(6, 0)), floors_of(gate)
    assert (logs.amax(0) - logs.amin(0)).numpy() == pytest.approx(epsilon, rel=1e-9)
    envelope = np.minimum(floors * math.exp(epsilon), 1 - floors.sum() + floors)
    assert logs.amax(0).exp().numpy() == pytest.approx(envelope)
    assert gate.log_envelope().exp().numpy() == pytest.approx(envelope)


def test_floors_that_leave_little_to_hand_out_certify_a_smaller_epsilon():
    gate = knapsack(2, 3.0, spread=0)
    gate.raised_bias.fill_(math.log(0.01 / 0.99))
    assert gate.certified_epsilon() == pytest.approx(math.log(1 + math.expm1(3) * 0.01 / 0.5))


def test_equal_floors_with_room_for_one_expert_are_randomised_response():
    gate, scores = knapsack(5, 2.0, spread=0), torch.eye(5).double()
    gate.raised_bias.fill_(math.log(1 / 4))
    log_kept, log_floor = ResponseGate(1, 5, 2.0).log_shares()
    expected = math.exp(log_kept) * scores + math.exp(log_floor)
    torch.testing.assert_close(gate.route(scores).exp(), expected)


def test_without_ldp_the_first_of_the_best_experts_has_all_the_weight():
    scores = wild_scores(5, 0)
    weights = knapsack(5, math.inf).route(scores).exp().numpy()
    assert weights == pytest.approx(np.eye(5)[scores.numpy().argmax(1)], abs=1e-15)


def test_a_score_that_is_nan_is_not_ranked_in_silence():
    assert knapsack(3, 1.0).route(torch.tensor([0.2, math.nan, 0.5])).isnan().any()


@pytest.mark.parametrize("epsilon", [0, 0.001, 2, 500])
@pytest.mark.parametrize("parts", [{}, {"network": "tabular", "networks": 2}, {"expert": "mlp"}])
def test_the_whole_gate_survives_the_search_and_wastes_none_of_its_epsilon(epsilon, parts):
    gate = new_mixture("ranked", 5, 8, 6, epsilon, 0, classes=3, **parts).gate
    gate.knapsack.raised_bias.detach().zero_()
    assert check_gate(gate) == pytest.approx(epsilon, rel=1e-9, abs=1e-12)
