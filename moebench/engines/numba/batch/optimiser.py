"""What a batch's gradient does to the weights: SGD or Adam, with decoupled decay."""

from typing import NamedTuple

import numpy as np

from moebench.engines.numba.batch.layout import (
    BLOCK,
    GATE_PARTS,
    Block,
    Sizes,
    Weights,
    zero_weights,
)
from moebench.engines.numba.batch.rows import Rows
from moebench.engines.numba.simd import (
    WIDE_LANES,
    copy_sign,
    inlined,
    load_wide,
    prefetch,
    splat_wide,
    square_root,
    store,
    sum_of_lanes,
)
from moebench.settings.train import ADAM_BETA1, ADAM_EPSILON, TrainSettings


class Optimiser(NamedTuple):
    adam: bool
    lazy: bool  # the first layer's rows move only where the batch has the feature
    beta2: float
    gate_rate: float
    expert_rate: float
    decay: float  # times the rate
    run_decay: float  # a step's
    gradient: Weights
    mean: Weights  # Adam's moments
    variance: Weights
    seen: np.ndarray  # for each row of the first layer, whether the batch has it
    listed: np.ndarray  # those that it has, and room for one more


def new_optimiser(recipe: TrainSettings, sizes: Sizes, rows: int) -> Optimiser:
    inputs = sizes.dense + sizes.ramps + sizes.sparse
    return Optimiser(
        recipe.optimizer != "sgd",
        recipe.optimizer == "lazy_adam",
        float(recipe.adam_beta2),
        float(recipe.lr * recipe.gate_lr_ratio),
        float(recipe.lr),
        float(recipe.weight_decay),
        float(recipe.decay_a_step(rows)),
        zero_weights(sizes),
        zero_weights(sizes),
        zero_weights(sizes),
        np.zeros(inputs, np.uint8),
        np.zeros(inputs + 1, np.uint32),
    )


@inlined
def list_features(
    optimiser: Optimiser, rows: Rows, sizes: Sizes, b: Block, count: int, known: int
) -> int:
    """Lists the block's features and ramps after the `known` ones; returns the new count."""
    seen, listed = optimiser.seen, optimiser.listed
    for k in range(sizes.dense + sizes.ramps):
        if not seen[k]:
            total = splat_wide(0)
            for at in range(0, count, WIDE_LANES):
                total += copy_sign(load_wide(b.x, k * BLOCK + at), 1.0)
            if k >= sizes.dense or sum_of_lanes(total) != 0:
                seen[k], listed[known] = 1, k
                known += 1
    for j in range(np.uint64(rows.kept_starts[count])):
        column = rows.kept_columns[j]
        listed[np.uint64(known)] = column
        known += 1 - seen[column]
        seen[column] = 1
    return known


@inlined
def apply_gradient(
    weights: Weights, optimiser: Optimiser, sizes: Sizes, known: int, step: int, factor: float
) -> None:
    """Moves the weights, and clears the gradient and the `known` features that are listed."""
    beta2 = optimiser.beta2
    mean_scale, variance_scale = 1 / (1 - ADAM_BETA1**step), 1 / (1 - beta2**step)
    gate_rate, expert_rate = factor * optimiser.gate_rate, factor * optimiser.expert_rate
    left = 1 - factor * optimiser.run_decay
    for part in range(len(weights)):
        array, gradient = weights[part], optimiser.gradient[part]
        means, variances = optimiser.mean[part], optimiser.variance[part]
        is_lazy, width = optimiser.lazy and part == 0, array.shape[1]
        is_bias = part > 0 and len(array) == 1  # which never decays
        gate_kept = 1.0 if is_bias else left - gate_rate * optimiser.decay
        for k in range(known if is_lazy else len(array)):
            start = (np.int64(optimiser.listed[k]) if is_lazy else k) * width
            ahead = np.int64(optimiser.listed[min(k + 2, known)]) * width - start if is_lazy else 0
            rate = np.float32(gate_rate if part < GATE_PARTS else expert_rate)
            kept = np.float32(gate_kept)
            for j in range(start, start + width, WIDE_LANES):
                if part == 0 and j == start + sizes.first_margin:
                    rate = np.float32(expert_rate)
                    kept = np.float32(left - expert_rate * optimiser.decay)
                if is_lazy and sizes.sparse:  # scattered rows defeat the CPU's prefetcher
                    prefetch(means, j + ahead)
                    prefetch(variances, j + ahead)
                # All loads come first: a store would hold up those at the same place in a page.
                move, weight = load_wide(gradient, j), load_wide(array, j)
                if optimiser.adam:
                    mean = load_wide(means, j) * ADAM_BETA1 + move * (1 - ADAM_BETA1)
                    variance = load_wide(variances, j) * beta2 + move * move * (1 - beta2)
                    store(means, j, mean)
                    store(variances, j, variance)
                    spread = square_root(variance * variance_scale) + ADAM_EPSILON
                    move = mean * mean_scale / spread
                store(gradient, j, splat_wide(0))
                store(array, j, weight * kept - move * rate)
    for k in range(known):
        optimiser.seen[optimiser.listed[k]] = 0
