"""What `model.gate=ranked` promises, on problems whose answers are known."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from moebench import LDPMixtureClassifier, check_gate
from moebench.learners import networks
from tests.components import parts
from tests.learners.test_guided import noisy_rows

QUICK = {"epochs": 4, "hidden": 8, "dropout": 0}


def corners(count, seed):
    """Four clusters, labelled by exclusive or: no line is right on more than three."""
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], size=(count, 2))
    return signs + 0.1 * random.normal(size=(count, 2)), signs.prod(1) > 0


def gentle_ridge(batch):
    return 1e-6 * batch.mixture.experts.weight.square().sum()


def rings(count, seed):
    x = np.random.default_rng(seed).normal(size=(count, 2))
    return x, np.digitize(np.hypot(*x.T), [0.9, 1.5])


@pytest.mark.parametrize("epsilon", [0, 0.5, 2, 5])
def test_it_comes_near_the_least_loss_that_linear_experts_can_have(epsilon):
    """That takes four, each wrong at one corner. Training may stop at the best two."""
    model = LDPMixtureClassifier(epsilon, hidden=16).fit(*corners(400, 0))
    least, paired = 1 / (1 + 3 * math.exp(epsilon)), 1 / (2 + 2 * math.exp(epsilon))
    assert 0.95 * least < model.probit_loss(*corners(4000, 1)) < 1.05 * paired


def test_the_loss_falls_with_epsilon_and_is_under_that_of_randomised_response():
    train, test, settings = rings(1000, 0), rings(3000, 1), {"hidden": 32, "dropout": 0}
    losses = [
        LDPMixtureClassifier(epsilon, **settings).fit(*train).probit_loss(*test)
        for epsilon in (0, 0.5, 2, 5, None)
    ]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.05
    response = LDPMixtureClassifier(2, gate="response", **settings).fit(*train)
    assert losses[2] < response.probit_loss(*test) - 0.02


def test_without_ldp_it_answers_and_doubts_as_its_networks_do():
    x, y = rings(300, 0)
    model = LDPMixtureClassifier(None, scale="none", **QUICK).fit(x, y)
    x = np.vstack([x, 1e6 * x])
    rows = torch.tensor(np.c_[x, np.ones(600)], dtype=torch.float32)
    estimates = model.gate_.estimates(rows).detach().numpy()
    assert model.predict_proba(x) == pytest.approx(estimates, abs=1e-5)
    assert model.answer_proba(x) == pytest.approx(np.eye(3)[estimates.argmax(1)])


def test_at_epsilon_0_no_figure_depends_on_the_networks():
    x, y = rings(200, 0)
    model = LDPMixtureClassifier(0, **QUICK).fit(x, y)
    before = model.predict_proba(x), model.answer_proba(x)
    for weight in model.gate_.classifiers.parameters():
        weight.detach().normal_()
    assert np.stack([model.predict_proba(x), model.answer_proba(x)]) == pytest.approx(
        np.stack(before)
    )


@pytest.mark.parametrize("epsilon", [0, 2])
def test_predict_proba_is_near_the_labels_true_probability(epsilon):
    x = np.random.default_rng(0).normal(size=(4000, 6))
    chance = expit(2 * x[:, 0])
    y = np.random.default_rng(1).random(4000) < chance
    model = LDPMixtureClassifier(epsilon, hidden=16, epochs=10).fit(x, y)
    assert np.abs(model.predict_proba(x)[:, 1] - chance).mean() < 0.05


def test_the_certified_gate_reads_the_priors_and_not_the_experts_that_moved():
    x, y, _ = noisy_rows(600, 0)
    model = LDPMixtureClassifier(1, preset="certified", gate="ranked", sharpen=1, **QUICK).fit(x, y)
    assert model.kls_.sum() > 0.1
    other = y.copy()
    other[model.bound_rows_] ^= 1
    twin = LDPMixtureClassifier(**model.get_params()).fit(x, other)
    assert (twin.gate_proba(x) == model.gate_proba(x)).all()
    assert not np.allclose(twin.expert_weights_, model.expert_weights_)


@pytest.mark.parametrize(
    "settings",
    [
        {"expert": "mlp"},
        {"expert": "constant"},
        {"expert": parts.Logits},
        {"network": parts.Normalised},
        {"objective": "likelihood"},
        {"penalty": gentle_ridge},
        {"objective": "loss", "warmup": 0.5},
        {"experts": 2, "intercept": False},
    ],
)
@pytest.mark.parametrize("epsilon", [3, None])
def test_it_takes_any_parts_and_is_saved_whole(settings, epsilon, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = x.argmax(1)
    model = LDPMixtureClassifier(epsilon, batch_size=16, **QUICK | settings).fit(x, y)
    assert model.probit_loss(x, y) < 0.35
    assert check_gate(model.gate_, any_weights=False) <= (epsilon or math.inf) + 1e-12
    model.save(tmp_path)
    loaded = LDPMixtureClassifier.load(
        tmp_path, trusted=[parts.Logits, parts.Normalised, gentle_ridge]
    )
    assert (loaded.answer_proba(x) == model.answer_proba(x)).all()
    assert (loaded.predict_proba(x) == model.predict_proba(x)).all()


def test_class_weights_move_the_boundary_to_where_the_weighted_risk_is_least():
    x = np.random.default_rng(0).normal(size=(6000, 1))
    y = np.random.default_rng(1).random(6000) < expit(2 * x[:, 0])
    model = LDPMixtureClassifier(1, class_weight={True: math.e**2}, **QUICK).fit(x, y)
    assert model.answer_proba([[-1.3], [-0.7]]).argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_a_sweep_trains_each_seeds_networks_once_and_no_number_changes(
    moebench, monkeypatch, engine
):
    trained, real = [], networks.network_stage
    monkeypatch.setattr(networks, "network_stage", lambda *a: trained.append(0) or real(*a))
    line = f"model=tuned model.hidden=8 train.epochs=3 runs=2 engine={engine}"
    together = moebench(f"-m {line} epsilon=inf,1,5").numbers
    assert len(trained) == 2 * 2 and set(together["model.gate"]) == {"ranked"}
    alone = moebench(f"{line} epsilon=5 rerun=true", out="b").numbers
    pd.testing.assert_frame_equal(
        together.query("epsilon == 5").reset_index(drop=True),
        alone,
        check_dtype=False,
        check_exact=True,
    )


def test_without_ldp_it_is_not_taken_for_the_softmax(moebench):
    line = "-m model=tuned model.gate=ranked,response,box epsilon=inf,2 train.epochs=2 runs=2"
    outcome = moebench(f"{line} model.networks=3")
    cells = outcome.csv("summary.csv").query("epsilon == inf")
    assert sorted(cells["model.gate"]) == ["ranked", "softmax"]
    assert "model.networks does not apply to model.gate=box" in " ".join(outcome.stderr.split())


def test_more_networks_are_averaged_and_each_has_its_own_weights():
    model = LDPMixtureClassifier(None, networks=3, **QUICK).fit(*rings(200, 0))
    x, each = torch.randn(9, 3, generator=torch.Generator().manual_seed(0)), model.gate_.classifiers
    scores = torch.stack([one.layer3(one.network(x)) for one in each])
    assert len(scores.unique(dim=0)) == 3
    torch.testing.assert_close(model.gate_.estimates(x), scores.mean(0).softmax(-1))


def test_without_ldp_more_classes_than_experts_are_shared_out_by_training():
    y = np.arange(340) % 34
    x = np.eye(34)[y]
    model = LDPMixtureClassifier(None, epochs=30, hidden=32, dropout=0).fit(x, y)
    assert len(model.expert_weights_) == 32 and model.probit_loss(x, y) < 0.01


def z_loss(batch):
    return batch.scores.logsumexp(-1).square().mean()


def test_a_penalty_on_the_networks_scores_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"no batch\.scores.*such as response"):
        LDPMixtureClassifier(penalty=z_loss, **QUICK).fit(*rings(50, 0))


def test_the_estimate_counts_the_networks_once_for_every_epsilon_and_they_have_a_limit(moebench):
    def minutes(words):
        line = f"-m model=tuned train.epochs=10000 runs=1 workers=1 dry_run=true {words}"
        return float(re.search(r"about ([\d.]+) min", moebench(line).stdout)[1])

    one = minutes("model.networks=20")
    assert minutes("model.networks=40") > 1.5 * one > minutes("model.networks=20 epsilon=1,2,3")
    assert "limits.networks" in moebench("model=tuned model.networks=1001").stderr
