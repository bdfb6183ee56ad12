"""What is refused before a mixture trains: a model past the limits, and rows past float32."""

from moebench.core.errors import UserError
from moebench.core.limits import Limits
from moebench.data.extent import Extent
from moebench.learners.settings import Method

# A gradient is of the order of 1/‖x‖, and needs digits of its own inside float32's 1e±38.
_LARGEST_SIZE = 1e30
_LOST_BESIDE_ONE = 2.0**-24


def check_feasible(method: Method, extent: Extent, limits: Limits) -> None:
    model, epochs = method.model, method.train.epochs
    limits.check("epochs", epochs, f"train.epochs is {epochs:,}")
    limits.check("experts", model.experts, f"model.experts is {model.experts:,}")
    limits.check("hidden", model.hidden, f"model.hidden is {model.hidden:,}")
    weights = len(method.epsilons) * (extent.width + model.hidden) * (model.hidden + model.experts)
    sizes = f"model.experts={model.experts} and model.hidden={model.hidden}"
    limits.check("weights", weights, f"{sizes} give {weights:,} weights")

    remedy = "Leave dataset.scale at auto, or rescale the columns"
    smallest = 1.0 if model.intercept else extent.smallest_row
    if extent.largest_row > _LARGEST_SIZE or smallest < 1 / _LARGEST_SIZE:
        size = extent.largest_row if extent.largest_row > _LARGEST_SIZE else smallest
        raise UserError(
            f"An unscaled row has values of size {size:.0e}, and training in float32 takes "
            f"{1 / _LARGEST_SIZE:.0e} to {_LARGEST_SIZE:.0e}. {remedy}."
        )
    if model.intercept and extent.largest_row < _LOST_BESIDE_ONE:
        raise UserError(
            f"No unscaled value exceeds {extent.largest_row:.0e}, so training would see only the "
            f"intercept, which is 1. {remedy}, or set model.intercept=false."
        )
