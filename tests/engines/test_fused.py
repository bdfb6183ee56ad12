"""The Triton engine against autograd on the definition: in the interpreter, and on a GPU."""

import copy
import math
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from moebench.engines.base import Job
from moebench.engines.shuffle import epoch_orders
from moebench.engines.triton import engine as engine_module
from moebench.engines.triton.engine import FusedEngine
from moebench.settings.train import TrainSettings
from tests.model.building import learner, new_mixture

GATES = ("frobenius", "box", "response")
EPSILONS = (0, 1e-6, 2, 1000, math.inf)
RECIPE = TrainSettings(lr=0.1)


def random_rows(count, features, density=0.6, seed=0):
    random = np.random.default_rng(seed)
    dense = random.normal(size=(count, features)) * (random.random((count, features)) < density)
    return csr_array(dense.astype(np.float32))


def new_job(rows, gate="frobenius", epsilon=2, experts=100, hidden=64, seed=0):
    labels = np.random.default_rng(seed).choice(2, rows.shape[0])
    model = new_mixture(gate, rows.shape[1], experts, hidden, epsilon, seed)
    return Job(model, rows, labels, seed)


def weights_of(model):
    return {name: p.detach().numpy().copy() for name, p in model.named_parameters()}


def by_autograd(job, first, stop, recipe=RECIPE):
    """The weights after those epochs of SGD on the definition, in float64."""
    model = copy.deepcopy(job.model).double()
    x, y = torch.tensor(job.rows.toarray()).double(), torch.tensor(job.labels)
    for epoch in range(first, stop):
        for row in epoch_orders(np.int64(job.seed), epoch, np.arange(len(y))):
            gradients = torch.autograd.grad(model(x[row], y[row]), list(model.parameters()))
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.detach().sub_(gradient, alpha=recipe.lr)
    return weights_of(model)


def assert_follows_autograd(job, trained, first, stop, recipe=RECIPE):
    """Each parameter's error is small beside its move, so no small gradient goes unchecked."""
    start, steps = weights_of(job.model), (stop - first) * len(job.labels)
    for name, expected in by_autograd(job, first, stop, recipe).items():
        move = np.abs(expected - start[name]).max()
        rounding = 2**-23 * math.sqrt(steps) * np.abs(expected).max()
        message = f"{name} at ε = {job.model.gate.epsilon}"
        np.testing.assert_allclose(
            trained[name], expected, 0, 2e-4 * move + rounding, equal_nan=False, err_msg=message
        )


def assert_same_bits(first, second):
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def train_copies(jobs, stretches, recipe, device, steps_per_launch):
    """Every job's weights after each stretch of epochs."""
    jobs = copy.deepcopy(jobs)
    engine, history = FusedEngine(jobs, recipe, device), []
    with mock.patch.object(engine_module, "_STEPS_PER_LAUNCH", steps_per_launch):
        for first, stop in stretches:
            engine.run_epochs(first, stop)
            engine.write_back()
            history.append([weights_of(job.model) for job in jobs])
    return history


def use_interpreter():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("cpu", marks=pytest.mark.heavy, id="interpreter"),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def train(request):
    """Triton picks its interpreter when it is imported, so that gets a process of its own."""
    pytest.importorskip("triton")
    device = request.param
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_interpreter) as pool:

        def trained(jobs, *stretches, recipe=RECIPE, steps_per_launch=10**6):
            arguments = jobs, stretches, recipe, device, steps_per_launch
            if device == "cuda":
                return train_copies(*arguments)
            return pool.submit(train_copies, *arguments).result()

        yield trained


def check_one_launch(train, jobs, epochs=1, recipe=RECIPE):
    (results,) = train(jobs, (0, epochs), recipe=recipe)
    for job, trained in zip(jobs, results, strict=True):
        assert_follows_autograd(job, trained, 0, epochs, recipe)


@pytest.mark.parametrize("gate", GATES)
def test_each_step_is_the_gradient(train, gate):
    rows, recipe = random_rows(1, 13), TrainSettings(lr=1.0)
    jobs = [new_job(rows, gate, epsilon, seed=seed) for seed, epsilon in enumerate(EPSILONS)]
    for step, results in enumerate(train(jobs, (0, 1), (1, 2), (2, 3), recipe=recipe)):
        for job, trained in zip(jobs, results, strict=True):
            assert_follows_autograd(job, trained, step, step + 1, recipe)
            job.model.load_state_dict({name: torch.tensor(w) for name, w in trained.items()})


@pytest.mark.parametrize("gate", GATES)
def test_epochs_of_every_epsilon_in_one_launch(train, gate):
    rows = random_rows(5, 9)
    # At this ε the definition itself magnifies rounding, unless the steps are short.
    check_one_launch(train, [new_job(rows, gate, 1000)], 2, TrainSettings(lr=1e-4))
    check_one_launch(train, [new_job(rows, gate, e) for e in EPSILONS if e != 1000], 3)


def test_runs_with_their_own_rows_seeds_and_widths_share_a_launch(train):
    shared, other = random_rows(4, 7), random_rows(4, 7, density=0.3, seed=1)
    jobs = [
        new_job(shared, experts=1, hidden=1),
        new_job(other, experts=3, hidden=5, seed=1),
        new_job(shared, experts=101, hidden=33, seed=2**40),
        new_job(other, epsilon=math.inf, experts=128, seed=3),
    ]
    check_one_launch(train, jobs, 2)


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize(("hidden", "experts"), [(7, 2), (64, 256), (9, 129), (65, 5), (128, 128)])
def test_every_tile_full_and_padded(train, gate, hidden, experts):
    check_one_launch(train, [new_job(random_rows(3, 41), gate, 2, experts, hidden)])


def test_rows_of_every_length_around_a_tile_of_cells(train):
    lengths = np.array([0, 1, 31, 32, 33, 64, 65, 700, 0])
    dense = random_rows(len(lengths), 700, density=1).toarray() / 10
    check_one_launch(train, [new_job(csr_array(dense * (np.arange(700) < lengths[:, None])))])


@pytest.mark.parametrize("gate", GATES)
def test_rows_of_zeros_leave_the_input_weights_alone(train, gate):
    job = new_job(csr_array((3, 4), dtype=np.float32), gate)
    ((trained,),) = train([job], (0, 1))
    assert_follows_autograd(job, trained, 0, 1)
    inputs = {name: trained[name] for name in ("gate.network.layer1.weight", "experts.weight")}
    assert_same_bits(inputs, weights_of(job.model))


@pytest.mark.parametrize("layer", ["layer2", "layer3"])
@pytest.mark.parametrize("factor", [0, 1e-14, 1e-5, 30])
def test_frobenius_gate_with_extreme_norms(train, layer, factor):
    job = new_job(random_rows(1, 6))
    for parameter in getattr(job.model.gate, layer).parameters():
        parameter.detach().mul_(factor)
    check_one_launch(train, [job], recipe=TrainSettings(lr=1.0))


def test_saturated_experts_and_gate(train):
    job = new_job(random_rows(4, 6), epsilon=math.inf)
    job.model.experts.weight.detach().mul_(20)
    job.model.gate.layer3.bias.detach().add_(200)
    check_one_launch(train, [job])


def test_nan_is_not_hidden_and_stays_in_its_run(train):
    rows = random_rows(2, 3, density=1)
    jobs = [new_job(rows), new_job(rows)]
    jobs[0].model.gate.layer1.bias.detach()[0] = math.nan
    ((spoilt, sound),) = train(jobs, (0, 1))
    assert np.isnan(spoilt["experts.weight"]).all()
    assert_follows_autograd(jobs[1], sound, 0, 1)


def test_grouping_of_epochs_and_of_runs_changes_no_bit(train):
    jobs = [new_job(random_rows(3, 50, seed=seed), seed=seed) for seed in range(2)]
    _, whole = train(jobs, (0, 4))[-1]
    assert_same_bits(train(jobs, (0, 1), (1, 1), (1, 4))[-1][1], whole)
    assert_same_bits(train(jobs, (0, 4), steps_per_launch=18)[-1][1], whole)
    assert_same_bits(train(jobs[1:], (0, 4))[-1][0], whole)


@pytest.mark.heavy
def test_shared_rows_are_uploaded_once():
    pytest.importorskip("triton")
    rows = random_rows(20, 9)
    engine = FusedEngine([new_job(rows, epsilon=e) for e in EPSILONS], RECIPE, "cpu")
    assert rows.nnz <= len(engine.values) < 2 * rows.nnz


def refusal(recipe=RECIPE, device="cuda:1", **model):
    return FusedEngine.refusal(learner(**model).with_train(**vars(recipe)), device)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"device": "cpu"}, "CUDA only"),
        ({"gate": "moebench.Gate"}, "no model.gate=moebench.Gate"),
        ({"expert": "mlp"}, "no model.expert=mlp"),
        ({"experts": 257}, "257 experts do not fit"),
        ({"hidden": 129}, "129 hidden units"),
        ({"hidden": 65, "experts": 129}, "do not fit"),
        ({"recipe": TrainSettings(batch_size=2)}, "train.batch_size=2"),
        ({"recipe": TrainSettings(optimizer="adam")}, "train.optimizer=adam"),
        ({"recipe": TrainSettings(schedule="cosine")}, "train.schedule=cosine"),
        ({"recipe": TrainSettings(warmup=0.5)}, "train.warmup=0.5"),
    ],
)
def test_refusal_names_the_reason(monkeypatch, change, reason):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    assert reason in refusal(**change)


def test_refusal_without_triton(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert refusal() == "Triton is not installed"


@pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
def test_the_papers_protocol_is_accepted(monkeypatch):
    assert refusal(TrainSettings(epochs=3, lr=1), gate="box") is None
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert refusal(device="cpu", gate="response") is None
