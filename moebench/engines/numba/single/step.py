"""One example's forward and backward pass, fused. The definition is in `moebench.model`.

The gradient, times `rate`, is added to the weights.

The Frobenius gate's gradient has a term along W3 itself. Adding it would cost a pass over W3, so
it is kept aside as one number, and `settle_w3` applies it from time to time. That is exact,
because the gate does not change when W3 is scaled.
"""

import math
from typing import Any

import numpy as np

from moebench.engines.gate_form import BOX, FROBENIUS, GateForm
from moebench.engines.numba.functions import exp_of_negative, tanh
from moebench.engines.numba.layers import backward, forward, update
from moebench.engines.numba.simd import (
    LANES,
    inlined,
    largest_lane,
    load,
    maximum,
    splat,
    store,
    sum_of_lanes,
)
from moebench.engines.numba.single.experts import (
    many_class_deltas,
    many_class_losses,
    two_class_losses,
)
from moebench.engines.numba.single.layout import Scratch, Weights
from moebench.model.gates import NEGLIGIBLE_NORM
from moebench.settings.train import WARMUP_SOFTENING


@inlined
def train_example(
    weights: Weights,
    scratch: Scratch,
    form: GateForm,
    example: tuple[np.ndarray, np.ndarray, float, int],
    rate: float,
    warm: bool,
    w3_state: tuple[float, float],
) -> tuple[float, float]:
    """Returns the new `w3_state`: ‖W3‖² as stored, and the multiple of W3 still to be added."""
    columns, values, label_over_norm, label = example
    s, count, hidden = scratch, len(columns), len(scratch.u)
    w3_square, w3_pending = w3_state

    forward(weights.experts, columns, values, count, s.zeros, s.margins)
    forward(weights.w1, columns, values, count, weights.b1, s.hidden)
    if s.classes == 2:
        two_class_losses(s, label_over_norm)
    else:
        many_class_losses(s, form.experts, label, label_over_norm)
    active = _relu(s)
    forward(weights.w2, s.active, s.activations, active, weights.b2, s.u)
    u_square = _tanh_in_place(s.u)
    forward(weights.w3, s.counting, s.u, hidden, s.zeros, s.scores)

    gain = 1.0  # of the scores, on their way to the softmax
    if form.kind == BOX:
        _tanh_in_place(s.scores)
        gain = form.reach
    elif form.kind == FROBENIUS:
        usable = min(u_square, w3_square) > NEGLIGIBLE_NORM**2
        gain = form.reach / math.sqrt(u_square * w3_square) if usable else 0.0
    along, delta_square = _output_deltas(weights, s, form, gain, label_over_norm, rate, warm)

    w3_step, u_shrink = gain, 0.0
    if form.kind == FROBENIUS and gain > 0:
        u_shrink = gain * along / u_square
        shrink = gain * along / w3_square
        scale = 1 + w3_pending  # the true W3 over the stored one
        w3_pending -= shrink / scale
        w3_step = gain / (scale * (1 + w3_pending))
        w3_square += w3_step * (2 * along + w3_step * delta_square * u_square)
    for j in range(0, hidden, LANES):
        store(s.scaled, j, load(s.u, j) * w3_step)
    backward(weights.w3, s.counting, s.scaled, hidden, s.softmax, s.partial, s.u_delta)

    for j in range(0, hidden, LANES):
        u = load(s.u, j)
        delta = (load(s.u_delta, j) * gain - u * u_shrink) * (1.0 - u * u)
        store(s.u_delta, j, delta)
        store(weights.b2, j, load(weights.b2, j) + delta)
        store(s.hidden, j, splat(0))
    backward(weights.w2, s.active, s.activations, active, s.u_delta, s.partial, s.scaled)
    for k in range(active):
        s.hidden[s.active[k]] = s.scaled[k]

    update(weights.experts, columns, values, count, s.margins)
    update(weights.w1, columns, values, count, s.hidden)
    for j in range(0, hidden, LANES):
        store(weights.b1, j, load(weights.b1, j) + load(s.hidden, j))
    return w3_square, w3_pending


@inlined
def settle_w3(weights: Weights, pending: float) -> None:
    for j in range(0, weights.w3.size, LANES):
        store(weights.w3, j, load(weights.w3, j) + load(weights.w3, j) * pending)


@inlined
def squared_norm(matrix: np.ndarray) -> float:
    total, width = 0.0, matrix.shape[1]
    for start in range(0, matrix.size, width):
        squares = splat(0)
        for j in range(start, start + width, LANES):
            squares += load(matrix, j) * load(matrix, j)
        total += sum_of_lanes(squares)
    return total


@inlined
def _relu(s: Scratch) -> Any:
    """Lists the active units, so that the second layer can skip the rest. Free of branches."""
    active = np.uint64(0)
    for j in range(len(s.hidden)):
        value = s.hidden[j]
        s.active[active] = j
        s.activations[active] = value
        active += np.uint64(not value <= 0)  # NaN passes, as in torch
    return np.int64(active)


@inlined
def _tanh_in_place(array: np.ndarray) -> float:
    """Returns the squared norm of the result."""
    squares = splat(0)
    for j in range(0, len(array), LANES):
        value = tanh(load(array, j))
        store(array, j, value)
        squares += value * value
    return np.float64(sum_of_lanes(squares))


@inlined
def _output_deltas(
    weights: Weights,
    s: Scratch,
    form: GateForm,
    gain: float,
    label_over_norm: float,
    rate: float,
    warm: bool,
) -> Any:
    """Moves b3, and leaves the deltas of the scores (over `gain`) and of the experts in scratch.

    Returns ⟨delta, scores⟩ and ‖delta‖².
    """
    experts = len(s.scores)
    peaks = splat(-np.inf)
    for i in range(0, experts, LANES):
        logit = load(s.scores, i) * gain + load(weights.b3, i)
        store(s.softmax, i, logit)
        peaks = maximum(peaks, logit)
    peak = largest_lane(peaks)
    totals, weighted, floored = splat(0), splat(0), splat(0)
    for i in range(0, experts, LANES):
        odds = exp_of_negative(load(s.softmax, i) - peak)
        store(s.softmax, i, odds)
        totals += odds
        weighted += odds * load(s.losses, i)
        floored += load(s.floors, i) * load(s.losses, i)
    total = sum_of_lanes(totals)
    mean_loss = sum_of_lanes(weighted) / total
    if warm:
        rate /= 1 + WARMUP_SOFTENING - (form.share * mean_loss + sum_of_lanes(floored))

    share = form.share / total
    expert_rate = -rate * label_over_norm / math.sqrt(2 * math.pi)
    along, squares = splat(0), splat(0)
    for i in range(0, experts, LANES):
        chosen, score = load(s.softmax, i) * share, load(s.scores, i)
        if s.classes == 2:
            store(s.margins, i, (chosen + load(s.floors, i)) * load(s.densities, i) * expert_rate)
        else:
            store(s.steps, i, (chosen + load(s.floors, i)) * expert_rate)
        delta = chosen * (load(s.losses, i) - mean_loss) * rate
        store(weights.b3, i, load(weights.b3, i) + delta)
        along += delta * score
        squares += delta * delta
        if form.kind == BOX:
            delta = delta * (1.0 - score * score)
        store(s.softmax, i, delta)
    if s.classes > 2:
        many_class_deltas(s, form.experts)
    return sum_of_lanes(along), sum_of_lanes(squares)
