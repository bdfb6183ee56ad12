"""Roughly how long a fit will take. Loads no torch."""

import json
import math
from dataclasses import replace

from moebench.data.extent import Extent
from moebench.engines.kernels import SINGLE, lacking_on_cpu
from moebench.learners.shares import shares_of
from moebench.model.pixels import pixel_columns
from moebench.settings.learner import LearnerSettings
from moebench.settings.parts import name_of, parse_part

_ROWS_OF_PILOTS = 32_000  # at most
_PLAIN = parse_part("model.network", "mlp")

# Microseconds, roughly as `make bench` finds them.
_PER_EXAMPLE = 0.6
_PER_INPUT_WEIGHT = 1.55e-4
_PER_UPPER_WEIGHT = 1.0e-4
_PER_BATCHED_WEIGHT = 6e-5
_PER_ADAM_WEIGHT = 7e-4
_PER_RIVAL_CLASS = 0.03  # of an expert, with more than two classes
_PER_CONVOLVED_PIXEL = 0.7
_PER_TORCH_STEP = 300  # a run's share of a stacked step
_PER_COMPILED_STEP = 12
# Compiling takes about 20 s, and saves one or two milliseconds in each step of each run.
_STEPS_THAT_REPAY = 4000


def repays_compiling(learner: LearnerSettings, rows: int) -> bool:
    """Of the torch engine's step. It asks of one fit, so no run's rounding depends on the sweep."""
    if learner.members:
        fitting = shares_of(learner, rows).fitting
        return any(repays_compiling(each, fitting) for each in learner.mixtures)
    if learner.is_rival or learner.is_convolutional:  # whose time goes to its convolutions
        return False
    rows = shares_of(learner, rows).fitting
    repeats = learner.for_rows(rows).model.networks * len(learner.epsilons)
    steps = repeats * learner.most_epochs(rows) * learner.train.steps_an_epoch(rows)
    return (
        steps + _examples_of_pilots(learner, rows) / learner.train.batch_size >= _STEPS_THAT_REPAY
    )


def estimated_seconds(learner: LearnerSettings, rows: int, extent: Extent, engine: str) -> float:
    """Of a fit on one core, for estimates and the progress bar."""
    if learner.members:
        rows = shares_of(learner, rows).fitting
        return sum(estimated_seconds(each, rows, extent, engine) for each in learner.members)
    if learner.is_rival:
        return 0.3 + rows * (extent.nonzeros + 100) * 2e-6
    engine = _engine_that_is_timed(learner, rows, engine)
    shared, rows = shared_seconds(learner, rows, extent, engine), shares_of(learner, rows).fitting
    if learner.is_ranked:
        recipe = learner.train.settled_for_experts(rows, extent.width, 0.0)
        stages = sum(map(learner.trains_experts, learner.epsilons))
        experts = replace(learner, model=replace(learner.model, hidden=0, network=_PLAIN))
        own = stages * rows * recipe.epochs * _seconds_an_example(experts, extent, engine)
        return own + shared
    examples = (
        len(learner.epsilons)
        * learner.for_rows(rows).model.networks
        * rows
        * learner.most_epochs(rows)
    )
    return (examples + _examples_of_pilots(learner, rows)) * _seconds_an_example(
        learner, extent, engine
    )


def shared_seconds(learner: LearnerSettings, rows: int, extent: Extent, engine: str) -> float:
    """The part of that which is spent once for every ε of a seed."""
    if not learner.is_ranked:
        return 0.0
    engine, rows = _engine_that_is_timed(learner, rows, engine), shares_of(learner, rows).fitting
    examples = learner.for_rows(rows).model.networks * rows * learner.most_epochs(rows)
    network = replace(learner, model=replace(learner.model, experts=0))
    return (examples + _examples_of_pilots(learner, rows)) * _seconds_an_example(
        network, extent, engine
    )


def _engine_that_is_timed(learner: LearnerSettings, rows: int, engine: str) -> str:
    if engine == "torch" or (engine == "auto" and lacking_on_cpu(learner)):
        return "compiled" if repays_compiling(learner, rows) else "eager"
    return engine


def _examples_of_pilots(learner: LearnerSettings, rows: int) -> float:
    epochs = [each.epochs for each in learner.candidates(rows)]
    return 0.75 * min(rows, _ROWS_OF_PILOTS) * sum(epochs) * (len(epochs) > 1)


def _seconds_an_example(learner: LearnerSettings, extent: Extent, engine: str) -> float:
    recipe, hidden = learner.train, learner.model.hidden
    inputs = extent.nonzeros * (hidden + learner.weight_vectors)
    upper = hidden * (hidden + learner.experts)
    each = _PER_EXAMPLE + inputs * _PER_INPUT_WEIGHT + upper * _PER_UPPER_WEIGHT
    if SINGLE.lacks(learner):
        upper += learner.ramps * hidden
        each = _PER_EXAMPLE + (inputs + upper) * _PER_BATCHED_WEIGHT * max(
            1, 16 / recipe.batch_size
        )
        each += (inputs * min(recipe.batch_size, 8) + upper) * _PER_ADAM_WEIGHT / recipe.batch_size
    if name_of(recipe.objective) != "guided" and name_of(learner.model.expert) == "linear":
        each += (learner.weight_vectors - learner.experts) * _PER_RIVAL_CLASS
    if engine == "eager":
        each = 5 * each + _PER_TORCH_STEP / recipe.batch_size
    if engine == "compiled":
        each = 2 * each + _PER_COMPILED_STEP / recipe.batch_size
    if learner.is_convolutional:
        pixels = math.prod(pixel_columns(learner.image).shape[1:])
        channels = json.loads(learner.model.network.arguments).get("channels")
        width = channels / 32 if isinstance(channels, int) else 1
        each += pixels * _PER_CONVOLVED_PIXEL * width**2
    return each * 1e-6
