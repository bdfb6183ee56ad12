"""Picks the fastest engine that supports the settings and agrees with the definition."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.engines.base import Choice, Engine, Job
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.compiled import has_compiler
from moebench.engines.torch.engine import EagerEngine, InductorEngine, StackedEngine, say_uncompiled
from moebench.engines.triton.engine import FusedEngine
from moebench.model.building import build_mixture
from moebench.model.float32 import full_float32
from moebench.model.stages import ExpertStage, network_stage
from moebench.settings.learner import LearnerSettings
from moebench.settings.model import ModelSettings
from moebench.settings.train import AUTOMATIC_DROPOUT

ENGINES = {engine.name: engine for engine in (CompiledEngine, FusedEngine, StackedEngine)}
_FORMS_OF_TORCH = {"eager": EagerEngine, "compiled": InductorEngine}
_GENERAL: Choice = (StackedEngine, "cpu")
# An H100 takes a run's step in the time of two to four on a core; it wins by running many.
_RUNS_PER_CORE_FOR_GPU = 4
_ROUNDING = 1e-6  # what a few float32 steps may differ by, in a weight of order 1


def check_choices(engine: str, device: str) -> None:
    checks.one_of(("auto", *ENGINES, *_FORMS_OF_TORCH))("engine", engine)
    checks.one_of(("auto", "cpu", "cuda"))("device", device)
    if (engine, device) == ("compiled", "cuda"):
        raise UserError("engine=compiled is for the CPU. With device=cuda, use engine=torch.")


def check_gpu(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but torch finds no CUDA device here. Use device=cpu or auto.")


def candidates(
    learner: LearnerSettings, engine: str, device: str, runs_per_core: float
) -> list[Choice]:
    """The engines to try, best first. Raises where the user's choice cannot be had."""
    check_choices(engine, device)
    check_gpu(device)
    has_gpu = device != "cpu" and engine != "compiled" and torch.cuda.is_available()
    engine = StackedEngine.name if engine in _FORMS_OF_TORCH else engine
    on_cpu: list[Choice] = [(CompiledEngine, "cpu"), (FusedEngine, "cpu"), _GENERAL]
    on_gpu: list[Choice] = [(FusedEngine, "cuda"), (StackedEngine, "cuda")] if has_gpu else []
    if device == "cuda":
        ranked = on_gpu
    elif has_gpu and runs_per_core >= _RUNS_PER_CORE_FOR_GPU:
        ranked = [on_gpu[0], on_cpu[0], on_gpu[1], *on_cpu[1:]]
    else:
        ranked = [on_cpu[0], *on_gpu, *on_cpu[1:]]

    able = [(kind, place) for kind, place in ranked if kind.refusal(learner, place) is None]
    named = [choice for choice in able if engine in ("auto", choice[0].name)]
    if not named:
        reason = ENGINES[engine].refusal(learner, "cuda" if has_gpu else "cpu")
        raise UserError(f"engine={engine} cannot train this: {reason}. Use engine=auto.")
    fallbacks = able[able.index(named[0]) :]
    if named[0][0] is FusedEngine:  # on such steps a core is a hundred times faster than autograd
        fallbacks.insert(0, (CompiledEngine, "cpu"))
    return list(dict.fromkeys([named[0], *fallbacks, _GENERAL]))


def in_its_form(choice: Choice, engine: str, repays_compiling: bool) -> Choice:
    """The torch engine is compiled or not, as `engine` or the work ahead says."""
    kind, device = choice
    if kind is StackedEngine:
        is_worth_it = repays_compiling and device == "cpu"
        kind = _FORMS_OF_TORCH.get(engine, InductorEngine if is_worth_it else kind)
    if kind is InductorEngine and not has_compiler():
        say_uncompiled("there is no C++ compiler (g++, or what $CXX names)")
        kind = StackedEngine
    return kind, device


def first_that_agrees(
    ranked: list[Choice], learner: LearnerSettings, warn: Callable[[str], None]
) -> Choice:
    """The first engine whose trial steps match the general engine's on the CPU.

    Besides a faulty GPU kernel, this catches an edit to a gate that the kernels do not have.
    """
    # SGD, because Adam turns the rounding noise of a tiny gradient into steps of full size.
    dropout = AUTOMATIC_DROPOUT if learner.train.dropout == "auto" else learner.train.dropout
    trial = learner.with_train(
        epochs=2, lr=0.1, gate_lr_ratio=1.0, optimizer="sgd", dropout=dropout
    )
    # Without what no step depends on, so that one trial serves many cells.
    parts = {name: getattr(learner.model, name) for name in ("gate", "network", "expert", "hidden")}
    model = ModelSettings(kind="mixture", experts=learner.experts, **parts)
    trial = replace(trial, model=model, epsilon=None, delta=0)
    for choice, (following, place) in itertools.pairwise(ranked):
        fault = choice != _GENERAL and _fault(choice, trial)
        if not fault:
            return choice
        warn(
            f"The {choice[0].name} engine on {choice[1]} {fault}; falling back to "
            f"{following.name} on {place}."
        )
    return ranked[-1]


@functools.cache
@full_float32()
def _fault(choice: Choice, learner: LearnerSettings) -> str | None:
    random = np.random.default_rng(0)
    width = math.prod(learner.image or (100,))
    # A race needs some steps to show, and a ramp three values.
    shape = (8 if choice[1] == "cuda" else 3 if learner.ramps else 2, width)
    rows = csr_array((random.normal(size=shape) * (random.random(shape) < 0.5)).astype(np.float32))
    if learner.task.is_regression:
        labels, estimates = random.normal(size=(2, shape[0])).astype(np.float32)
        rows, estimates = rows / np.float32(width**0.5), estimates[:, None]  # or SGD would diverge
    else:
        labels = np.arange(1, shape[0] + 1) % learner.task.classes
        estimates = random.dirichlet(np.ones(learner.task.classes), shape[0]).astype(np.float32)

    def moves(engine: type[Engine], device: str, epsilon: float) -> list[torch.Tensor]:
        model = build_mixture(learner, shape[1], epsilon, seed=0).adapt_to(rows, labels)
        if experts := model.by_margins:
            experts.weight.detach().mul_(20)  # experts that differ give the gate a gradient
        start = [parameter.detach().clone() for parameter in model.parameters()]
        stages = [(Job(model, rows, labels, 0), learner.train)]
        if model.ranked:
            for_experts = learner.recipe_for_experts(shape, learner.train)
            stages = [
                (Job(network_stage(model, 0), rows, labels, 0), learner.of_network().train),
                (Job(ExpertStage(model), rows, labels, 0, estimates), for_experts),
            ]
        for job, recipe in stages:
            trial = engine([job], recipe, device)
            trial.run_epochs(0, recipe.epochs)
            trial.write_back()
        return [end.detach() - begin for end, begin in zip(model.parameters(), start, strict=True)]

    for epsilon in (3.0, math.inf):
        try:
            expected = moves(*_GENERAL, epsilon)
        except Exception:  # no fault of the engine's, such as too little memory; the runs will tell
            return None
        try:
            found = moves(*choice, epsilon)
        except Exception as error:  # compilers and drivers raise whatever they like
            first_line = str(error).strip().partition("\n")[0]
            return f"failed ({type(error).__name__}: {first_line})"
        # A user's parts may draw at random, which they do differently on each device.
        if not all(part.is_built_in for part in learner.components):
            continue
        for move, right in zip(found, expected, strict=True):
            if len(right.ravel()) and not (move - right).abs().max() <= _allowed(right):
                return "does not match the model's definition"
    return None


def _allowed(move: torch.Tensor) -> torch.Tensor:
    return 0.01 * move.abs().max() + _ROUNDING
