import pytest
import torch

from moebench.engines import selection
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.engines.triton.engine import FusedEngine
from moebench.model import gates
from tests.model.building import learner


@pytest.fixture(autouse=True)
def unchecked():
    selection._fault.cache_clear()
    yield
    selection._fault.cache_clear()


def pick(method):
    warnings = []
    ranked = selection.candidates(method, "auto", "cpu", 1)
    return selection.first_that_agrees(ranked, method, warnings.append)[0], warnings


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("gate", ["frobenius", "box", "response"])
@pytest.mark.parametrize(("experts", "hidden"), [(1, 1), (2, 2), (100, 64), (1000, 8)])
def test_the_kernel_is_chosen_and_passes_its_trial(preset, gate, experts, hidden):
    assert pick(learner(preset, gate=gate, experts=experts, hidden=hidden)) == (CompiledEngine, [])


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("classes", [3, 10, 100])
def test_the_kernel_passes_its_trial_on_more_classes(preset, classes):
    assert pick(learner(preset).for_data(classes, ())) == (CompiledEngine, [])


def test_an_edited_gate_falls_back_to_the_definition(monkeypatch):
    def halved(self, u):
        return (self.epsilon / 8 * (u @ self.layer3.weight.T).tanh()).log_softmax(-1)

    monkeypatch.setattr(gates.BoxGate, "ldp_log_probabilities", halved)
    engine, (warning,) = pick(learner(gate="box"))
    assert engine is StackedEngine
    assert "does not match" in warning


def test_a_failed_compile_falls_back(monkeypatch):
    monkeypatch.setattr(CompiledEngine, "run_epochs", lambda *arguments: 1 / 0)
    engine, (warning,) = pick(learner())
    assert engine is StackedEngine
    assert "ZeroDivisionError" in warning


class Even(gates.Gate):
    def ldp_log_probabilities(self, u):
        return (0 * self.layer3(u)).log_softmax(-1)


def test_a_new_gate_is_one_class(moebench):
    runs = moebench(f"model=tuned model.gate={__name__}.Even runs=2 train.epochs=3").csv()
    assert set(runs.engine) == {"torch"}
    assert list(runs.effective_experts) == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("preset", "device", "runs_per_core", "expected"),
    [
        ("paper", "auto", 30, ("triton", "cuda")),
        ("paper", "auto", 1, ("numba", "cpu")),
        ("paper", "cuda", 1, ("triton", "cuda")),
        ("paper", "cpu", 30, ("numba", "cpu")),
        ("tuned", "auto", 30, ("numba", "cpu")),
        ("tuned", "cuda", 1, ("torch", "cuda")),
        ("conv", "auto", 1, ("torch", "cuda")),
        ("conv", "cpu", 1, ("torch", "cpu")),
    ],
)
def test_the_gpu_is_taken_where_it_should_win(monkeypatch, preset, device, runs_per_core, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name)
    engine, place = selection.candidates(learner(preset), "auto", device, runs_per_core)[0]
    assert (engine.name, place) == expected


def test_where_triton_cannot_compile_the_cpus_kernel_takes_over(monkeypatch):
    def no_compiler(*arguments):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name)
    ranked, warnings = selection.candidates(learner(), "auto", "cuda", 1), []
    monkeypatch.undo()
    monkeypatch.setattr(FusedEngine, "__init__", no_compiler)
    assert selection.first_that_agrees(ranked, learner(), warnings.append) == (
        CompiledEngine,
        "cpu",
    )
    assert ["C compiler" in text and "numba on cpu" in text for text in warnings] == [True]
