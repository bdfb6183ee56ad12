"""The gate's last layer and the objective on sixteen rows, forward and backward."""

from typing import Any

from moebench.engines.gate_form import BOX, FROBENIUS, GateForm
from moebench.engines.numba.batch.experts import scale_slopes
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.functions import exp_of_negative, tanh
from moebench.engines.numba.simd import (
    inlined,
    load_wide,
    maximum,
    splat_wide,
    square_root,
    store,
    sum_of_lanes,
    where_positive,
)
from moebench.model.gates import NEGLIGIBLE_NORM

NEVER = -1e30  # a score


@inlined
def name_experts(weights: Weights, sizes: Sizes, b: Block, at: int) -> None:
    """Fills `naming` with the softmax of all scores, less that of the label's experts' alone."""
    groups = min(sizes.experts, sizes.classes)
    peak, own_peak = splat_wide(NEVER), splat_wide(NEVER)
    for i in range(sizes.experts):
        is_own = splat_wide(0)
        for k in range(i % groups, sizes.classes, groups):
            is_own += load_wide(b.is_label, k * BLOCK + at)
        score = load_wide(b.scores, i * BLOCK + at) + weights.b3[0, i]
        own = score + (1.0 - is_own) * NEVER
        store(b.odds, i * BLOCK + at, score)
        store(b.naming, i * BLOCK + at, own)
        peak, own_peak = maximum(peak, score), maximum(own_peak, own)
    total, own_total = splat_wide(0), splat_wide(0)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        odds = exp_of_negative(load_wide(b.odds, place) - peak)
        own = exp_of_negative(load_wide(b.naming, place) - own_peak)
        store(b.odds, place, odds)
        store(b.naming, place, own)
        total, own_total = total + odds, own_total + own
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        delta = load_wide(b.odds, place) / total - load_wide(b.naming, place) / own_total
        store(b.naming, place, delta * load_wide(b.shares, at))


@inlined
def name_alone(gradient: Weights, sizes: Sizes, b: Block, at: int) -> None:
    """The cross-entropy is the guided objective's first term."""
    for i in range(sizes.experts):
        delta = load_wide(b.naming, i * BLOCK + at)
        gradient.b3[0, i] += sum_of_lanes(delta)
        store(b.scores, i * BLOCK + at, delta)


@inlined
def place_logits(
    weights: Weights, sizes: Sizes, b: Block, at: int, form: GateForm, w3_square: float
) -> tuple[Any, Any, Any]:
    """Fills `odds` with the logits. Returns their peak, their factor on the scores, and ‖u‖²."""
    gain, u_square = splat_wide(form.reach), splat_wide(0)
    if form.kind == FROBENIUS:
        for unit in range(sizes.hidden):
            u = load_wide(b.u, unit * BLOCK + at)
            u_square += u * u
        gain = where_positive(u_square - NEGLIGIBLE_NORM**2, gain / square_root(u_square))
        gain = gain * (w3_square**-0.5 if w3_square > NEGLIGIBLE_NORM**2 else 0.0)

    peak = splat_wide(NEVER)
    for i in range(sizes.experts):
        score = load_wide(b.scores, i * BLOCK + at)
        if form.kind == BOX:
            score = tanh(score)
            store(b.scores, i * BLOCK + at, score)
        logit = score * gain + weights.b3[0, i]
        store(b.odds, i * BLOCK + at, logit)
        peak = maximum(peak, logit)
    return peak, gain, u_square


@inlined
def weigh_losses(
    sizes: Sizes, b: Block, at: int, form: GateForm, peak: Any, softening: float
) -> None:
    """Turns the logits and the experts' slopes into deltas.

    The objective is −ln(1 + softening − loss), or the loss itself where `softening` is 0.
    """
    total, weighted, plain = splat_wide(0), splat_wide(0), splat_wide(0)
    for i in range(sizes.experts):
        odds = exp_of_negative(load_wide(b.odds, i * BLOCK + at) - peak)
        store(b.odds, i * BLOCK + at, odds)
        total += odds
        weighted += odds * load_wide(b.losses, i * BLOCK + at)
        plain += load_wide(b.losses, i * BLOCK + at)
    mean_loss, pull = weighted / total, load_wide(b.shares, at)
    if softening:
        pull = pull / (1.0 - (mean_loss * form.share + plain * form.floor) + softening)

    share, expert_pull = form.share / total, pull * load_wide(b.over_norm, at)
    for i in range(sizes.experts):
        place = i * BLOCK + at
        chosen = load_wide(b.odds, place) * share
        scale_slopes(sizes, b, at, i, (chosen + form.floor) * expert_pull)
        store(b.odds, place, chosen * (load_wide(b.losses, place) - mean_loss) * pull)


@inlined
def pass_to_scores(
    gradient: Weights,
    sizes: Sizes,
    b: Block,
    at: int,
    form: GateForm,
    gain: Any,
    u_square: Any,
    w3_square: float,
) -> float:
    """From the logits' deltas in `odds` to the scores', and to the gradient of b3.

    Returns the multiple of W3 that its Frobenius norm takes from its gradient.
    """
    along = splat_wide(0)
    for i in range(sizes.experts):
        place = i * BLOCK + at
        delta, score = load_wide(b.odds, place), load_wide(b.scores, place)
        naming = load_wide(b.naming, place)  # 0 until guided epochs begin, and no others follow
        gradient.b3[0, i] += sum_of_lanes(delta + naming)
        delta = delta * gain
        along += delta * score
        delta = delta * (1.0 - score * score) if form.kind == BOX else delta
        store(b.scores, place, delta + naming)
    if form.kind != FROBENIUS or not w3_square > NEGLIGIBLE_NORM**2:
        return 0.0
    store(b.u_shrink, at, where_positive(u_square - NEGLIGIBLE_NORM**2, along / u_square))
    return sum_of_lanes(along) / w3_square
