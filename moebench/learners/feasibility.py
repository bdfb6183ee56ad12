"""Whether a fit can be done on some rows, and within the limits. Loads no torch."""

from dataclasses import replace

from moebench.core.errors import IncompleteError, UserError, counted
from moebench.data.extent import Extent
from moebench.learners.shares import shares_of
from moebench.model.pixels import pixel_columns
from moebench.settings.learner import LearnerSettings
from moebench.settings.limits import Limits
from moebench.settings.parts import name_of

# A gradient is of the order of 1/‖x‖, and needs digits of its own inside float32's 1e±38.
_LARGEST_SIZE = 1e30
_LOST_BESIDE_ONE = 2.0**-24
_FOR_CLASSES = ("paper", "conv")


def check_feasible(learner: LearnerSettings, rows: int, extent: Extent, limits: Limits) -> None:
    """Raises if it cannot be fitted on so many rows of this extent."""
    classes, weights = learner.task.classes, learner.train.class_weight
    check_task(learner)
    limits.check("classes", classes, f"There are {classes:,} classes")
    if isinstance(weights, tuple) and len(weights) != classes:
        raise UserError(
            f"train.class_weight has {len(weights)} weights, but there are {classes} classes. Give "
            "one for each, or use balanced."
        )
    for member in learner.members:
        check_feasible(member, shares_of(learner, rows).fitting, extent, limits)
    if not (learner.is_rival or learner.members):
        _check_epochs(learner, shares_of(learner, rows).fitting, limits)
        _check_sizes(learner, extent.width, limits)
        check_image(learner)
        _check_float32(extent, learner.model.intercept)


def check_task(learner: LearnerSettings) -> None:
    """Raises if a regression has a setting for classes."""
    if not learner.task.is_regression:
        return
    model, recipe = learner.model, learner.train
    for key in ("class_weight", "warmup"):
        if getattr(recipe, key):
            raise UserError(f"train.{key} is for classes, and this is a regression. Leave it out.")
    for member in learner.members:
        check_task(member)
    if learner.is_rival or learner.members:
        return
    name = model.members if model.kind == "aggregate" else model.name
    if learner.is_certified or name in _FOR_CLASSES:
        raise UserError(
            f"The preset {name} is for classes, and this is a regression. Those for a regression "
            "are moe, tuned, linear and aggregate, as in model=moe, and every rival."
        )
    if not model.intercept:
        raise UserError("A regression's experts need their intercepts. Set model.intercept=true.")
    if name_of(model.expert) == "logistic":
        raise UserError(
            "model.expert=logistic is for classes. A regression's are linear, mlp or constant."
        )


def _check_epochs(learner: LearnerSettings, rows: int, limits: Limits) -> None:
    recipe = learner.train
    epochs, is_automatic = learner.most_epochs(rows), recipe.epochs == "auto"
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
    networks = learner.for_rows(0).model.networks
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
    for member in learner.members:
        check_image(member)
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
