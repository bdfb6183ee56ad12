"""What training a mixture would take: whether it can be done, and roughly how long."""

import json
import math

from moebench.core.errors import IncompleteError, UserError
from moebench.data.extent import Extent
from moebench.engines.base import Training
from moebench.model.architecture import BUILT_IN
from moebench.model.pixels import pixel_columns
from moebench.settings.limits import Limits

# A gradient is of the order of 1/‖x‖, and needs digits of its own inside float32's 1e±38.
_LARGEST_SIZE = 1e30
_LOST_BESIDE_ONE = 2.0**-24

# Microseconds, roughly as `make bench` finds them.
_PER_EXAMPLE = 0.6
_PER_INPUT_WEIGHT = 1.55e-4
_PER_UPPER_WEIGHT = 1.0e-4
_PER_BATCHED_WEIGHT = 6e-5
_PER_ADAM_WEIGHT = 7e-4
_PER_RIVAL_CLASS = 0.03  # of an expert, with more than two classes
_PER_CONVOLVED_PIXEL = 0.7
_PER_TORCH_STEP = 300  # a run's share of a stacked step


def check_feasible(
    training: Training, rows: int, members: int, intercept: bool, extent: Extent, limits: Limits
) -> None:
    """Refuses a model past the limits, and rows past float32."""
    model, epochs = training.architecture, training.recipe.most_epochs(rows)
    is_automatic = training.recipe.epochs == "auto"
    limits.check("epochs", epochs, f"train.epochs is {'up to ' * is_automatic}{epochs:,}")
    limits.check("experts", model.experts, f"model.experts is {model.experts:,}")
    limits.check("hidden", model.hidden, f"model.hidden is {model.hidden:,}")
    weights = members * (extent.width + model.hidden) * (model.hidden + model.weight_vectors)
    weights += members * (model.ramps or 0) * model.hidden
    sizes = f"model.experts={model.experts} and model.hidden={model.hidden}"
    limits.check("weights", weights, f"{sizes} give {weights:,} weights")
    check_image(training)
    if model.expert.path == BUILT_IN["model.expert"]["constant"] and model.experts < model.classes:
        raise UserError(
            f"model.expert=constant needs an expert for each of the {model.classes} classes, and "
            f"has {model.experts}. Set model.experts={model.classes}."
        )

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


def check_image(training: Training) -> None:
    model, recipe = training.architecture, training.recipe
    needs = "model.network=conv" if model.is_convolutional else recipe.shift and "train.shift"
    if needs and not model.image:
        raise IncompleteError(
            f"{needs} needs images. If each row holds one, state its shape, as in "
            "dataset.image=[28,28] (the estimator's parameter is image)."
        )
    if recipe.shift and 2 * recipe.shift >= (side := min(pixel_columns(model.image).shape[1:])):
        raise UserError(
            f"train.shift={recipe.shift} must be under half of the image's {side} pixels."
        )
    if model.is_convolutional and recipe.batch_size < 2:
        raise UserError(
            "model.network=conv normalises its batches, so train.batch_size must be at least 2. "
            "model=conv has a recipe for it."
        )


def seconds_an_example(training: Training, extent: Extent, engine: str) -> float:
    """On one core, for estimates and the progress bar."""
    model, recipe = training.architecture, training.recipe
    inputs = extent.nonzeros * (model.hidden + model.weight_vectors)
    upper = model.hidden * (model.hidden + model.experts)
    each = _PER_EXAMPLE + inputs * _PER_INPUT_WEIGHT + upper * _PER_UPPER_WEIGHT
    if not recipe.suits_example_kernel(model.ramps is not None):
        upper += (model.ramps or 0) * model.hidden
        each = _PER_EXAMPLE + (inputs + upper) * _PER_BATCHED_WEIGHT * max(
            1, 16 / recipe.batch_size
        )
        each += (inputs * min(recipe.batch_size, 8) + upper) * _PER_ADAM_WEIGHT / recipe.batch_size
    if not recipe.is_guided:
        each += (model.weight_vectors - model.experts) * _PER_RIVAL_CLASS
    if engine == "torch" or training.lacking_in_kernels:
        each = 5 * each + _PER_TORCH_STEP / recipe.batch_size
    if model.is_convolutional:
        pixels = math.prod(pixel_columns(model.image).shape[1:])
        channels = json.loads(model.network.arguments).get("channels")
        width = channels / 32 if isinstance(channels, int) else 1
        each += pixels * _PER_CONVOLVED_PIXEL * width**2
    return each * 1e-6
