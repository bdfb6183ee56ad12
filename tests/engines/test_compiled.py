"""A recording of the step may stand in for it, replayed or compiled, only where that is safe."""

import copy
import threading
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons

from moebench import LDPMixtureClassifier
from moebench.engines import loop, shuffle
from moebench.engines.loop import Watcher, train
from moebench.engines.torch import compiled, draws
from moebench.engines.torch.engine import EagerEngine, InductorEngine, StackedEngine, say_uncompiled
from moebench.engines.torch.recording import crosses_devices, replay
from moebench.engines.torch.stand_ins import recorded
from moebench.learners.timing import repays_compiling
from moebench.settings.train import TrainSettings
from tests.engines import parts
from tests.engines.reference import new_job, regression_job
from tests.engines.test_engines import ADAM, GUIDED, assert_stays_on_the_device, check
from tests.engines.test_likelihood import PENALISED
from tests.engines.test_likelihood import new_job as logistic_job
from tests.engines.test_ranked import FOR_EXPERTS, experts_job
from tests.engines.test_regression import WITH_PENALTIES
from tests.model.building import learner

SGD = TrainSettings(epochs=2, batch_size=8)
CASES = {
    "single rows": (lambda: new_job(parts.Box), TrainSettings(epochs=2)),
    "guided": (lambda: new_job(parts.Box, rows=30, classes=3, network="tabular"), GUIDED),
    "sparse rows": (lambda: new_job(parts.Box, features=90, density=0.05), GUIDED),
    "top_k": (lambda: logistic_job("top_k"), PENALISED),
    "ranked": (lambda: experts_job(1.0, 0), FOR_EXPERTS),
    "regression": (regression_job, WITH_PENALTIES),
}
STATEFUL = {
    "constants": (lambda: new_job(parts.Shifted), SGD),
    "draws": (lambda: new_job(parts.NoisyBestTwo, network=parts.normalised), SGD),
    "across rows": (lambda: new_job(parts.Crowded), SGD),
    "penalty": (new_job, replace(SGD, penalty=parts.by_one_hot)),
}


class Replaying(InductorEngine):
    """What a CUDA graph does, and the compiler is given."""

    def _stand_in_for(self, recording):
        arguments = recording.arguments
        return lambda count: [replay(recording.program, *arguments) for _ in range(count)]


@pytest.fixture(autouse=True)
def said(capsys):
    say_uncompiled.cache_clear()
    return lambda: [line for line in capsys.readouterr().err.splitlines() if "uncompiled" in line]


def assert_trains_as_written(engine, job, recipe):
    expected = copy.deepcopy(job)
    train([job], recipe, engine, "cpu")
    train([expected], recipe, EagerEngine, "cpu")
    torch.testing.assert_close(job.model.state_dict(), expected.model.state_dict())


FORMS = [Replaying, pytest.param(InductorEngine, marks=pytest.mark.heavy)]


@pytest.mark.parametrize("engine", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_a_stand_in_matches_autograd(engine, name, said):
    job_of, recipe = CASES[name]
    check(engine, job_of(), recipe, 3e-3)
    assert not said()


@pytest.mark.parametrize("engine", FORMS)
@pytest.mark.parametrize("name", STATEFUL)
def test_a_stand_in_has_the_same_draws_statistics_and_last_batch(engine, name, said):
    job_of, recipe = STATEFUL[name]
    assert_trains_as_written(engine, job_of(), recipe)
    assert not said()


@pytest.mark.parametrize(
    ("penalty", "reason"),
    [
        *((x, "reads") for x in (parts.by_item, parts.by_numpy, parts.by_list, parts.by_mask)),
        (parts.by_a_list_of_tensors, "reads"),
        (parts.profiled, "cannot be recorded"),
        *((x, "changes from call") for x in (parts.almost_never, parts.by_a_schedule)),
        *((x, "changes from call") for x in (parts.after_a_while, parts.logging)),
        *((x, "changes from call") for x in (parts.by_pythons_draw, parts.by_numpys_draws)),
    ],
)
def test_what_a_recording_would_freeze_runs_as_written_and_says_so_once(penalty, reason, said):
    for seed in range(2):
        assert_trains_as_written(Replaying, new_job(seed=seed), replace(ADAM, penalty=penalty))
    (note,) = said()
    assert reason in note


@pytest.mark.parametrize("engine", [StackedEngine, Replaying])
@pytest.mark.parametrize(
    "gate", [parts.Averaging, parts.AveragingByData, parts.Hooked, parts.Auxiliary]
)
def test_rebound_buffers_hooks_and_gradients_of_ones_own_act_as_written(gate, engine):
    assert_trains_as_written(engine, new_job(gate), SGD)


def test_a_stand_in_that_differs_is_not_used(said):
    class Wrong(Replaying):
        def _stand_in_for(self, recording):
            numbers, *inputs = recording.arguments
            return lambda count: replay(recording.program, 1.1 * numbers, *inputs)

    assert_trains_as_written(Wrong, new_job(parts.Box), ADAM)
    assert "differs from the definition" in said()[0]


@pytest.mark.parametrize(("gate", "is_filled"), [(parts.Box, True), (parts.Crowded, False)])
def test_the_last_batch_is_filled_only_where_rows_are_treated_alone(gate, is_filled):
    engine = Replaying([new_job(gate)], SGD, "cpu")
    engine.run_epochs(0, 1)
    assert (engine.full_batches, engine.rest) == ((3, 0) if is_filled else (2, 4))


def test_one_program_serves_every_epsilon_rate_dropout_and_split():
    def recording(epsilon, rows, **changes):
        job = new_job(parts.Box, epsilon, rows, seed=rows, network="tabular")
        step = StackedEngine([job], replace(GUIDED, **changes), "cpu").step
        with step.on_trial():
            found = recorded(step, GUIDED.batch_size)
        return found.program, [each.shape for each in found.arguments]

    assert recording(0.5, 300) == recording(5.0, 411, lr=0.5, dropout=0.1, epochs=9)


def test_only_a_single_number_may_come_from_the_host():
    aten, there, number = torch.ops.aten, torch.ones(3, device="meta"), torch.tensor(2.0)
    assert not crosses_devices(aten.mul.Tensor, (there, number), there)
    assert crosses_devices(aten.mul.Tensor, (there, torch.ones(3)), there)
    assert crosses_devices(aten._to_copy.default, (number,), there)
    assert crosses_devices(aten.copy_.default, (there, number), there)


def test_a_users_modules_stay_on_the_device():
    jobs = [new_job(parts.Box, seed=seed, network="tabular") for seed in range(2)]
    assert_stays_on_the_device(StackedEngine(jobs, replace(GUIDED, penalty=parts.spread), "cpu"))
    job = new_job("box", features=64, image=(8, 8), network="conv")
    assert_stays_on_the_device(StackedEngine([job], replace(ADAM, shift=1), "cpu"))
    with pytest.raises((AssertionError, RuntimeError), match=r"host|device"):
        assert_stays_on_the_device(StackedEngine([new_job(parts.Shifted)], SGD, "cpu"))


@pytest.mark.parametrize("dropout", [0, 1e-9, 0.3, 0.5, 0.9])
def test_dropout_in_32_bits_is_the_kernels(dropout):
    keys = shuffle.row_keys(np.int64(1), np.int64(2), np.arange(500))
    columns = np.r_[:40, shuffle.FIRST_UNIT - 20 : shuffle.FIRST_UNIT + 20]
    expected = shuffle.scramble(keys[:, None] + columns) >= shuffle.dropout_threshold(dropout)
    threshold = draws.threshold_of(dropout, "cpu")
    found = draws.is_kept(torch.tensor(keys), torch.tensor(columns), threshold)
    assert (found.numpy() == expected).all()


def test_the_seconds_of_training_leave_out_compiling(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    class Slow(Replaying):
        def _stand_in_for(self, recording):
            clock.now += 20
            return super()._stand_in_for(recording)

    assert train([new_job()], SGD, Slow, "cpu") == 0 and clock.now == 20


def test_long_fits_repay_compiling():
    assert repays_compiling(learner("paper"), 227)
    assert repays_compiling(learner("tuned", gate="box"), 2400)
    assert not repays_compiling(learner("tuned", gate="box"), 227)
    assert not repays_compiling(learner("conv").for_data(10, (28, 28)), 60_000)


def test_without_a_compiler_a_sweep_runs_uncompiled_and_says_so_once(moebench, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    line = "-m model.gate=tests.engines.parts.Box epsilon=1,2 train.epochs=1 runs=2 rerun=true"
    found, expected = moebench(f"{line} engine=compiled"), moebench(f"{line} engine=torch", out="e")
    assert found.stderr.count("no C++ compiler") == 1 and "uncompiled" not in expected.stderr
    assert found.numbers.equals(expected.numbers)
    assert "for the CPU" in moebench("engine=compiled device=cuda", out="cuda").stderr


@pytest.mark.heavy
def test_a_compiler_that_fails_is_tried_once(monkeypatch, said):
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setattr(compiled, "_packages", {})
    assert_trains_as_written(InductorEngine, new_job(experts=7), ADAM)
    monkeypatch.setattr(compiled, "_compile", None)
    assert_trains_as_written(InductorEngine, new_job(experts=7, seed=1), ADAM)
    (note,) = said()
    assert "the compiler fails" in note


@pytest.mark.heavy
def test_what_inductor_has_no_code_for_still_trains(said):
    assert_trains_as_written(InductorEngine, new_job(), replace(SGD, penalty=parts.orthogonal))
    assert not said()


@pytest.mark.heavy
def test_the_cache_changes_no_bit_nor_do_threads_pauses_or_damage(monkeypatch, tmp_path, said):
    monkeypatch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path))

    def weights(**watching):
        job = new_job(parts.Box, experts=6)
        train([job], replace(ADAM, epochs=200), InductorEngine, "cpu", Watcher(**watching))
        return [each.tolist() for each in job.model.parameters()]

    expected, found = weights(), []
    (path,) = tmp_path.glob("steps/*")
    with monkeypatch.context() as patch:
        patch.setattr(compiled, "_packages", {})
        patch.setattr(compiled, "_compile", None)
        watching = {"checkpoints": {1, 7}}
        threads = [
            threading.Thread(target=lambda: found.append(weights(**watching))) for _ in "abc"
        ]
        for act in ("start", "join"):
            for thread in threads:
                getattr(thread, act)()
    assert found == [expected] * len(threads)

    with zipfile.ZipFile(path) as archive:
        (code,) = [each for each in archive.infolist() if each.filename.endswith(".so")]
    content = bytearray(path.read_bytes())
    content[code.header_offset + code.compress_size // 2] ^= 1
    path.write_bytes(content)
    monkeypatch.setattr(compiled, "_packages", {})
    assert weights() == expected and zipfile.ZipFile(path).testzip() is None and not said()


@pytest.mark.heavy
def test_an_estimator_compiles_a_users_gate_and_gets_the_kernels_model(said):
    X, y = make_moons(100, noise=0.2, random_state=0)
    settings = {"epsilon": 2, "preset": "paper", "epochs": 40, "random_state": 0}
    known = set(compiled._packages)
    users, ours = (LDPMixtureClassifier(gate=x, **settings).fit(X, y) for x in (parts.Box, "box"))
    assert users.answer_proba(X) == pytest.approx(ours.answer_proba(X), abs=1e-3)
    assert len(set(compiled._packages) - known) == 1 and not said()
