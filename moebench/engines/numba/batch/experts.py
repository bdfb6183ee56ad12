"""The experts' losses on sixteen rows. See `moebench.model.experts`.

Each function takes the block's rows from `at`. It fills `losses`, and replaces each ⟨w, x⟩ by the
slope of its expert's loss in the margin ⟨w, x⟩/‖x‖, which the label signs if there are two classes.
Under the guided objective the probabilities are a softmax's, and the slope is that of the log loss.
So too `in_logs`, where `losses` gets ln of the probability of the label.
"""

import math
from typing import Any

from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes
from moebench.engines.numba.functions import exp_of_negative, normal_tail
from moebench.engines.numba.simd import (
    WIDE_LANES,
    copy_sign,
    inlined,
    load_wide,
    logarithm,
    maximum,
    minimum,
    splat_wide,
    store,
)
from moebench.model.argmax import LEAST_FACTOR, LOGIT_SCALE, NODES, SURE_GAP

_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density


@inlined
def scale_slopes(sizes: Sizes, b: Block, at: int, expert: int, factor: Any) -> None:
    each = sizes.margins // sizes.experts
    for margin in range(expert * each, (expert + 1) * each):
        place = (sizes.first_margin + margin) * BLOCK + at
        store(b.first, place, load_wide(b.first, place) * factor)
    if not sizes.classes:
        place = expert * BLOCK + at
        store(b.sigma_slopes, place, load_wide(b.sigma_slopes, place) * factor)


@inlined
def largest_margin(sizes: Sizes, b: Block, first: int) -> Any:
    """Of the expert whose margins start at this place."""
    peak = load_wide(b.first, first)
    for k in range(1, sizes.classes):
        peak = maximum(peak, load_wide(b.first, first + k * BLOCK))
    return peak


@inlined
def two_class_losses(sizes: Sizes, b: Block, at: int, is_guided: bool, in_logs: bool) -> None:
    over_norm, scale = load_wide(b.over_norm, at), LOGIT_SCALE * math.sqrt(2)
    for expert in range(sizes.experts):
        place = (sizes.first_margin + expert) * BLOCK + at
        margin = load_wide(b.first, place) * over_norm
        if is_guided or in_logs:
            odds = exp_of_negative(copy_sign(margin, -1.0) * scale)
            loss = (0.5 - copy_sign(0.5, margin)) + copy_sign(odds / (odds + 1.0), margin)
            slope = loss * -scale
            if in_logs:
                loss = minimum(0.0, margin) * scale - logarithm(odds + 1.0)
        else:
            gaussian = exp_of_negative(margin * margin * -0.5)
            loss, slope = normal_tail(margin, gaussian), gaussian * -_PEAK
        store(b.losses, expert * BLOCK + at, loss)
        store(b.first, place, slope)


@inlined
def softmax_losses(sizes: Sizes, b: Block, at: int, in_logs: bool) -> None:
    scale = load_wide(b.over_norm, at) * LOGIT_SCALE
    for expert in range(sizes.experts):
        first = (sizes.first_margin + expert * sizes.classes) * BLOCK + at
        peak = largest_margin(sizes, b, first)
        total, wrong, of_label = splat_wide(0), splat_wide(0), splat_wide(0)
        for k in range(sizes.classes):
            logit = (load_wide(b.first, first + k * BLOCK) - peak) * scale
            odds = exp_of_negative(logit)
            of_label += logit * load_wide(b.is_label, k * BLOCK + at)
            other = odds - odds * load_wide(b.is_label, k * BLOCK + at)
            store(b.first, first + k * BLOCK, other)
            total += odds
            wrong += other
        store(
            b.losses, expert * BLOCK + at, of_label - logarithm(total) if in_logs else wrong / total
        )
        pull = LOGIT_SCALE / total
        for k in range(sizes.classes):
            own = wrong * load_wide(b.is_label, k * BLOCK + at)
            store(b.first, first + k * BLOCK, (load_wide(b.first, first + k * BLOCK) - own) * pull)


@inlined
def argmax_losses(sizes: Sizes, b: Block, at: int) -> None:
    over_norm, integrand = load_wide(b.over_norm, at), sizes.classes * NODES * WIDE_LANES
    for expert in range(sizes.experts):
        first = (sizes.first_margin + expert * sizes.classes) * BLOCK + at
        own = splat_wide(0)
        for k in range(sizes.classes):
            own += load_wide(b.first, first + k * BLOCK) * load_wide(b.is_label, k * BLOCK + at)
        for node in range(NODES):
            store(b.by_node, integrand + node * WIDE_LANES, splat_wide(b.rule[1, node]))
        for k in range(sizes.classes):
            lead = (own - load_wide(b.first, first + k * BLOCK)) * over_norm
            lead += load_wide(b.is_label, k * BLOCK + at) * SURE_GAP
            for node in range(NODES):
                z, place = lead + b.rule[0, node], integrand + node * WIDE_LANES
                gaussian = exp_of_negative(z * z * -0.5)
                behind = maximum(LEAST_FACTOR, normal_tail(0.0 - z, gaussian))
                store(b.by_node, (k * NODES + node) * WIDE_LANES, gaussian / behind)
                store(b.by_node, place, load_wide(b.by_node, place) * behind)

        right, total = splat_wide(0), splat_wide(0)
        for node in range(NODES):
            right += load_wide(b.by_node, integrand + node * WIDE_LANES)
        store(b.losses, expert * BLOCK + at, 1.0 - minimum(1.0, right))
        for k in range(sizes.classes):
            pull = splat_wide(0)
            for node in range(NODES):
                hazard = load_wide(b.by_node, (k * NODES + node) * WIDE_LANES)
                pull += hazard * load_wide(b.by_node, integrand + node * WIDE_LANES)
            pull = pull * (1.0 - load_wide(b.is_label, k * BLOCK + at)) * _PEAK
            store(b.first, first + k * BLOCK, pull)
            total += pull
        for k in range(sizes.classes):
            own = total * load_wide(b.is_label, k * BLOCK + at)
            store(b.first, first + k * BLOCK, load_wide(b.first, first + k * BLOCK) - own)
