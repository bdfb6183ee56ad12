"""A regression's experts on sixteen rows. See `moebench.model.gaussian`.

`is_label` holds the target. As for classes, each ⟨w, x⟩ gives way to the slope of its loss.
"""

from typing import Any

import numpy as np

from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.simd import inlined, load_wide, store, sum_of_lanes
from moebench.model.gaussian import LOG_PEAK


@inlined
def place_means(weights: Weights, sizes: Sizes, b: Block, at: int) -> None:
    for i in range(sizes.experts):
        product = load_wide(b.first, (sizes.first_margin + i) * BLOCK + at)
        store(b.means, i * BLOCK + at, product + weights.intercepts[0, i])


@inlined
def squared_errors(sizes: Sizes, b: Block, at: int, out: np.ndarray, sign: float) -> None:
    for i in range(sizes.experts):
        error = load_wide(b.means, i * BLOCK + at) - load_wide(b.is_label, at)
        store(out, i * BLOCK + at, error * error * sign)
        store(b.first, (sizes.first_margin + i) * BLOCK + at, error * (2 * sign))


@inlined
def place_sigmas(weights: Weights, sizes: Sizes, b: Block, least: float) -> None:
    """Once a step."""
    for i in range(sizes.experts):
        free = np.exp(weights.sigmas[0, i])
        sigma = least + free
        b.sigmas[0, i], b.sigmas[1, i], b.sigmas[2, i] = 1 / sigma, np.log(sigma), free / sigma


@inlined
def log_densities(sizes: Sizes, b: Block, at: int) -> None:
    """Into `losses`. The slopes are those of their negatives."""
    for i in range(sizes.experts):
        place = i * BLOCK + at
        z = (load_wide(b.means, place) - load_wide(b.is_label, at)) * b.sigmas[0, i]
        store(b.losses, place, z * z * -0.5 + (LOG_PEAK - b.sigmas[1, i]))
        store(b.first, (sizes.first_margin + i) * BLOCK + at, z * b.sigmas[0, i])
        store(b.sigma_slopes, place, (1.0 - z * z) * b.sigmas[2, i])


@inlined
def log_density_of_guess(b: Block, at: int) -> Any:
    y = load_wide(b.is_label, at)
    return y * y * -0.5 + LOG_PEAK


@inlined
def pass_to_biases(gradient: Weights, sizes: Sizes, b: Block, at: int) -> None:
    for i in range(sizes.experts):
        delta = load_wide(b.first, (sizes.first_margin + i) * BLOCK + at)
        gradient.intercepts[0, i] += sum_of_lanes(delta)
        gradient.sigmas[0, i] += sum_of_lanes(load_wide(b.sigma_slopes, i * BLOCK + at))
