"""What a batch's summed gradient does to the weights: SGD or Adam, with decoupled decay."""

from typing import NamedTuple

import numpy as np

from moebench.engines.numba.layout import Sizes, Weights, zero_weights
from moebench.engines.numba.simd import LANES, inlined, load, splat, square_root, store
from moebench.engines.recipe import ADAM_BETAS, ADAM_EPSILON, Recipe

_BETA1, _BETA2 = ADAM_BETAS


class Optimiser(NamedTuple):
    in_place: bool  # plain SGD, which needs none of the rest but `gate_rate`
    batch_size: int
    adam: bool
    lazy: bool  # input weights move only where the batch has the feature
    gate_rate: float
    expert_rate: float
    decay: float
    gradient: Weights
    mean: Weights  # Adam's moments
    variance: Weights
    seen: np.ndarray  # [d] whether the batch has the feature
    features: np.ndarray  # [d + 1] the list of those that it has


def new_optimiser(recipe: Recipe, sizes: Sizes) -> Optimiser:
    sizes = sizes._replace(features=0) if recipe.is_plain_sgd else sizes
    return Optimiser(
        in_place=recipe.is_plain_sgd,
        batch_size=recipe.batch_size,
        adam=recipe.optimizer != "sgd",
        lazy=recipe.optimizer == "lazy_adam",
        gate_rate=float(recipe.lr * recipe.gate_lr_ratio),
        expert_rate=float(recipe.lr),
        decay=float(recipe.weight_decay),
        gradient=zero_weights(sizes),
        mean=zero_weights(sizes),
        variance=zero_weights(sizes),
        seen=np.zeros(sizes.features, np.uint8),
        features=np.zeros(sizes.features + 1, np.uint32),
    )


@inlined
def list_features(optimiser: Optimiser, columns: np.ndarray, count: int) -> int:
    """Adds an example's features to the batch's `count`; returns the new count."""
    for column in columns:
        optimiser.features[np.uint64(count)] = column
        count += 1 - optimiser.seen[column]
        optimiser.seen[column] = 1
    return count


@inlined
def apply_batch(
    weights: Weights, optimiser: Optimiser, listed: int, step: int, factor: float
) -> None:
    """Moves the weights by the batch's gradient, and clears it."""
    mean_scale = 1 / (1 - _BETA1**step)
    variance_scale = 1 / (1 - _BETA2**step)
    last = len(weights) - 1
    for part in range(len(weights)):
        array, gradient = weights[part], optimiser.gradient[part]
        means, variances = optimiser.mean[part], optimiser.variance[part]
        rate = factor * (optimiser.expert_rate if part == last else optimiser.gate_rate)
        is_bias = part % 2 == 1
        kept = 1.0 if is_bias else 1 - rate * optimiser.decay
        by_feature = optimiser.lazy and part in (0, last)
        width = array.shape[1]
        for k in range(listed if by_feature else len(array)):
            start = (np.int64(optimiser.features[k]) if by_feature else k) * width
            for j in range(start, start + width, LANES):
                move = load(gradient, j)
                store(gradient, j, splat(0))
                if optimiser.adam:
                    mean = load(means, j) * _BETA1 + move * (1 - _BETA1)
                    variance = load(variances, j) * _BETA2 + move * move * (1 - _BETA2)
                    store(means, j, mean)
                    store(variances, j, variance)
                    spread = square_root(variance * variance_scale) + ADAM_EPSILON
                    move = mean * mean_scale / spread
                store(array, j, load(array, j) * kept - move * rate)
    for k in range(listed):
        optimiser.seen[optimiser.features[k]] = 0
