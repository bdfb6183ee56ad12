"""Objectives and penalties, ours and users'."""

import copy
import functools

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.datasets import make_moons

from moebench import LDPMixtureClassifier
from moebench.engines.loop import train
from moebench.engines.torch.engine import StackedEngine
from moebench.model.mixture import Batch
from moebench.settings.train import TrainSettings
from tests.components import routing
from tests.engines.reference import new_job
from tests.model.building import new_mixture

R = "tests.components.routing"
QUICK = "model=tuned model.experts=3 model.hidden=8 train.epochs=3 train.dropout=0 runs=2"
X, Y = make_moons(200, noise=0.2, random_state=0)


def test_a_batch_by_hand():
    model = new_mixture("box", 3, 4, 5, 2.0, 0).double()
    x, y = torch.tensor([[1.0, -2, 2], [0, 3, 4]]).double(), torch.tensor([1, 0])
    batch = Batch(model, x, y)
    margins = (x @ model.experts.weight.T).detach().numpy() / [[3], [-5]]
    assert batch.loss.detach().numpy() == pytest.approx(norm.sf(margins))
    assert batch.log_likelihood.detach().numpy() == pytest.approx(norm.logcdf(margins))
    last = model.gate.layer3
    torch.testing.assert_close(batch.scores, model.gate.network(x) @ last.weight.T + last.bias)
    torch.testing.assert_close(batch.log_gate.exp(), model.gate(x))


@pytest.mark.parametrize("expert", ["linear", "mlp", "constant"])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_likelihood_is_that_of_the_answers_and_stays_finite(expert, classes):
    model = new_mixture("box", 3, 4, 5, 2.0, 0, classes, expert=expert).double()
    x = torch.randn(20, 3, generator=torch.Generator().manual_seed(0)).double()
    y = torch.arange(20) % classes
    exact = model.pool.answers(x)[torch.arange(20), :, y]
    torch.testing.assert_close(Batch(model, x, y).log_likelihood.exp(), exact, rtol=0, atol=1e-4)
    model.sharpen(300)
    assert Batch(model, x, y).log_likelihood.isfinite().all()


@pytest.mark.parametrize("objective", [routing.likelihood, routing.branching])
def test_a_step_is_autograds_on_the_mean_plus_the_penalty(objective):
    """A penalty sees no filling of the last batch, and no lone last row."""
    jobs = [new_job(rows=9, seed=seed, epsilon=seed + 1.0) for seed in range(2)]
    sizes = []

    def penalty(batch):
        sizes.append(len(batch.y))
        return routing.balance(batch) + routing.ridge(batch, 0.1)

    recipe = TrainSettings(epochs=1, batch_size=9, objective=objective, penalty=penalty)
    expected = [copy.deepcopy(job.model) for job in jobs]
    for model, job in zip(expected, jobs, strict=True):
        batch = Batch(model, torch.tensor(job.rows.toarray()), torch.tensor(job.labels))
        (objective(batch).mean() + penalty(batch)).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    train(jobs, recipe, StackedEngine, "cpu")
    for model, job in zip(expected, jobs, strict=True):
        torch.testing.assert_close(job.model.state_dict(), model.state_dict())
    for size, seen in {4: [4, 4], 5: [5, 4]}.items():
        recipe = TrainSettings(epochs=1, batch_size=size, penalty=penalty)
        train(jobs[:1], recipe, StackedEngine, "cpu")
        assert sizes[-2:] == seen


@pytest.mark.parametrize(("ours", "theirs"), [("loss", "expected_loss"), ("likelihood",) * 2])
def test_a_users_copy_of_ours_gives_its_numbers(moebench, ours, theirs):
    runs = moebench(f"-m {QUICK} train.objective={ours},{R}.{theirs}").csv()
    losses = runs.pivot(index="seed", columns="train.objective", values="test_loss")
    assert losses[ours].to_numpy() == pytest.approx(losses[f"{R}.{theirs}"], abs=1e-3)
    assert set(runs.engine[runs["train.objective"] != "loss"]) == {"torch"}


def test_a_penaltys_argument_is_a_key_and_has_its_effect(moebench):
    line = "-m model=paper model.experts=8 epsilon=inf train.epochs=8 train.batch_size=8 runs=1"
    line += f" train.lr=1 train.penalty={R}.balance"
    runs = moebench(line, "train.penalty.weight=0,1").csv()
    spread = runs.groupby("train.penalty.weight").effective_experts.mean()
    assert spread[0] < 6 < 7.5 < spread[1] and set(runs.engine) == {"torch"}
    outcome = moebench(line, "engine=numba")
    assert outcome.status == 2 and f"has no train.penalty={R}.balance" in outcome.stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("train.objective={R}.a_mean", "a_mean must give a tensor of shape [rows]"),
        ("train.objective={R}.a_nan", "a_nan gives NaN"),
        ("train.objective={R}.a_nan_gradient", "a_nan_gradient has a gradient that is NaN"),
        ("train.objective={R}.detached", "detached has no gradient"),
        ("train.objective={R}.no_batch", "no_batch cannot be called with (batch)"),
        ("train.objective={R}.likelihood train.objective.scael=2", "scael"),
        ("train.objective=likelihood train.objective.scale=2", "scale"),
        ("train.objective=likelyhood", "Did you mean"),
        ("train.penalty={R}.likelihood", "likelihood must give a tensor that is one number"),
        ("train.penalty={R}.entropy model.gate={R}.BestK", "entropy gives NaN"),
        ("train.penalty={R}.counted", "counted has no gradient"),
        ("train.penalty={R}.variance train.batch_size=1", "variance gives NaN"),
        ("train.objective={R}.misspelled", "misspelled fails. AttributeError"),
        ("train.objective=likelihood train.warmup=1", "leaves no epoch for train.objective"),
    ],
)
def test_a_fault_stops_before_training_and_names_the_function(moebench, settings, cause):
    outcome = moebench(f"{QUICK} {settings.format(R=R)} dry_run=true")
    assert outcome.status == 2 and cause in outcome.stderr


def test_from_python_and_back_from_a_file(tmp_path):
    penalty = functools.partial(routing.ridge, weight=0.01)
    given = {"objective": routing.likelihood, "epochs": 20, "dropout": 0}
    model = LDPMixtureClassifier(**given, penalty=penalty).fit(X, Y)
    free = LDPMixtureClassifier(**given).fit(X, Y)
    assert np.linalg.norm(model.expert_weights_) < np.linalg.norm(free.expert_weights_)
    model.save(tmp_path)
    with pytest.raises(ValueError, match=r"routing\.likelihood.*routing\.ridge"):
        LDPMixtureClassifier.load(tmp_path)
    loaded = LDPMixtureClassifier.load(tmp_path, trusted=[routing.likelihood, routing.ridge])
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_the_likelihoods_probabilities_are_those_of_the_experts_before_sharpening():
    given = {"objective": "likelihood", "gate": "box", "epochs": 5, "dropout": 0}
    sharp, plain = (LDPMixtureClassifier(**given, sharpen=s).fit(X, Y) for s in (30, 1))
    assert sharp.predict_proba(X) == pytest.approx(plain.answer_proba(X), abs=1e-5)
