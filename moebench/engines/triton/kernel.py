"""Plain SGD in Triton, one program for each run. The definition is in `moebench.model`.

Shapes: r runs, t steps, d features, h hidden units, n experts, c cells of a row at a time.
h and n are padded with zeros to powers of two, and the padding stays zero.

Steps depend on each other, so their latency is all that counts. The gate's upper layers stay in
registers. A tile's axis 1 lies along a warp, and axis 0 across the warps; the layers alternate in
orientation, so that each sum comes out in the layout that the next layer takes it in. Triton can
then load a row's cells straight into a tile's layout, and the loops over a row have no barrier
(as `while` loops they would).
"""

import math

import triton
import triton.language as tl

from moebench.engines.gate_form import BOX, FROBENIUS
from moebench.model.gates import NEGLIGIBLE_NORM

_FROBENIUS = tl.constexpr(FROBENIUS)
_BOX = tl.constexpr(BOX)
_NEGLIGIBLE_SQUARE = tl.constexpr(NEGLIGIBLE_NORM**2)
_ROOT_HALF = tl.constexpr(math.sqrt(0.5))
_PEAK_DENSITY = tl.constexpr(1 / math.sqrt(2 * math.pi))


@triton.jit(do_not_specialize=["features", "steps"])
def train_steps(
    w1_at: tl.tensor,  # [r, d, h]
    b1_at: tl.tensor,  # [r, h]
    w2_at: tl.tensor,  # [r, h outputs, h inputs]
    b2_at: tl.tensor,  # [r, h]
    w3_at: tl.tensor,  # [r, h, n]
    b3_at: tl.tensor,  # [r, n]
    experts_at: tl.tensor,  # [r, d, n]
    forms_at: tl.tensor,  # [r, 5] the fields of `GateForm`
    columns_at: tl.tensor,  # the cells of all rows, end to end
    values_at: tl.tensor,
    starts_at: tl.tensor,  # [r, t] where each step's row starts among the cells
    lengths_at: tl.tensor,  # [r, t]
    scales_at: tl.tensor,  # [r, t] y/‖x‖
    features: tl.tensor,
    steps: tl.tensor,
    rate: tl.tensor,
    H: tl.constexpr,
    N: tl.constexpr,
    C: tl.constexpr,
) -> None:
    run = tl.program_id(0).to(tl.int64)
    h, n = tl.arange(0, H), tl.arange(0, N)
    w1_at += run * features * H
    experts_at += run * features * N
    b1_at += run * H + h
    b2_at += run * H + h
    b3_at += run * N + n
    w2_at += run * H * H + h[:, None] * H + h[None, :]
    w3_at += run * H * N + h[:, None] * N + n[None, :]
    b1, b2, b3 = tl.load(b1_at), tl.load(b2_at), tl.load(b3_at)
    w2, w3 = tl.load(w2_at), tl.load(w3_at)

    forms_at += run * 5
    kind, experts = tl.load(forms_at), tl.load(forms_at + 1).to(tl.int32)
    reach, share, floor = tl.load(forms_at + 2), tl.load(forms_at + 3), tl.load(forms_at + 4)
    real = n < experts
    fetched = n < (experts + 3) // 4 * 4  # whole vectors of four

    starts_at += run * steps
    lengths_at += run * steps
    scales_at += run * steps
    start, length, scale = _example(starts_at, lengths_at, scales_at, 0, steps)
    next_start, next_length, next_scale = _example(starts_at, lengths_at, scales_at, 1, steps)
    columns, values = _cells(columns_at + start, values_at + start, 0, length, C)
    for step in range(steps):
        row_columns_at, row_values_at = columns_at + start, values_at + start
        first, products = _multiply_row(
            w1_at,
            experts_at,
            fetched,
            row_columns_at,
            row_values_at,
            length,
            columns,
            values,
            H,
            N,
            C,
        )
        # Asked for now, the next row and the place of the one after arrive during the arithmetic.
        ahead = _cells(columns_at + next_start, values_at + next_start, 0, next_length, C)
        later = _example(starts_at, lengths_at, scales_at, step + 2, steps)

        margins = products * scale
        losses = 0.5 - 0.5 * tl.erf(margins * _ROOT_HALF)
        first += b1
        hidden = tl.where(first <= 0, 0.0, first)  # unlike a maximum, lets NaN through
        u = _tanh(tl.sum(w2 * hidden[None, :], 1) + b2)
        scores = tl.sum(w3 * u[:, None], 0)

        gain, over_u_square, over_w3_square = reach, 0.0, 0.0
        slopes = tl.full([N], 1.0, tl.float32)
        if kind == _FROBENIUS:
            over_u = _inverse_norm(tl.sum(u * u, 0))
            over_w3 = _inverse_norm(tl.sum(tl.sum(w3 * w3, 0), 0))
            gain = reach * over_u * over_w3
            over_u_square, over_w3_square = over_u * over_u, over_w3 * over_w3
        if kind == _BOX:
            scores = _tanh(scores)
            slopes = 1 - scores * scores
        logits = tl.where(real, scores * gain + b3, -math.inf)
        odds = tl.exp(logits - tl.max(logits, 0))
        over_total = 1 / tl.sum(odds, 0)
        mean_loss = tl.sum(odds * losses, 0) * over_total
        chosen = odds * (share * over_total)

        # Each `move` is a gradient times minus the rate.
        densities = tl.exp(-0.5 * margins * margins)
        experts_move = (
            tl.where(real, chosen + floor, 0.0) * densities * (rate * scale * _PEAK_DENSITY)
        )
        logits_move = chosen * (mean_loss - losses) * rate
        scores_move = logits_move * slopes * gain
        along = tl.sum(scores_move * scores, 0)  # what flows back through the two norms
        u_move = tl.sum(w3 * scores_move[None, :], 1) - u * (along * over_u_square)
        second_move = u_move * (1 - u * u)
        first_move = tl.where(first <= 0, 0.0, tl.sum(w2 * second_move[:, None], 0))

        _move_row(
            w1_at,
            experts_at,
            fetched,
            row_columns_at,
            row_values_at,
            length,
            columns,
            values,
            first_move,
            experts_move,
            H,
            N,
            C,
        )
        w3 += u[:, None] * scores_move[None, :] - w3 * (along * over_w3_square)
        w2 += second_move[:, None] * hidden[None, :]
        b3 += logits_move
        b2 += second_move
        b1 += first_move
        columns, values = ahead
        start, length, scale = next_start, next_length, next_scale
        next_start, next_length, next_scale = later
        # In the next row a feature falls to another warp, which must see this step's stores.
        tl.debug_barrier()

    tl.store(b1_at, b1)
    tl.store(w2_at, w2)
    tl.store(b2_at, b2)
    tl.store(w3_at, w3)
    tl.store(b3_at, b3)


@triton.jit
def _example(
    starts_at: tl.tensor,
    lengths_at: tl.tensor,
    scales_at: tl.tensor,
    step: tl.tensor,
    steps: tl.tensor,
) -> tuple:
    """A step's start, length and scale. Past the end, the last step's, which go unused."""
    step = tl.minimum(step, steps - 1)
    return tl.load(starts_at + step), tl.load(lengths_at + step), tl.load(scales_at + step)


@triton.jit
def _cells(
    columns_at: tl.tensor, values_at: tl.tensor, done: tl.tensor, length: tl.tensor, C: tl.constexpr
) -> tuple:
    """The next C columns and values of a row; past its end, column −1 and value 0."""
    cells = done + tl.arange(0, C)
    present = cells < length
    return tl.load(columns_at + cells, present, -1), tl.load(values_at + cells, present, 0.0)


@triton.jit
def _tile(at: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return at + columns.to(tl.int64)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _multiply_row(
    w1_at: tl.tensor,
    experts_at: tl.tensor,
    fetched: tl.tensor,
    columns_at: tl.tensor,
    values_at: tl.tensor,
    length: tl.tensor,
    columns: tl.tensor,  # the row's first cells, already loaded
    values: tl.tensor,
    H: tl.constexpr,
    N: tl.constexpr,
    C: tl.constexpr,
) -> tuple:
    """W1 x and every ⟨w_i, x⟩. The sums across warps wait until the row's end."""
    first, products = tl.zeros([C, H], tl.float32), tl.zeros([C, N], tl.float32)
    for done in range(0, length, C):
        present = (columns >= 0)[:, None]
        w1 = tl.load(_tile(w1_at, columns, H), present, 0.0)
        experts = tl.load(_tile(experts_at, columns, N), present & fetched[None, :], 0.0)
        x = values[:, None]
        columns, values = _cells(columns_at, values_at, done + C, length, C)
        first += x * w1
        products += x * experts
    return tl.sum(first, 0), tl.sum(products, 0)


@triton.jit
def _move_row(
    w1_at: tl.tensor,
    experts_at: tl.tensor,
    fetched: tl.tensor,
    columns_at: tl.tensor,
    values_at: tl.tensor,
    length: tl.tensor,
    columns: tl.tensor,  # the row's first cells, already loaded
    values: tl.tensor,
    first_move: tl.tensor,
    experts_move: tl.tensor,
    H: tl.constexpr,
    N: tl.constexpr,
    C: tl.constexpr,
) -> None:
    """Adds x times the moves to the input weights. A row has no column twice, so nothing races."""
    for done in range(0, length, C):
        present = (columns >= 0)[:, None]
        wanted = present & fetched[None, :]
        w1_tile, experts_tile = _tile(w1_at, columns, H), _tile(experts_at, columns, N)
        w1, experts = tl.load(w1_tile, present), tl.load(experts_tile, wanted)
        x = values[:, None]
        columns, values = _cells(columns_at, values_at, done + C, length, C)
        tl.store(w1_tile, w1 + x * first_move[None, :], present)
        tl.store(experts_tile, experts + x * experts_move[None, :], wanted)


@triton.jit
def _inverse_norm(square: tl.tensor) -> tl.tensor:
    inverse = tl.rsqrt(tl.maximum(square, _NEGLIGIBLE_SQUARE))
    return tl.where(square > _NEGLIGIBLE_SQUARE, inverse, 0.0)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    """libdevice's does not run in the interpreter. Near 0, Taylor's series keeps the digits."""
    decay = tl.exp(-2 * tl.abs(x))
    size = (1 - decay) / (1 + decay)
    s = x * x
    series = x + x * s * (-1 / 3 + s * (2 / 15 + s * (-17 / 315 + s * (62 / 2835))))
    return tl.where(s < 0.09, series, tl.where(x < 0, -size, size))
