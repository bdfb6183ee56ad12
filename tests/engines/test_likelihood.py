"""The likelihood, with every gate and penalty, on each engine against autograd."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import kstest

from moebench.engines.loop import Watcher, train
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.settings.train import TrainSettings
from tests.engines.reference import gaussian_draws, new_job
from tests.engines.test_engines import GUIDED, assert_stays_on_the_device, check, engines

SGD = TrainSettings(epochs=2, batch_size=7, lr=0.5, objective="likelihood")
PENALISED = replace(SGD, balance=0.3, entropy=0.2, z_loss=0.1)
MOE = replace(GUIDED, objective="likelihood", balance=0.1, class_weight="balanced")
NOISY = {"_target_": "top_k", "k": 3, "noise": 0.5}
SPARSE = ["top_k", NOISY, {"_target_": "top_k", "k": 1}, "switch"]
ROUTERS = ["softmax", *SPARSE, "frobenius", "box", "response"]


def logistic_job(gate, epsilon=3.0, **sizes):
    return new_job(gate, epsilon, expert="logistic", **sizes)


@engines
@pytest.mark.parametrize("recipe", [SGD, PENALISED], ids=["plain", "penalised"])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("gate", ROUTERS, ids=str)
def test_every_gate_matches_autograd(engine, gate, classes, recipe):
    check(engine, logistic_job(gate, classes=classes), recipe, 3e-3)


@engines
@pytest.mark.parametrize("penalty", ["balance", "entropy", "z_loss"])
@pytest.mark.parametrize("gate", ["top_k", "response"])
def test_each_penalty_alone_matches_autograd(engine, gate, penalty):
    check(engine, logistic_job(gate, rows=22), replace(SGD, **{penalty: 1.0}), 3e-3)


@pytest.mark.parametrize("epsilon", [0, 1e-6, 100, 1000, math.inf])
def test_the_kernel_takes_any_epsilon(epsilon):
    check(CompiledEngine, logistic_job("response", epsilon), PENALISED, 3e-3)


@pytest.mark.parametrize("gate", [NOISY, "switch", "box"], ids=str)
@pytest.mark.parametrize("batch_size", [1, 64, 65, 150])
def test_the_kernel_balances_a_batch_of_several_blocks_as_a_whole(gate, batch_size):
    sizes = {"rows": 170 if batch_size > 1 else 9, "features": 90, "experts": 17, "density": 0.2}
    job = logistic_job(gate, classes=3, network="tabular", **sizes)
    check(CompiledEngine, job, replace(PENALISED, batch_size=batch_size, dropout=0.2), 1e-2)


@engines
@pytest.mark.parametrize("gate", ["softmax", "switch"])
def test_the_recipe_of_moe_matches_torchs_optimiser(engine, gate):
    check(engine, logistic_job(gate, rows=30, classes=3, network="tabular"), MOE, 3e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("gate", ["softmax", "top_k", "response"])
def test_the_kernel_learns_from_a_label_that_every_expert_rules_out(gate, classes):
    job = logistic_job(gate, classes=classes, experts=2)
    job.model.experts.weight.detach().mul_(300)
    job.model.gate.layer3.weight.detach().mul_(100)
    check(CompiledEngine, job, replace(SGD, epochs=1, lr=0.01), 1e-2)


@pytest.mark.parametrize("objective", ["loss", "guided", "likelihood"])
@pytest.mark.parametrize("gate", SPARSE, ids=str)
def test_the_torch_engine_routes_under_any_objective(gate, objective):
    check(StackedEngine, new_job(gate, classes=3), replace(PENALISED, objective=objective), 3e-3)


@pytest.mark.parametrize("gate", [NOISY, "switch"], ids=str)
def test_runs_train_as_one_stack_that_never_reads_a_value_on_the_host(gate):
    def jobs():
        return [logistic_job(gate, seed=seed) for seed in range(3)]

    together = jobs()
    assert len({StackedEngine.stack_key(job, PENALISED) for job in together}) == 1
    train(together, PENALISED, StackedEngine, "cpu")
    for alone, stacked in zip(jobs(), together, strict=True):
        train([alone], PENALISED, StackedEngine, "cpu")
        torch.testing.assert_close(stacked.model.state_dict(), alone.model.state_dict())
    assert_stays_on_the_device(StackedEngine(jobs(), PENALISED, "cpu"))


@engines
def test_pauses_sharpen_the_experts_only_once(engine):
    alone, paused, recipe = logistic_job("box"), logistic_job("box"), replace(MOE, sharpen=30)
    train([alone], recipe, engine, "cpu")
    train([paused], recipe, engine, "cpu", Watcher(checkpoints={1, 2}))
    assert paused.model.sharpness == 30
    torch.testing.assert_close(paused.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)


def test_the_noise_is_standard_normal_and_independent_between_experts():
    draws = gaussian_draws(np.arange(20_000) * 7919, 4)
    assert kstest(draws.ravel(), "norm").pvalue > 0.001
    assert np.corrcoef(draws.T) == pytest.approx(np.eye(4), abs=0.03)


def test_the_gates_scale_is_applied_once_before_training():
    scaled, by_hand = logistic_job("softmax"), logistic_job("softmax")
    by_hand.model.gate.layer3.weight.detach().mul_(30)
    train([scaled], replace(SGD, gate_scale=30.0), CompiledEngine, "cpu")
    train([by_hand], SGD, CompiledEngine, "cpu")
    assert all(map(torch.equal, scaled.model.parameters(), by_hand.model.parameters()))
