import copy
import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.stats import chisquare
from torch.utils._python_dispatch import TorchDispatchMode

from moebench.engines import shuffle
from moebench.engines.loop import Watcher, train
from moebench.engines.numba.compiling import wide_registers
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.engines.torch.recording import crosses_devices, replay
from moebench.engines.torch.stand_ins import check_stand_in, recorded
from moebench.engines.torch.step import Step
from moebench.settings.train import TrainSettings
from tests.engines.reference import new_job, trained_by_autograd

GATES = ["frobenius", "box", "response"]
ADAM = TrainSettings(epochs=3, lr=0.01, batch_size=7, optimizer="adam")
TUNED = replace(
    ADAM, optimizer="lazy_adam", gate_lr_ratio=0.3, schedule="cosine", warmup=0.5, dropout=0.3
)
GUIDED = replace(TUNED, objective="guided", warmup=0, schedule="one_cycle", run_decay=0.5)
RECIPES = {
    "batches": TrainSettings(epochs=3, batch_size=6, lr=0.5),
    "one batch": TrainSettings(epochs=3, batch_size=1000, lr=0.5),
    "balanced": TrainSettings(epochs=2, class_weight="balanced"),
    "balanced batches": TrainSettings(epochs=2, batch_size=6, warmup=0.5, class_weight="balanced"),
    "two rates": TrainSettings(epochs=2, gate_lr_ratio=2, weight_decay=0.05),
    "all in place": TrainSettings(epochs=3, schedule="cosine", warmup=0.3, dropout=0.4, lr=0.03),
    "adam": replace(ADAM, weight_decay=0.5),
    "lazy": replace(ADAM, optimizer="lazy_adam", batch_size=2, weight_decay=0.5),
    "tuned": TUNED,
    "guided": GUIDED,
    "guided after a warm-up": TrainSettings(epochs=2, batch_size=6, warmup=0.5, objective="guided"),
    "guided examples": TrainSettings(epochs=1, objective="guided", class_weight="balanced"),
}
engines = pytest.mark.parametrize("engine", [CompiledEngine, StackedEngine])


def check(engine, job, recipe, tolerance=1e-3):
    """Each parameter's move, to a share of that move's size and a few units of rounding."""
    start, expected = copy.deepcopy(job.model), trained_by_autograd(job, recipe)
    train([job], recipe, engine, "cpu")
    assert not all(map(torch.equal, start.parameters(), job.model.parameters()))
    models = (model.requires_grad_(False).parameters() for model in (start, job.model, expected))
    for before, found, right in zip(*models, strict=True):
        rounding = 1e-7 * math.sqrt(len(job.labels) * recipe.epochs) * (1 + right.abs().max())
        assert (found - right).abs().max() <= tolerance * (right - before).abs().max() + rounding
    job.model.requires_grad_(True)


@engines
@pytest.mark.parametrize("epsilon", [0, 1e-6, 2, 1000, math.inf])
@pytest.mark.parametrize("gate", GATES)
def test_every_step_matches_autograd(engine, gate, epsilon):
    job = new_job(gate, epsilon, rows=4, experts=100, hidden=64)
    for row in range(4):
        one = replace(job, rows=job.rows[[row]], labels=job.labels[[row]])
        check(engine, one, TrainSettings(epochs=1, lr=1.0 if epsilon != 1000 else 0.01), 2e-4)


@engines
@pytest.mark.parametrize("epsilon", [5, math.inf])
@pytest.mark.parametrize("gate", GATES)
def test_whole_epochs_match_autograd(engine, gate, epsilon):
    job = new_job(gate, epsilon, rows=150 if engine is CompiledEngine else 20)
    dense = job.rows.toarray()
    dense[3] = 0
    check(engine, replace(job, rows=csr_array(dense)), TrainSettings(epochs=2))


@engines
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("gate", GATES)
def test_recipes_match_torch_optimisers(engine, gate, name):
    check(engine, new_job(gate, 5.0, features=14), RECIPES[name], 3e-3)


@engines
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(("classes", "experts"), [(3, 5), (10, 2), (26, 1)])
def test_more_classes_match_torch_optimisers(engine, classes, experts, name):
    job = new_job("response", 5.0, features=14, experts=experts, classes=classes)
    check(engine, job, RECIPES[name], 3e-3)


@pytest.mark.parametrize("length", [1, 10, 50])
@pytest.mark.parametrize("gate", GATES)
def test_the_kernel_follows_sure_and_unsure_experts_of_many_classes(gate, length):
    job = new_job(gate, experts=9, classes=7)
    job.model.experts.weight.detach().mul_(length)
    check(CompiledEngine, job, TrainSettings(epochs=2, warmup=0.5), 3e-3)


@pytest.mark.parametrize(("experts", "hidden"), [(1, 1), (2, 3), (9, 17), (57, 120), (250, 40)])
def test_the_kernel_takes_any_size(experts, hidden):
    for recipe in (TrainSettings(epochs=1), RECIPES["batches"]):
        check(CompiledEngine, new_job(experts=experts, hidden=hidden), recipe)


@engines
@pytest.mark.parametrize("name", ["batches", "all in place", "tuned", "guided"])
@pytest.mark.parametrize(("classes", "experts"), [(2, 2), (5, 5), (5, 2)])
def test_ramps_and_their_dropout_match_autograd(engine, classes, experts, name):
    job = new_job("response", 2.0, 30, experts=experts, classes=classes, network="tabular")
    check(engine, job, RECIPES[name], 3e-3)
    assert job.model.tabular.ramp_weight.count_nonzero() > 100


@pytest.mark.parametrize("optimizer", ["sgd", "lazy_adam"])
@pytest.mark.parametrize("network", ["mlp", "tabular"])
@pytest.mark.parametrize(("features", "density"), [(80, 0.02), (90, 0.3), (300, 0.1), (70, 1)])
@pytest.mark.parametrize("batch_size", [17, 64, 150])
def test_the_kernel_takes_any_batch_of_dense_and_sparse_features(
    batch_size, features, density, network, optimizer
):
    job = new_job("box", 3.0, 170, features, 4, 70, classes=3, density=density, network=network)
    recipe = replace(GUIDED, epochs=2, batch_size=batch_size, optimizer=optimizer)
    check(CompiledEngine, job, replace(recipe, lr=1.0 if optimizer == "sgd" else 0.001), 1e-2)


@pytest.mark.parametrize("gate", GATES)
def test_runs_of_every_epsilon_train_as_one_stack(gate):
    def jobs():
        cases = enumerate([0, 2, math.inf, 2])
        return [new_job(gate, epsilon, seed=seed, network="tabular") for seed, epsilon in cases]

    together = jobs()
    assert len({StackedEngine.stack_key(job, GUIDED) for job in together}) == 1
    train(together, GUIDED, StackedEngine, "cpu")
    for alone, stacked in zip(jobs(), together, strict=True):
        train([alone], GUIDED, StackedEngine, "cpu")
        torch.testing.assert_close(stacked.model.state_dict(), alone.model.state_dict())


def test_the_kernel_follows_steps_that_change_the_size_of_w3_greatly():
    job = new_job(epsilon=10.0, rows=3)
    job.model.gate.layer3.weight.detach().mul_(0.02)
    check(CompiledEngine, job, TrainSettings(epochs=1, lr=0.3))


@engines
@pytest.mark.parametrize("recipe", [TrainSettings(epochs=4), replace(GUIDED, epochs=4, sharpen=3)])
def test_pauses_and_company_change_no_bit(engine, recipe):
    alone, together = new_job(seed=1), [new_job(seed=seed) for seed in range(3)]
    train([alone], recipe, engine, "cpu")
    train(together, recipe, engine, "cpu", Watcher(checkpoints={1, 2, 3}))
    assert all(map(torch.equal, alone.model.parameters(), together[1].model.parameters()))


def test_nan_spreads_in_the_kernel_as_in_torch():
    job = new_job()
    job.model.gate.layer1.bias.detach()[0] = math.nan
    train([job], TrainSettings(epochs=1), CompiledEngine, "cpu")
    assert job.model.experts.weight.isnan().any()


def test_the_kernel_leaves_denormals_as_it_found_them():
    train([new_job()], TrainSettings(epochs=1), CompiledEngine, "cpu")
    assert np.float32(1e-40) * np.float32(2) > 0


def test_a_step_of_the_general_engine_never_reads_a_value_on_the_host():
    jobs = [new_job(epsilon=seed, seed=seed, network="tabular") for seed in range(2)]
    assert_stays_on_the_device(StackedEngine(jobs, replace(GUIDED, warmup=0.5), "cpu"))


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        assert not crosses_devices(op, (args, kwargs), result), f"{op} has a tensor on the host"
        return result


def assert_stays_on_the_device(engine):
    """The meta device holds no data, so it raises wherever a GPU would have to synchronise."""
    step = Step(engine.jobs, engine.recipe, "meta", engine.step.is_stacked)
    step.start_epoch(0, engine.full_batches + bool(engine.rest))
    with OnlyOnTheDevice():
        step.batches.fill(0)
        step(step.batches.size)
    with engine.step.on_trial():
        found = recorded(engine.step, step.batches.size)  # which a CUDA graph then captures
        check_stand_in(lambda count: replay(found.program, *found.arguments), found, "cpu")


def test_running_out_of_memory_splits_the_stack_and_changes_nothing():
    sizes = []

    class Cramped(StackedEngine):
        def run_epochs(self, first, stop):
            if first and len(self.jobs) > 2:
                raise torch.OutOfMemoryError
            sizes.append(len(self.jobs))
            super().run_epochs(first, stop)

    cramped, roomy = ([new_job(seed=seed) for seed in range(5)] for _ in range(2))
    train(cramped, ADAM, Cramped, "cpu", Watcher(checkpoints={1}))
    train(roomy, ADAM, StackedEngine, "cpu")
    assert set(sizes) == {5, 3, 2, 1}
    for first, second in zip(cramped, roomy, strict=True):
        assert all(map(torch.equal, first.model.parameters(), second.model.parameters()))


def test_shuffles_are_uniform_and_the_same_in_numpy_and_torch():
    orders = shuffle.epoch_orders(np.int64(3), np.arange(24_000)[:, None], np.arange(4))
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 0.001
    in_torch = shuffle.epoch_orders(torch.tensor(3), torch.arange(50)[:, None], torch.arange(4))
    assert (in_torch.numpy() == orders[:50]).all()


def test_dropout_drops_its_share_of_features_independently():
    keys = shuffle.row_keys(np.int64(0), np.int64(0), np.arange(50_000))
    kept = shuffle.scramble(keys[:, None] + np.arange(6)) >= shuffle.dropout_threshold(0.3)
    assert kept.mean(0) == pytest.approx(0.7, abs=0.01)
    assert np.corrcoef(kept.T) == pytest.approx(np.eye(6), abs=0.02)


@pytest.mark.heavy
@pytest.mark.skipif(wide_registers() < 32, reason="this CPU has the narrow tiles already")
def test_narrow_tiles_give_the_same_bits(tmp_path):
    script = """
import sys, torch
from moebench.engines.numba.compiling import wide_registers
from tests.engines.test_engines import GUIDED, CompiledEngine, new_job, replace, train
job = new_job("response", 3.0, 170, 90, 4, 150, classes=5, density=0.3, network="tabular")
train([job], replace(GUIDED, batch_size=100), CompiledEngine, "cpu")
torch.save(job.model.state_dict(), f"{sys.argv[1]}/{wide_registers()}")
"""
    for cpu in ({}, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}):
        subprocess.run([sys.executable, "-c", script, tmp_path], env=os.environ | cpu, check=True)
    wide, narrow = (torch.load(tmp_path / name) for name in ("32", "8"))
    torch.testing.assert_close(narrow, wide, rtol=0, atol=0)
