"""The experts' stage under a ranked gate, on sixteen rows. See `moebench.model.knapsack`.

`is_label` holds b, the networks' estimate of the label. Each expert's probability of being right
goes into `scores`, and the slope of that in each margin takes the margin's place. In a
regression they are f, and −(μ_i − f)².
"""

import math

import numpy as np

from moebench.engines.gate_form import GateForm
from moebench.engines.numba.batch.experts import largest_margin, scale_slopes
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.functions import exp_of_negative
from moebench.engines.numba.simd import (
    copy_sign,
    inlined,
    load_wide,
    maximum,
    minimum,
    splat_wide,
    store,
    sum_of_lanes,
    where_positive,
)
from moebench.model.argmax import LOGIT_SCALE
from moebench.model.knapsack import LEAST_LOGIT
from moebench.model.objectives import LEAST_RIGHT


@inlined
def place_floors(weights: Weights, sizes: Sizes, b: Block, form: GateForm) -> float:
    """Fills `floors` with π, and returns r."""
    peak, total = weights.b3[0, 0], 0.0
    for i in range(sizes.experts):
        peak = max(peak, weights.b3[0, i])
    for i in range(sizes.experts):
        b.floors[i] = np.exp(weights.b3[0, i] - peak)
        total += b.floors[i]
    for i in range(sizes.experts):
        b.floors[i] /= total
    logit = max(LEAST_LOGIT, weights.raised[0, 0])
    return 1 / (1 + np.exp(-(logit if form.reach < math.inf else LEAST_LOGIT)))


@inlined
def place_rights(sizes: Sizes, b: Block, at: int) -> None:
    if sizes.classes == 2:
        _right_of_two(sizes, b, at)
    else:
        _right_of_many(sizes, b, at)


@inlined
def _right_of_two(sizes: Sizes, b: Block, at: int) -> None:
    """The slope is in the margin that the label signs, as `over_norm` does."""
    over_norm, scale = load_wide(b.over_norm, at), LOGIT_SCALE * math.sqrt(2)
    negative, positive = load_wide(b.is_label, at), load_wide(b.is_label, BLOCK + at)
    pull = (positive - negative) * copy_sign(scale, over_norm)
    for expert in range(sizes.experts):
        place = (sizes.first_margin + expert) * BLOCK + at
        logit = load_wide(b.first, place) * copy_sign(over_norm, 1.0) * scale
        odds, is_positive = exp_of_negative(copy_sign(logit, -1.0)), 0.5 + copy_sign(0.5, logit)
        likelier = 1.0 / (odds + 1.0)
        chosen = positive * is_positive + negative * (1.0 - is_positive)
        other = negative * is_positive + positive * (1.0 - is_positive)
        store(b.scores, expert * BLOCK + at, (chosen + other * odds) * likelier)
        store(b.first, place, pull * odds * likelier * likelier)


@inlined
def _right_of_many(sizes: Sizes, b: Block, at: int) -> None:
    scale = load_wide(b.over_norm, at) * LOGIT_SCALE
    for expert in range(sizes.experts):
        first = (sizes.first_margin + expert * sizes.classes) * BLOCK + at
        peak = largest_margin(sizes, b, first)
        total, right = splat_wide(0), splat_wide(0)
        for k in range(sizes.classes):
            odds = exp_of_negative((load_wide(b.first, first + k * BLOCK) - peak) * scale)
            store(b.first, first + k * BLOCK, odds)
            total += odds
            right += odds * load_wide(b.is_label, k * BLOCK + at)
        right, pull = right / total, LOGIT_SCALE / total
        store(b.scores, expert * BLOCK + at, right)
        for k in range(sizes.classes):
            lead = load_wide(b.is_label, k * BLOCK + at) - right
            store(b.first, first + k * BLOCK, load_wide(b.first, first + k * BLOCK) * lead * pull)


@inlined
def fill_knapsack(
    gradient: Weights, sizes: Sizes, b: Block, at: int, form: GateForm, raised: float, fade: float
) -> None:
    """Turns the slopes into deltas, and adds to the gradient of the floors.

    `raised` is r, and `fade` the log loss's part in what the experts of classes minimise.
    """
    ahead = b.naming  # for each expert, the floors of those that are ranked above it
    for i in range(sizes.experts):
        right, own = load_wide(b.scores, i * BLOCK + at), splat_wide(0)
        for j in range(i):
            is_above = where_positive(right - load_wide(b.scores, j * BLOCK + at), 1.0)
            store(ahead, j * BLOCK + at, load_wide(ahead, j * BLOCK + at) + is_above * b.floors[i])
            own += (1.0 - is_above) * b.floors[j]
        store(ahead, i * BLOCK + at, own)

    total = form.floor + form.share * raised
    low, high = form.floor / total, form.share / total
    shares = load_wide(b.shares, at)
    pull, mean_loss = shares * load_wide(b.over_norm, at), splat_wide(0)
    least_room, last_loss = splat_wide(2), splat_wide(0)  # of the last expert that is raised
    for i in range(sizes.experts):
        place = i * BLOCK + at
        right, room = load_wide(b.scores, place), raised - load_wide(ahead, place)
        weight = minimum(b.floors[i], maximum(0.0, room)) * high + b.floors[i] * low
        loss = min(1, sizes.classes) - right
        store(b.losses, place, loss)
        mean_loss += weight * loss
        is_last = where_positive(room, where_positive(least_room - room, 1.0))
        least_room = least_room * (1.0 - is_last) + room * is_last
        last_loss = last_loss * (1.0 - is_last) + loss * is_last
        slope = (fade - 1) - fade / (right + LEAST_RIGHT) if sizes.classes else splat_wide(-1)
        scale_slopes(sizes, b, at, i, weight * pull * slope)

    # What a raised expert gains, the last one gives up.
    mean_slope = splat_wide(0)
    for i in range(sizes.experts):
        loss, room = load_wide(b.losses, i * BLOCK + at), raised - load_wide(ahead, i * BLOCK + at)
        slope = loss * low + where_positive(room - least_room, loss - last_loss) * high
        store(b.odds, i * BLOCK + at, slope)
        mean_slope += slope * b.floors[i]
    for i in range(sizes.experts):
        slope = load_wide(b.odds, i * BLOCK + at) - mean_slope
        gradient.b3[0, i] += sum_of_lanes(slope * shares) * b.floors[i]
    if form.reach < math.inf:
        slope = (last_loss - mean_loss) * (high * raised * (1 - raised))
        gradient.raised[0, 0] += sum_of_lanes(slope * shares)
