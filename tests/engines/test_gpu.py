"""Both CUDA engines against the CPU, at sizes where a race or a stale read would show."""

import copy
import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from moebench import LDPMixtureClassifier
from moebench.engines.loop import train
from moebench.engines.torch.engine import StackedEngine
from moebench.engines.triton.engine import FusedEngine
from moebench.model.float32 import full_float32
from moebench.settings.train import TrainSettings
from tests.components import parts
from tests.engines import parts as users
from tests.engines import reference
from tests.engines.test_engines import GUIDED
from tests.engines.test_fused import (
    GATES,
    RECIPE,
    assert_follows_autograd,
    assert_same_bits,
    new_job,
    random_rows,
    weights_of,
)
from tests.engines.test_likelihood import PENALISED, ROUTERS, logistic_job
from tests.engines.test_ranked import FOR_EXPERTS, experts_job
from tests.engines.test_regression import WITH_PENALTIES

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
CUDA = "cuda"
LAB_PARTS = [{"gate": parts.Clamped, "expert": parts.Logits}, {"network": parts.Normalised}]


@full_float32()
def trained(engine_class, jobs, recipe, device, stretches=((0, 2),)):
    jobs = copy.deepcopy(jobs)
    engine = engine_class(jobs, recipe, device)
    for first, stop in stretches:
        engine.run_epochs(first, stop)
    engine.write_back()
    return [weights_of(job.model) for job in jobs]


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize(("features", "density"), [(13, 1), (40, 0.5), (784, 0.2)])
def test_fused_steps_that_keep_touching_the_same_features(gate, features, density):
    pytest.importorskip("triton")
    rows = random_rows(40, features, density) / math.sqrt(features * density)
    jobs = [new_job(rows, gate, epsilon) for epsilon in (2, math.inf)]
    for job, weights in zip(jobs, trained(FusedEngine, jobs, RECIPE, CUDA), strict=True):
        assert_follows_autograd(job, weights, 0, 2)


def test_fused_copies_of_a_run_agree_on_a_crowded_card():
    pytest.importorskip("triton")
    job = new_job(random_rows(500, 100, density=0.5))
    jobs = [copy.copy(job) for _ in range(100)]
    for twin in jobs:
        twin.model = copy.deepcopy(job.model)
    (alone,) = trained(FusedEngine, [job], RECIPE, CUDA, [(0, 10)])
    with ThreadPoolExecutor(3) as pool:
        groupings = [[(0, 10)], [(0, 3), (3, 10)], [(epoch, epoch + 1) for epoch in range(10)]]
        for stack in pool.map(lambda g: trained(FusedEngine, jobs, RECIPE, CUDA, g), groupings):
            for weights in stack:
                assert_same_bits(weights, alone)


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("epsilon", [0, 2, math.inf])
@pytest.mark.parametrize(
    "recipe",
    [
        TrainSettings(),
        TrainSettings(epochs=3, batch_size=4, schedule="cosine", warmup=0.5, dropout=0.2),
        TrainSettings(lr=1e-3, batch_size=4, optimizer="adam"),
        TrainSettings(lr=1e-3, batch_size=64, optimizer="lazy_adam"),
    ],
    ids=["paper", "batches", "adam", "lazy_adam"],
)
def test_the_cuda_graph_trains_as_the_cpu_does(gate, epsilon, recipe):
    jobs = [new_job(random_rows(10, 9, seed=seed), gate, epsilon, 5, 8, seed) for seed in range(3)]
    on_cuda = trained(StackedEngine, jobs, recipe, CUDA, [(0, 1), (1, 3)])
    on_cpu = trained(StackedEngine, jobs, recipe, "cpu", [(0, 3)])
    for weights, expected in zip(on_cuda, on_cpu, strict=True):
        for name in expected:
            np.testing.assert_allclose(weights[name], expected[name], 0, 5e-5, err_msg=name)


def test_the_cuda_graph_trains_the_guided_objective_at_every_epsilon():
    recipe = replace(GUIDED, lr=1e-3)
    cases = enumerate([0, 2, math.inf])
    jobs = [reference.new_job("response", e, seed=seed, network="tabular") for seed, e in cases]
    on_cuda, on_cpu = copy.deepcopy(jobs), copy.deepcopy(jobs)
    train(on_cuda, recipe, StackedEngine, CUDA)
    train(on_cpu, recipe, StackedEngine, "cpu")
    for found, expected in zip(on_cuda, on_cpu, strict=True):
        weights = found.model.state_dict(), expected.model.state_dict()
        torch.testing.assert_close(*weights, rtol=0, atol=5e-5)


@pytest.mark.parametrize("epsilon", [0.5, 5, math.inf])
def test_the_cuda_graph_trains_a_ranked_gates_experts(epsilon):
    on_cuda, on_cpu = ([experts_job(epsilon, seed, classes=4) for seed in (0, 1)] for _ in (0, 1))
    for jobs, device in ((on_cuda, CUDA), (on_cpu, "cpu")):
        train(jobs, replace(FOR_EXPERTS, optimizer="sgd", lr=0.5), StackedEngine, device)
    for found, expected in zip(on_cuda, on_cpu, strict=True):
        weights = found.model.state_dict(), expected.model.state_dict()
        torch.testing.assert_close(*weights, rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("job_of", "recipe"), [(logistic_job, PENALISED), (reference.regression_job, WITH_PENALTIES)]
)
@pytest.mark.parametrize("gate", ROUTERS, ids=str)
def test_the_cuda_graph_trains_every_router_with_its_penalties(gate, job_of, recipe):
    on_cuda, on_cpu = ([job_of(gate, seed=seed) for seed in (0, 1)] for _ in (0, 1))
    for jobs, device in ((on_cuda, CUDA), (on_cpu, "cpu")):
        train(jobs, recipe, StackedEngine, device)
    for found, expected in zip(on_cuda, on_cpu, strict=True):
        weights = found.model.state_dict(), expected.model.state_dict()
        torch.testing.assert_close(*weights, rtol=0, atol=5e-5)


def test_estimators_in_many_threads_share_the_card():
    """Some capture a graph while others replay theirs or launch the Triton kernel."""
    x = np.random.default_rng(0).normal(size=(300, 8))

    def fitted(number):
        preset = ("tuned", "paper")[number % 2]
        model = LDPMixtureClassifier(preset=preset, epochs=5, device=CUDA, random_state=number % 4)
        return model.fit(x, x[:, 0] > x[:, 1]).predict_proba(x)

    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(8) as pool:
        together = list(pool.map(fitted, range(32)))
    alone = [fitted(number) for number in range(4)]
    for number, found in enumerate(together):
        np.testing.assert_array_equal(found, alone[number % 4])


@pytest.mark.parametrize("engine", ["triton", "torch"])
@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_one_experts_loss_does_not_depend_on_the_rows_length(engine, factor):
    x = np.random.default_rng(0).normal(size=(200, 4))
    y, settings = x[:, 0] > x[:, 1], {"preset": "paper", "experts": 1, "epochs": 3, "scale": "none"}
    expected = LDPMixtureClassifier(**settings, device="cpu").fit(x, y).probit_loss(x, y)
    model = LDPMixtureClassifier(**settings, device=CUDA, engine=engine).fit(x * factor, y)
    assert model.probit_loss(x * factor, y) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("launcher", "device", "engine"),
    [
        ("submitit_local", "cuda", "triton"),
        ("joblib", "cuda", "triton"),
        ("joblib", "auto", "numba"),
    ],
)
def test_the_device_of_a_local_launchers_jobs(moebench, launcher, device, engine):
    line = f"-m epsilon=1,2 train.epochs=2 workers=2 hydra/launcher={launcher} device={device}"
    assert list(moebench(line).csv().engine) == [engine] * 20


@pytest.mark.parametrize("chosen", [{"expert": "mlp"}, *LAB_PARTS], ids=["mlp", "stacked", "alone"])
def test_other_modules_train_on_the_card(chosen):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y, settings = x[:, 0] > x[:, 1], {"epochs": 20, "dropout": 0, **chosen}
    with warnings.catch_warnings(action="error"):
        models = [LDPMixtureClassifier(**settings, device=d).fit(x, y) for d in (CUDA, CUDA, "cpu")]
    first, again, on_cpu = (model.probit_loss(x, y) for model in models)
    assert first == again == pytest.approx(on_cpu, abs=0.02) and first < 0.1


@pytest.mark.parametrize("chosen", [{}, {"shift": 1}, {"preset": "conv", "shift": 1}])
def test_ten_classes_of_images_train_on_the_card(chosen):
    x, y = load_digits(return_X_y=True)
    settings = {"epsilon": None, "epochs": 10, "dropout": 0, "image": (8, 8), **chosen}
    models = [LDPMixtureClassifier(**settings, device=d).fit(x, y) for d in (CUDA, CUDA, "cpu")]
    first, again, on_cpu = (model.probit_loss(x, y) for model in models)
    assert first == again == pytest.approx(on_cpu, abs=0.05) and first < 0.4


@pytest.mark.parametrize("gate", [users.Box, users.Crowded])
def test_a_users_parts_are_replayed_as_a_graph(gate):
    recipe = replace(GUIDED, optimizer="sgd", lr=0.1, penalty=users.by_one_hot)
    on_cuda, on_cpu = ([reference.new_job(gate, seed=seed) for seed in (0, 1)] for _ in (0, 1))
    engine = StackedEngine(on_cuda, recipe, CUDA)
    engine.run_epochs(0, recipe.epochs)
    engine.write_back()
    assert engine.stand_in
    train(on_cpu, recipe, StackedEngine, "cpu")
    for found, expected in zip(on_cuda, on_cpu, strict=True):
        weights = found.model.state_dict(), expected.model.state_dict()
        torch.testing.assert_close(*weights, rtol=0, atol=5e-5)
