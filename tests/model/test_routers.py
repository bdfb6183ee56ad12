"""The field's routers and penalties against their papers' formulas, worked by hand."""

import math
from math import exp, log

import pytest
import torch
from torch import nn

from moebench.model import objectives, penalties
from moebench.model.gates import ResponseGate, SoftmaxGate
from moebench.model.mixture import Mixture
from moebench.model.sparse_gates import SwitchGate, TopKGate
from moebench.tasks.classification import Classification
from tests.components import routing

# Four rows and three experts. The scores are the logs of these odds, whose sums are 10, 8, 4, 20.
ODDS = torch.tensor([[6, 3, 1], [1, 5, 2], [2.5, 0.5, 1], [12, 2, 6]], dtype=torch.float64)
SOFTMAX = [[0.6, 0.3, 0.1], [1 / 8, 5 / 8, 2 / 8], [5 / 8, 1 / 8, 2 / 8], [0.6, 0.1, 0.3]]
TOP_2 = [[2 / 3, 1 / 3, 0], [0, 5 / 7, 2 / 7], [5 / 7, 0, 2 / 7], [2 / 3, 0, 1 / 3]]
LABELS = torch.tensor([1, 0, 1, 0])


class Fixed(nn.Module):
    """The experts give the second class these probabilities, whatever the row."""

    def forward(self, x):
        second = torch.tensor([0.9, 0.2, 0.5], dtype=x.dtype)
        return torch.stack([1 - second, second], -1).log().expand(len(x), 3, 2)


def plain(gate):
    """Its scores are its input."""
    gate.network = nn.Identity()
    gate.double().layer3.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    return gate


def batch_of(gate, training=True, **told):
    mixture = Mixture(Classification(2), plain(gate), Fixed()).train(training)
    return mixture.batch(ODDS.log(), LABELS, **told)


def assert_is(found, expected):
    torch.testing.assert_close(found, torch.tensor(expected, dtype=torch.float64))


def mean_entropy(rows):
    return sum(-p * log(p) for row in rows for p in row if p) / len(rows)


def test_the_dense_gate_is_the_softmax():
    assert_is(batch_of(SoftmaxGate(3, 3, hidden=3)).log_gate.exp(), SOFTMAX)


@pytest.mark.parametrize("training", [True, False])
def test_top_k_is_a_softmax_over_the_k_largest_scores(training):
    log_gate = batch_of(TopKGate(3, 3, 3), training).log_gate
    assert_is(log_gate.exp(), TOP_2)
    assert (log_gate == -math.inf).sum() == 4
    assert_is(batch_of(TopKGate(3, 3, 3, k=3), training).log_gate.exp(), SOFTMAX)


def test_noise_is_added_before_the_choice_and_only_in_training():
    gate = TopKGate(3, 3, 3, noise=2)
    gate.draws = torch.tensor([0, 0, log(4) / 2], dtype=torch.float64)  # the last odds times 4
    noisy = [[0.6, 0, 0.4], [0, 5 / 13, 8 / 13], [5 / 13, 0, 8 / 13], [1 / 3, 0, 2 / 3]]
    assert_is(batch_of(gate).log_gate.exp(), noisy)
    assert_is(batch_of(gate).log_router.exp(), SOFTMAX)
    assert_is(batch_of(gate, training=False).log_gate.exp(), TOP_2)


def test_outside_an_engine_the_gate_draws_noise_of_the_stated_size():
    torch.manual_seed(0)
    logs = plain(TopKGate(3, 3, 3, k=3, noise=0.5)).route(torch.zeros(20_000, 3).double())
    assert (logs[:, 0] - logs[:, 1]).std().item() == pytest.approx(0.5 * 2**0.5, rel=0.02)


def test_tied_scores_still_choose_exactly_k_and_nan_is_not_hidden():
    gate = plain(TopKGate(3, 3, 3))
    assert_is(gate(torch.zeros(1, 3).double()), [[0.5, 0.5, 0]])
    for each in (gate, plain(SwitchGate(3, 3, hidden=3))):
        assert each.eval()(torch.tensor([[1, 2, math.nan]]).double()).isnan().any()


def test_switch_lets_the_top_expert_answer_alone_and_keeps_its_share_in_training():
    gate = SwitchGate(3, 3, hidden=3)
    assert_is(batch_of(gate, False).log_gate.exp(), [[1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 0]])
    batch = batch_of(gate)
    assert_is(batch.log_gate.exp(), [[0.6, 0, 0], [0, 5 / 8, 0], [5 / 8, 0, 0], [0.6, 0, 0]])
    right = [0.54 + 0.4 / 2, 5 / 8 * 0.8 + 3 / 16, 5 / 8 * 0.9 + 3 / 16, 0.06 + 0.4 / 2]
    assert_is(objectives.likelihood(batch), [-log(each) for each in right])
    assert_is(objectives.loss(batch), [1 - each for each in right])


@pytest.mark.parametrize("objective", [objectives.likelihood, objectives.loss])
def test_switch_raises_the_share_of_an_expert_only_where_it_helps(objective):
    scores = ODDS.log().requires_grad_()
    mixture = Mixture(Classification(2), plain(SwitchGate(3, 3, hidden=3)), Fixed())
    mixture(scores, LABELS, objective).sum().backward()
    assert scores.grad[0, 0] < 0 < scores.grad[3, 0]  # the first expert is right, and then wrong


def test_the_likelihood_is_that_of_the_mixture():
    right = [2 / 3 * 0.9 + 0.2 / 3, 5 / 7 * 0.8 + 1 / 7, 5 / 7 * 0.9 + 1 / 7, 0.2 / 3 + 0.5 / 3]
    assert_is(objectives.likelihood(batch_of(TopKGate(3, 3, 3))), [-log(each) for each in right])


@pytest.mark.parametrize("kind", [SoftmaxGate, TopKGate, SwitchGate])
def test_the_balance_and_the_z_loss_are_the_routers_whatever_it_cuts(kind):
    batch = batch_of(kind(3, 3, hidden=3))
    # The top experts are 0, 1, 0 and 0. The first two have shares of 1.95 and 1.15 in all.
    assert_is(penalties.balance(batch), 3 * (3 / 4 * 1.95 / 4 + 1 / 4 * 1.15 / 4))
    assert_is(penalties.z_loss(batch), sum(log(total) ** 2 for total in (10, 8, 4, 20)) / 4)


def test_the_balance_of_a_users_gate_follows_its_own_scores():
    cut = penalties.balance(batch_of(routing.BestK(3, 3, hidden=3)))
    assert_is(cut, 3 * (3 / 4 * 1.95 / 4 + 1 / 4 * 1.15 / 4))
    gate = routing.OwnKeys(3, 3, hidden=3)
    gate.keys.data = torch.eye(3).flip(0)  # the experts in reverse, which leaves the balance
    torch.testing.assert_close(own := penalties.balance(batch_of(gate)), cut)
    assert torch.autograd.grad(own, gate.keys)[0].any()


def test_the_balance_of_a_gate_with_epsilon_is_on_its_own_weights():
    kept = (exp(1) - 1) / (exp(1) + 2)
    means = [kept * total / 4 + (1 - kept) / 3 for total in (1.95, 1.15)]
    found = penalties.balance(batch_of(ResponseGate(3, 3, 1.0, 3)))
    assert_is(found, 3 * (3 / 4 * means[0] + 1 / 4 * means[1]))


@pytest.mark.parametrize(
    ("gate", "weights"),
    [
        (SoftmaxGate(3, 3, hidden=3), SOFTMAX),
        (TopKGate(3, 3, 3), TOP_2),
        (TopKGate(3, 3, 3, k=1), SOFTMAX),
        (SwitchGate(3, 3, hidden=3), SOFTMAX),
    ],
)
def test_the_entropy_is_the_gates_or_for_one_expert_the_routers(gate, weights):
    found = penalties.entropy(batch_of(gate))
    assert_is(found, -mean_entropy(weights))
    (slope,) = torch.autograd.grad(found, gate.layer3.weight)
    assert slope.isfinite().all() and slope.any()


def test_rows_that_fill_up_a_batch_count_in_no_penalty():
    batch = batch_of(TopKGate(3, 3, 3), is_real=torch.tensor([True, True, False, False]))
    assert_is(penalties.balance(batch), 3 * (0.725 / 4 + 0.925 / 4))
    assert_is(penalties.entropy(batch), -mean_entropy(TOP_2[:2]))
    assert_is(penalties.z_loss(batch), (log(10) ** 2 + log(8) ** 2) / 2)
