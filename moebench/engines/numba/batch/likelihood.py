"""The likelihood, the sparse routers and the usual penalties, on sixteen rows.

See `moebench.model.sparse_gates` and `moebench.model.penalties`. `share` is a row's part in a plain
mean over the batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from moebench.engines import shuffle
from moebench.engines.gate_form import GateForm
from moebench.engines.numba.batch.experts import scale_slopes
from moebench.engines.numba.batch.gate import NEVER, place_logits
from moebench.engines.numba.batch.gaussian import log_density_of_guess
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.functions import exp_of_negative
from moebench.engines.numba.simd import (
    WIDE_LANES,
    copy_sign,
    inlined,
    load_wide,
    logarithm,
    maximum,
    splat_wide,
    store,
    sum_of_lanes,
    where_positive,
)
from moebench.engines.shuffle import FIRST_NOISE
from moebench.model.mixture import Mixture
from moebench.model.objectives import LikelihoodObjective, objective_of
from moebench.model.sparse_gates import SwitchGate, TopKGate
from moebench.settings.train import TrainSettings

_scramble = inlined(shuffle.scramble)


class Routing(NamedTuple):
    is_on: bool
    chosen: int  # experts a row; 0 for all
    is_switch: bool
    noise: float
    balance: float
    entropy: float
    z_loss: float
    mean_error: float


def routing_of(model: Mixture, recipe: TrainSettings) -> Routing:
    gate = model.gate
    return Routing(
        isinstance(objective_of(recipe), LikelihoodObjective),
        gate.experts_a_row,
        isinstance(gate, SwitchGate),
        gate.noise if isinstance(gate, TopKGate) else 0.0,
        float(recipe.balance),
        float(recipe.entropy),
        float(recipe.z_loss),
        float(recipe.mean_error),
    )


@inlined
def look_ahead(
    weights: Weights,
    sizes: Sizes,
    b: Block,
    count: int,
    form: GateForm,
    routing: Routing,
    w3_square: float,
) -> None:
    """Fills the block's `log_weights` with the noisy logits, and leaves its scores as they were."""
    for at in range(0, count, WIDE_LANES):
        for place in range(at, sizes.experts * BLOCK, BLOCK):
            store(b.pulls, place, load_wide(b.scores, place))
        place_logits(weights, sizes, b, at, form, w3_square)
        for place in range(at, sizes.experts * BLOCK, BLOCK):
            store(b.scores, place, load_wide(b.pulls, place))
        _add_noise(sizes, b, at, routing.noise)


@inlined
def add_loads(sizes: Sizes, b: Block, count: int, share: float) -> None:
    """Counts the block's rows for their top experts."""
    for row in range(count):
        top = 0
        for i in range(sizes.experts):
            top = i if b.log_weights[i, row] > b.log_weights[top, row] else top
        b.loads[top] += share


@inlined
def squared_error_of_mean(
    sizes: Sizes, b: Block, at: int, form: GateForm, routing: Routing
) -> float:
    """Its sum over the rows."""
    _route(sizes, b, at, form, routing)
    error = _mean(sizes, b, at, routing) - load_wide(b.is_label, at)
    return sum_of_lanes(error * error * _of_real_rows(b, at, 1.0))


@inlined
def shrink_scores(weights: Weights, sizes: Sizes, b: Block, at: int, weight: float) -> None:
    """Fills `naming` with the z-loss's part of the scores' deltas."""
    for i in range(sizes.experts):
        store(b.naming, i * BLOCK + at, load_wide(b.scores, i * BLOCK + at) + weights.b3[0, i])
    pull = _normalise(b.naming, sizes, at) * _of_real_rows(b, at, 2 * weight)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        store(b.naming, place, exp_of_negative(load_wide(b.naming, place)) * pull)


@inlined
def weigh_experts(
    sizes: Sizes, b: Block, at: int, form: GateForm, routing: Routing, share: float, on_error: float
) -> None:
    """Turns the logits in `odds`, and the experts' slopes, into deltas.

    `on_error` is the objective's slope in each row's squared error of the mean.
    """
    places = range(at, sizes.experts * BLOCK, BLOCK)
    _add_noise(sizes, b, at, routing.noise)
    log_kept = _route(sizes, b, at, form, routing)
    if routing.is_switch:
        _guess(sizes, b, at)
    for place in places:
        store(b.losses, place, load_wide(b.losses, place) + load_wide(b.log_gate, place))
    mean, on_mean = splat_wide(0), splat_wide(0)
    if on_error:
        mean = _mean(sizes, b, at, routing)
        on_mean = (mean - load_wide(b.is_label, at)) * _of_real_rows(b, at, 2 * on_error)
    _normalise(b.losses, sizes, at)  # now ln of each expert's posterior

    shares, total = load_wide(b.shares, at), splat_wide(0)
    spreading = _of_real_rows(b, at, routing.entropy * share * (routing.chosen != 1))
    for i in range(sizes.experts):
        place = i * BLOCK + at
        owed, log_gate = (
            exp_of_negative(load_wide(b.losses, place)) * shares,
            load_wide(b.log_gate, place),
        )
        scale_slopes(sizes, b, at, i, owed * load_wide(b.over_norm, at))
        pull = exp_of_negative(log_gate) * (log_gate + 1.0) * spreading - owed
        if on_error:
            delta, margin = (
                _part_in_mean(b, place, routing) * on_mean,
                sizes.first_margin * BLOCK + place,
            )
            store(b.first, margin, load_wide(b.first, margin) + delta)
            pull += delta * (load_wide(b.means, place) - mean)
        if form.floor:
            pull = pull * exp_of_negative(load_wide(b.log_weights, place) + log_kept - log_gate)
        store(b.pulls, place, pull)
        total += pull
    for place in places:
        weight = exp_of_negative(load_wide(b.log_weights, place))
        store(b.pulls, place, load_wide(b.pulls, place) - weight * total)
    if routing.balance or (routing.entropy and routing.chosen == 1):
        _pull_router(sizes, b, at, form, routing, share)
    for place in places:
        store(b.odds, place, load_wide(b.pulls, place))


@inlined
def _route(sizes: Sizes, b: Block, at: int, form: GateForm, routing: Routing) -> float:
    """From the noisy logits to `log_weights` and `log_gate`. Returns ln γ."""
    if routing.chosen:
        _leave_out(sizes, b, at, routing)
    _normalise(b.log_weights, sizes, at)
    log_kept = math.log(form.share) if form.share else NEVER
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        log_gate = load_wide(b.log_weights, place)
        if form.floor:
            log_gate = _log_add(log_gate + log_kept, math.log(form.floor))
        store(b.log_gate, place, log_gate)
    return log_kept


@inlined
def _mean(sizes: Sizes, b: Block, at: int, routing: Routing) -> Any:
    mean = splat_wide(0)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        mean += _part_in_mean(b, place, routing) * load_wide(b.means, place)
    return mean


@inlined
def _part_in_mean(b: Block, place: int, routing: Routing) -> Any:
    if routing.is_switch:
        return load_wide(b.is_kept, place)
    return exp_of_negative(load_wide(b.log_gate, place))


@inlined
def _pull_router(
    sizes: Sizes, b: Block, at: int, form: GateForm, routing: Routing, share: float
) -> None:
    """Adds the penalties that are on the softmax before any noise or cut."""
    _normalise(b.odds, sizes, at)
    balance, entropy = (
        routing.balance * sizes.experts * form.share,
        routing.entropy * (routing.chosen == 1),
    )
    mean = splat_wide(0)
    for i in range(sizes.experts):
        log_share = load_wide(b.odds, i * BLOCK + at)
        mean += exp_of_negative(log_share) * (log_share * entropy + b.loads[i] * balance)
    for i in range(sizes.experts):
        log_share = load_wide(b.odds, i * BLOCK + at)
        pull = exp_of_negative(log_share) * (log_share * entropy + b.loads[i] * balance - mean)
        pull = load_wide(b.pulls, i * BLOCK + at) + pull * _of_real_rows(b, at, share)
        store(b.pulls, i * BLOCK + at, pull)


@inlined
def _add_noise(sizes: Sizes, b: Block, at: int, noise: float) -> None:
    """From the logits in `odds` to `log_weights`, by Box and Muller's method."""
    for i in range(sizes.experts):
        store(b.log_weights, i * BLOCK + at, load_wide(b.odds, i * BLOCK + at))
        for row in range(at, at + WIDE_LANES if noise else at):
            key = np.int64(b.keys[row]) + FIRST_NOISE + 2 * i
            radius, angle = (_scramble(key) + 0.5) / 2**32, (_scramble(key + 1) + 0.5) / 2**32
            draw = math.sqrt(-2 * math.log(radius)) * math.cos(2 * math.pi * angle)
            b.log_weights[i, row] += noise * draw


@inlined
def _leave_out(sizes: Sizes, b: Block, at: int, routing: Routing) -> None:
    """Top-k takes their weight from the other experts. Under Switch they keep it."""
    ahead = b.pulls  # for each expert, how many are ranked above it
    for i in range(sizes.experts):
        score, own = load_wide(b.log_weights, i * BLOCK + at), splat_wide(0)
        for place in range(at, i * BLOCK, BLOCK):
            is_above = where_positive(score - load_wide(b.log_weights, place), 1.0)
            store(ahead, place, load_wide(ahead, place) + is_above)
            own += 1.0 - is_above
        store(ahead, i * BLOCK + at, own)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        is_kept = where_positive(routing.chosen - load_wide(ahead, place), 1.0)
        store(b.is_kept, place, is_kept)
        if not routing.is_switch:
            store(b.log_weights, place, load_wide(b.log_weights, place) + (1.0 - is_kept) * NEVER)


@inlined
def _guess(sizes: Sizes, b: Block, at: int) -> None:
    """In place of each expert that Switch leaves out."""
    guess = splat_wide(-math.log(sizes.classes)) if sizes.classes else log_density_of_guess(b, at)
    for i in range(sizes.experts):
        place = i * BLOCK + at
        is_kept = load_wide(b.is_kept, place)
        store(b.losses, place, load_wide(b.losses, place) * is_kept + (1.0 - is_kept) * guess)
        scale_slopes(sizes, b, at, i, is_kept)


@inlined
def _normalise(logs: np.ndarray, sizes: Sizes, at: int) -> Any:
    """A log-softmax over the experts, in place. Returns what it took away."""
    peak, total = load_wide(logs, at), splat_wide(0)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        peak = maximum(peak, load_wide(logs, place))
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        total += exp_of_negative(load_wide(logs, place) - peak)
    log_total = logarithm(total)
    for place in range(at, sizes.experts * BLOCK, BLOCK):
        store(logs, place, load_wide(logs, place) - peak - log_total)
    return peak + log_total


@inlined
def _log_add(first: Any, second: float) -> Any:
    return maximum(first, second) + logarithm(
        exp_of_negative(copy_sign(first - second, -1.0)) + 1.0
    )


@inlined
def _of_real_rows(b: Block, at: int, value: float) -> Any:
    return where_positive(load_wide(b.shares, at), value)
