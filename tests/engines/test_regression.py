"""A regression, with every gate and penalty, on each engine against autograd."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from moebench.engines.loop import train
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.model.stages import ExpertStage
from moebench.settings.parts import RANKED_LOSS
from moebench.settings.train import TrainSettings
from moebench.tasks.regression import Regression
from tests.engines.reference import regression_job
from tests.engines.test_engines import assert_stays_on_the_device, check, engines
from tests.engines.test_likelihood import NOISY, ROUTERS

SGD = TrainSettings(epochs=2, batch_size=7, lr=0.05, objective="likelihood")
WITH_PENALTIES = replace(SGD, balance=0.3, entropy=0.2, z_loss=0.1, mean_error=1.0)
ADAM = replace(
    SGD,
    optimizer="lazy_adam",
    schedule="one_cycle",
    gate_lr_ratio=0.3,
    run_decay=1,
    adam_beta2=0.95,
)


@engines
@pytest.mark.parametrize("recipe", [SGD, WITH_PENALTIES], ids=["plain", "penalised"])
@pytest.mark.parametrize("gate", ROUTERS, ids=str)
def test_the_likelihood_matches_autograd(engine, gate, recipe):
    check(engine, regression_job(gate), recipe, 3e-3)


@engines
@pytest.mark.parametrize("objective", ["loss", "guided"])
@pytest.mark.parametrize("gate", ["softmax", "frobenius", "box", "response"])
def test_the_squared_error_matches_autograd(engine, gate, objective):
    check(engine, regression_job(gate), replace(SGD, objective=objective), 3e-3)


@engines
def test_the_recipe_of_moe_matches_torchs_optimiser(engine):
    job = regression_job(rows=30, network="tabular")
    check(engine, job, replace(ADAM, mean_error=1.0), 3e-3)


@pytest.mark.parametrize("gate", ["softmax", NOISY, "switch"], ids=str)
@pytest.mark.parametrize("batch_size", [64, 65, 150])
def test_the_kernel_takes_the_error_of_a_batch_of_several_blocks_as_a_whole(gate, batch_size):
    job = regression_job(gate, rows=170, features=40, experts=17, network="tabular")
    check(CompiledEngine, job, replace(WITH_PENALTIES, batch_size=batch_size, dropout=0.2), 1e-2)


@engines
@pytest.mark.parametrize("recipe", [SGD, ADAM], ids=["sgd", "adam"])
@pytest.mark.parametrize("epsilon", [0, 0.5, 5, math.inf])
def test_ranked_experts_and_floors_match_autograd(engine, epsilon, recipe):
    job = regression_job("ranked", epsilon, experts=17)
    estimates = np.random.default_rng(0).normal(size=(len(job.labels), 1)).astype(np.float32)
    job = replace(job, model=ExpertStage(job.model), estimates=estimates)
    check(engine, job, replace(recipe, objective=RANKED_LOSS), 3e-3)


def test_runs_train_as_one_stack_that_never_reads_a_value_on_the_host():
    def jobs():
        found = [regression_job(seed=seed) for seed in range(3)]
        found[1].model.task = Regression(least_sigma=0.5)
        found[1].model.experts.least_sigma.fill_(0.5)
        return found

    together = jobs()
    assert len({StackedEngine.stack_key(job, WITH_PENALTIES) for job in together}) == 1
    train(together, WITH_PENALTIES, StackedEngine, "cpu")
    for alone, stacked in zip(jobs(), together, strict=True):
        train([alone], WITH_PENALTIES, CompiledEngine, "cpu")
        found, wanted = (job.model.state_dict() for job in (stacked, alone))
        torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4)
    assert_stays_on_the_device(StackedEngine(jobs(), WITH_PENALTIES, "cpu"))
