"""Each stage of a ranked mixture, on each engine, against autograd and torch's own optimisers."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from moebench.engines.loop import train
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.model.stages import ExpertStage, network_stage
from moebench.settings.parts import CROSS_ENTROPY, RANKED_LOSS
from moebench.settings.train import TrainSettings
from tests.engines.reference import new_job
from tests.engines.test_engines import GUIDED, assert_stays_on_the_device, check, engines

RECIPES = {
    "sgd": TrainSettings(epochs=3, batch_size=6, lr=0.5),
    "single rows": TrainSettings(epochs=1, class_weight="balanced"),
    "tuned": replace(GUIDED, adam_beta2=0.95),
}
FOR_EXPERTS = replace(RECIPES["tuned"], objective=RANKED_LOSS)


def experts_job(epsilon=2.0, seed=0, **sizes):
    job, random = new_job("ranked", epsilon, seed=seed, **sizes), np.random.default_rng(seed)
    for bias in job.model.ranked.knapsack.parameters():
        bias.detach().copy_(torch.from_numpy(random.normal(size=bias.shape)))
    estimates = random.dirichlet(np.full(job.model.task.classes, 0.3), len(job.labels))
    return replace(job, model=ExpertStage(job.model), estimates=estimates.astype(np.float32))


@engines
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(("network", "classes"), [("mlp", 2), ("tabular", 2), ("tabular", 19)])
def test_a_network_matches_autograd(engine, network, classes, name):
    job = new_job("ranked", rows=30, classes=classes, network=network)
    job = replace(job, model=network_stage(job.model, 0))
    check(engine, job, replace(RECIPES[name], objective=CROSS_ENTROPY), 3e-3)


@engines
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("epsilon", [0, 0.5, 5, 1000, math.inf])
@pytest.mark.parametrize(("classes", "experts"), [(2, 5), (4, 17), (7, 1)])
def test_the_experts_and_floors_match_autograd(engine, classes, experts, epsilon, name):
    job = experts_job(epsilon, features=14, classes=classes, experts=experts)
    recipe = replace(RECIPES[name], objective=RANKED_LOSS)
    # Adam turns the rounding of a gradient that is 0, as a lone expert's floor has, into a step.
    if experts == 1 or epsilon in (1000, math.inf):
        recipe = replace(recipe, optimizer="sgd")
    check(engine, job, recipe, 3e-3)


def test_the_kernel_takes_sparse_rows_in_several_blocks():
    job = experts_job(rows=170, features=300, density=0.1, classes=3)
    check(CompiledEngine, job, replace(FOR_EXPERTS, optimizer="sgd", batch_size=150, lr=1.0))


def test_the_experts_of_every_seed_train_as_one_stack():
    def jobs():
        return [experts_job(2.0, seed) for seed in range(3)]

    together, recipe = jobs(), replace(FOR_EXPERTS, optimizer="sgd", lr=0.5)
    assert len({StackedEngine.stack_key(job, recipe) for job in together}) == 1
    train(together, recipe, StackedEngine, "cpu")
    for alone, stacked in zip(jobs(), together, strict=True):
        train([alone], recipe, StackedEngine, "cpu")
        torch.testing.assert_close(stacked.model.state_dict(), alone.model.state_dict())


def test_their_step_never_reads_a_value_on_the_host():
    engine = StackedEngine([experts_job(1.0, seed) for seed in (0, 1)], FOR_EXPERTS, "cpu")
    assert_stays_on_the_device(engine)
