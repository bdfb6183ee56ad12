"""The gate's network and the experts' products on a block, forward and backward."""

from typing import NamedTuple

from moebench.engines.numba.batch.dropout import dropped
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.batch.products import multiply, transpose
from moebench.engines.numba.batch.rows import Rows
from moebench.engines.numba.functions import tanh
from moebench.engines.numba.layers import forward_wide, update_wide
from moebench.engines.numba.simd import (
    WIDE_LANES,
    inlined,
    load_wide,
    maximum,
    minimum,
    splat_wide,
    store,
    sum_of_lanes,
    where_positive,
)
from moebench.engines.shuffle import FIRST_UNIT


class UnitDropout(NamedTuple):
    threshold: int
    boost: float  # of the values that it keeps


@inlined
def forward(
    weights: Weights, sizes: Sizes, rows: Rows, b: Block, count: int, dropout: UnitDropout
) -> None:
    """From the block's inputs to the experts' ⟨w, x⟩ and the gate's W3 u."""
    h, width = sizes.hidden, -(-count // WIDE_LANES) * WIDE_LANES
    if sizes.sparse:
        for at in range(width):
            start, stop = rows.kept_starts[min(at, count)], rows.kept_starts[min(at + 1, count)]
            columns, values = rows.kept_columns[start:], rows.kept_values[start:]
            forward_wide(weights.first, columns, values, stop - start, b.zeros, b.by_row[at])
        transpose(b.first, b.by_row, width, sizes.outputs)
    outputs, dense = sizes.first_margin + sizes.margins, sizes.dense
    for k in range(sizes.ramps):
        source, centre, slope = rows.ramp_sources[k], rows.ramp_lines[k, 0], rows.ramp_lines[k, 1]
        salt = FIRST_UNIT + h + rows.ramp_numbers[k]
        for at in range(0, width, WIDE_LANES):
            line = (load_wide(b.x, source * BLOCK + at) * (1 / rows.boost) - centre) * slope
            value = minimum(1.0, maximum(-1.0, line)) * (dropout.boost * rows.boost)
            if rows.threshold:
                value = dropped(value, b.keys, at, rows.inputs[source], rows.threshold)
            store(
                b.x, (dense + k) * BLOCK + at, dropped(value, b.keys, at, salt, dropout.threshold)
            )
    multiply(b.first, weights.first, b.x, (outputs, dense, width), True, sizes.sparse > 0)
    multiply(b.first, weights.first[dense:], b.x[dense:], (h, sizes.ramps, width), True, True)
    for unit in range(h):
        for at in range(0, width, WIDE_LANES):
            value = maximum(0.0, load_wide(b.first, unit * BLOCK + at) + weights.b1[0, unit])
            if dropout.threshold:
                salt = FIRST_UNIT + unit
                value = dropped(value * dropout.boost, b.keys, at, salt, dropout.threshold)
            store(b.first, unit * BLOCK + at, value)
    multiply(b.u, weights.w2, b.first, (h, h, width), True, False)
    for unit in range(h):
        for at in range(0, width, WIDE_LANES):
            place = unit * BLOCK + at
            store(b.u, place, tanh(load_wide(b.u, place) + weights.b2[0, unit]))
    multiply(b.scores, weights.w3, b.u, (sizes.experts, h, width), True, False)


@inlined
def backward(
    weights: Weights,
    gradient: Weights,
    sizes: Sizes,
    rows: Rows,
    b: Block,
    count: int,
    dropout: UnitDropout,
) -> None:
    """From the deltas of the margins and of the scores to the gradient, which it adds to."""
    h, width = sizes.hidden, -(-count // WIDE_LANES) * WIDE_LANES
    transpose(b.by_row, b.scores, sizes.experts, width)
    multiply(gradient.w3, b.u, b.by_row, (h, count, gradient.w3.shape[1]), False, True)
    multiply(b.u_delta, weights.w3, b.scores, (h, sizes.experts, width), False, False)
    for unit in range(h):
        total = splat_wide(0)
        for at in range(0, width, WIDE_LANES):
            u = load_wide(b.u, unit * BLOCK + at)
            delta = load_wide(b.u_delta, unit * BLOCK + at) - u * load_wide(b.u_shrink, at)
            delta = delta * (1.0 - u * u)
            store(b.u_delta, unit * BLOCK + at, delta)
            total += delta
        gradient.b2[0, unit] += sum_of_lanes(total)

    transpose(b.by_row, b.u_delta, h, width)
    multiply(gradient.w2, b.first, b.by_row, (h, count, sizes.first_margin), False, True)
    multiply(b.hidden_delta, weights.w2, b.u_delta, (h, h, width), False, False)
    for unit in range(h):
        total = splat_wide(0)
        for at in range(0, width, WIDE_LANES):
            place = unit * BLOCK + at
            delta = load_wide(b.hidden_delta, place) * dropout.boost
            delta = where_positive(load_wide(b.first, place), delta)
            store(b.first, place, delta)
            total += delta
        gradient.b1[0, unit] += sum_of_lanes(total)

    transpose(b.by_row, b.first, sizes.outputs, width)
    dense, of_ramps = sizes.dense, (sizes.ramps, count, sizes.first_margin)
    multiply(gradient.first, b.x, b.by_row, (dense, count, sizes.outputs), False, True)
    multiply(gradient.first[dense:], b.x[dense:], b.by_row, of_ramps, False, True)
    for at in range(count if sizes.sparse else 0):
        start, stop = rows.kept_starts[at], rows.kept_starts[at + 1]
        columns, values = rows.kept_columns[start:], rows.kept_values[start:]
        update_wide(gradient.first, columns, values, stop - start, b.by_row[at])
