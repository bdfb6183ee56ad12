"""The linear experts' losses on one example, and their slopes. See `moebench.model.experts`."""

from typing import Any

from moebench.engines.numba.functions import exp_of_negative, normal_tail
from moebench.engines.numba.simd import LANES, inlined, load, maximum, store, sum_of_lanes
from moebench.engines.numba.single.layout import Scratch
from moebench.model.argmax import LEAST_FACTOR, NODES

assert NODES == 2 * LANES, "the rule is unrolled for two vectors"


@inlined
def two_class_losses(s: Scratch, label_over_norm: float) -> None:
    # Two short loops, not one long one: the processor overlaps more of their turns.
    for i in range(0, len(s.margins), LANES):
        margin = load(s.margins, i) * label_over_norm
        store(s.margins, i, margin)
        store(s.densities, i, exp_of_negative(margin * margin * -0.5))
    for i in range(0, len(s.margins), LANES):
        store(s.losses, i, normal_tail(load(s.margins, i), load(s.densities, i)))


@inlined
def many_class_losses(s: Scratch, experts: int, label: int, over_norm: float) -> None:
    for expert in range(experts):
        first = expert * s.classes
        low, high = load(s.rule, NODES), load(s.rule, NODES + LANES)
        for k in range(s.classes):
            if k != label:
                lead = (s.margins[first + label] - s.margins[first + k]) * over_norm
                low = low * _factor(s, lead, k, 0)
                high = high * _factor(s, lead, k, LANES)
        s.losses[expert] = 1 - sum_of_lanes(low + high)
        total = 0.0
        for k in range(s.classes):
            if k != label:
                at = k * NODES
                pull = sum_of_lanes(low * load(s.hazards, at) + high * load(s.hazards, at + LANES))
                s.densities[first + k] = -pull
                total += pull
        s.densities[first + label] = total


@inlined
def many_class_deltas(s: Scratch, experts: int) -> None:
    for expert in range(experts):
        for at in range(expert * s.classes, (expert + 1) * s.classes):
            s.margins[at] = s.densities[at] * s.steps[expert]


@inlined
def _factor(s: Scratch, lead: float, rival: int, node: int) -> Any:
    """The chance that a rival class stays behind, at eight nodes. Notes its hazard."""
    z = load(s.rule, node) + lead
    gaussian = exp_of_negative(z * z * -0.5)
    behind = maximum(LEAST_FACTOR, normal_tail(0.0 - z, gaussian))
    store(s.hazards, rival * NODES + node, gaussian / behind)
    return behind
