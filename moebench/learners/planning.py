"""What a fit would take: whether it can be done, and roughly how long. Loads no torch."""

import json
import math
from dataclasses import replace

from moebench.core.components import is_ours
from moebench.core.errors import IncompleteError, UserError, counted
from moebench.data.extent import Extent
from moebench.engines.kernels import SINGLE, lacking_on_cpu
from moebench.learners.shares import shares_of
from moebench.model.pixels import pixel_columns
from moebench.settings.learner import LearnerSettings
from moebench.settings.limits import Limits
from moebench.settings.parts import BUILT_IN, has_epsilon, name_of, parse_part
from moebench.settings.train import TrainSettings

# A gradient is of the order of 1/‖x‖, and needs digits of its own inside float32's 1e±38.
_LARGEST_SIZE = 1e30
_LOST_BESIDE_ONE = 2.0**-24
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


def notes(learner: LearnerSettings) -> list[str]:
    """What the user should know beforehand about how these settings are met."""
    if learner.is_rival:
        return []
    gate, expert = learner.model.gate, learner.model.expert
    found = [
        f"No kernel has {each}, so its runs use the torch engine."
        for each in lacking_on_cpu(learner)
    ]
    if not gate.is_built_in and learner.has_one_gate and learner.epsilon == math.inf:
        found.append(
            f"At ε = ∞, {gate} is the plain softmax, as every gate with an ε is. A gate without "
            "one defines log_weights."
        )
    found += _notes_on_routing(learner)
    sharpens, is_users = learner.train.sharpen != 1, name_of(gate) not in BUILT_IN[gate.key]
    if sharpens and is_users and not has_epsilon(gate) and is_ours(gate.target.sharpen):
        found.append(f"train.sharpen leaves {gate} alone, as it defines no sharpen(factor).")
    if sharpens and name_of(expert) not in BUILT_IN[expert.key]:
        from moebench.model.pool import has_kl  # the user's module has loaded torch

        if has_kl(expert.target):
            found.append(f"train.sharpen leaves {expert} alone, so that its kl() stays true.")
    return found


def _notes_on_routing(learner: LearnerSettings) -> list[str]:
    recipe, is_private = learner.train, any(map(math.isfinite, learner.epsilons))
    is_users = name_of(recipe.objective) not in BUILT_IN[recipe.objective.key]
    notes = {
        "Under model.mixing=average the paper's bounds do not hold, and ε limits little: large "
        "experts can amplify a small change in the gate. To study ε, add model.mixing=draw"
        f"{' train.sharpen=30' * (recipe.sharpen == 1)}.": learner.averages and is_private,
        "With model.gate.k=1 the one weight is always 1, so only a penalty can train the gate. "
        "model.gate=switch is top-1 routing that learns.": learner.top_k == 1,
        "train.balance evens the loads within a batch, and train.batch_size=1 has one row, so it "
        "only flattens the gate.": recipe.balance and recipe.batch_size == 1,
        "At ε = ∞ a ranked gate has no floors to train, so train.balance and train.entropy do not "
        "apply there.": learner.is_ranked and recipe.penalties and math.inf in learner.epsilons,
        f"In training, the weights of model.gate=switch sum to less than 1. {recipe.objective} "
        "should start from batch.mixture_log_likelihood or batch.mixture_loss, which count the "
        "rest.": is_users and name_of(learner.model.gate) == "switch",
    }
    return [text for text, applies in notes.items() if applies]


def check_feasible(learner: LearnerSettings, rows: int, extent: Extent, limits: Limits) -> None:
    """Raises if it cannot be fitted on so many rows of this extent."""
    classes, weights = learner.task.classes, learner.train.class_weight
    limits.check("classes", classes, f"There are {classes:,} classes")
    if isinstance(weights, tuple) and len(weights) != classes:
        raise UserError(
            f"train.class_weight has {len(weights)} weights, but there are {classes} classes. Give "
            "one for each, or use balanced."
        )
    if not learner.is_rival:
        _check_epochs(learner.train, shares_of(learner, rows).fitting, limits)
        _check_sizes(learner, extent.width, limits)
        check_image(learner)
        _check_float32(extent, learner.model.intercept)


def _check_epochs(recipe: TrainSettings, rows: int, limits: Limits) -> None:
    epochs, is_automatic = recipe.most_epochs(rows), recipe.epochs == "auto"
    limits.check("epochs", epochs, f"train.epochs is {'up to ' * is_automatic}{epochs:,}")
    is_all_warm = epochs and replace(recipe, epochs=epochs).warms_up(epochs - 1)
    if is_all_warm and name_of(recipe.objective) != "loss":
        raise UserError(
            f"train.warmup={recipe.warmup:g} leaves no epoch for {recipe.objective}. Set "
            "train.warmup=0, or train.objective=loss."
        )


def _check_sizes(learner: LearnerSettings, width: int, limits: Limits) -> None:
    experts, hidden, classes = learner.experts, learner.model.hidden, learner.task.classes
    limits.check("experts", experts, f"model.experts is {experts:,}")
    limits.check("hidden", hidden, f"model.hidden is {hidden:,}")
    networks = learner.model.networks
    limits.check("networks", networks, f"model.networks is {networks:,}")
    each = (width + hidden) * (networks * hidden + learner.weight_vectors)
    each += networks * learner.ramps * hidden
    weights, sizes = (
        len(learner.epsilons) * each,
        f"model.experts={experts} and model.hidden={hidden}",
    )
    limits.check("weights", weights, f"{sizes} give {weights:,} weights")
    if learner.top_k and learner.top_k > experts:
        raise UserError(
            f"model.gate.k={learner.top_k} is more than the {counted(experts, 'expert')}. Lower "
            "it, or raise model.experts."
        )
    if name_of(learner.model.expert) == "constant" and experts < classes:
        raise UserError(
            f"model.expert=constant needs an expert for each of the {classes} classes, and has "
            f"{experts}. Set model.experts={classes}."
        )


def _check_float32(extent: Extent, intercept: bool) -> None:
    remedy = "Leave dataset.scale at auto, or rescale the columns"
    smallest = 1.0 if intercept else extent.smallest_row
    if extent.largest_row > _LARGEST_SIZE or smallest < 1 / _LARGEST_SIZE:
        size = extent.largest_row if extent.largest_row > _LARGEST_SIZE else smallest
        raise UserError(
            f"An unscaled row has values of size {size:.0e}, and training in float32 takes "
            f"{1 / _LARGEST_SIZE:.0e} to {_LARGEST_SIZE:.0e}. {remedy}."
        )
    if intercept and extent.largest_row < _LOST_BESIDE_ONE:
        raise UserError(
            f"No unscaled value exceeds {extent.largest_row:.0e}, so training would see only the "
            f"intercept, which is 1. {remedy}, or set model.intercept=false."
        )


def check_image(learner: LearnerSettings) -> None:
    recipe = learner.train
    needs = "model.network=conv" if learner.is_convolutional else recipe.shift and "train.shift"
    if needs and not learner.image:
        raise IncompleteError(
            f"{needs} needs images. If each row holds one, state its shape, as in "
            "dataset.image=[28,28] (the estimator's parameter is image)."
        )
    if recipe.shift and 2 * recipe.shift >= (side := min(pixel_columns(learner.image).shape[1:])):
        raise UserError(
            f"train.shift={recipe.shift} must be under half of the image's {side} pixels."
        )
    if learner.is_convolutional and recipe.batch_size < 2:
        raise UserError(
            "model.network=conv normalises its batches, so train.batch_size must be at least 2. "
            "model=conv has a recipe for it."
        )


def estimated_seconds(learner: LearnerSettings, rows: int, extent: Extent, engine: str) -> float:
    """Of a fit on one core, for estimates and the progress bar."""
    if learner.is_rival:
        return 0.3 + rows * (extent.nonzeros + 100) * 2e-6
    shared, rows = shared_seconds(learner, rows, extent, engine), shares_of(learner, rows).fitting
    if learner.is_ranked:
        recipe = learner.train.settled_for_experts(rows, extent.width, 0.0)
        stages = sum(map(learner.trains_experts, learner.epsilons))
        experts = replace(learner, model=replace(learner.model, hidden=0, network=_PLAIN))
        own = stages * rows * recipe.epochs * _seconds_an_example(experts, extent, engine)
        return own + shared
    examples = len(learner.epsilons) * rows * learner.train.most_epochs(rows)
    return (examples + _examples_of_pilots(learner, rows)) * _seconds_an_example(
        learner, extent, engine
    )


def shared_seconds(learner: LearnerSettings, rows: int, extent: Extent, engine: str) -> float:
    """The part of that which is spent once for every ε of a seed."""
    if not learner.is_ranked:
        return 0.0
    rows = shares_of(learner, rows).fitting
    examples = learner.model.networks * rows * learner.train.most_epochs(rows)
    network = replace(learner, model=replace(learner.model, experts=0))
    return (examples + _examples_of_pilots(learner, rows)) * _seconds_an_example(
        network, extent, engine
    )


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
    if engine == "torch" or lacking_on_cpu(learner):
        each = 5 * each + _PER_TORCH_STEP / recipe.batch_size
    if learner.is_convolutional:
        pixels = math.prod(pixel_columns(learner.image).shape[1:])
        channels = json.loads(learner.model.network.arguments).get("channels")
        width = channels / 32 if isinstance(channels, int) else 1
        each += pixels * _PER_CONVOLVED_PIXEL * width**2
    return each * 1e-6
