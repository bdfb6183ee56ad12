"""Minimising a `QObjective` over the simplex, exactly or by a few greedy steps.

Both start at the best single model and bring others in, so a model that is not needed keeps a
weight of exactly 0 and costs only its share of one matrix-vector product a round.
"""

import math

import numpy as np

from moebench.aggregation.losses import Floats
from moebench.aggregation.objective import QObjective

# Relative to the best model's risk, so that the units of y do not matter.
_PRECISION = 1e-12
# Keeps the Newton system solvable with copies of a model, or more models than rows.
_DAMPING = 1e-12
_DUST = 1e-9
_MOST_ROUNDS = 1000
_PATIENCE = 3  # rounds without progress, after which only rounding error is left


def solve(objective: QObjective) -> tuple[Floats, float]:
    """The minimiser and its Frank-Wolfe gap, by Newton's method on a changing active set."""
    weights, tolerance = _start(objective)
    best, least_gap, least_value, stalled = weights, math.inf, math.inf, 0
    for _ in range(_MOST_ROUNDS):
        fitted = objective.fitted(weights)
        descents = objective.descents(weights, fitted)
        gap, value = _gap(descents), objective.value(weights, fitted)
        stalled += 1
        if gap < least_gap or value < least_value - tolerance:
            best, least_gap, least_value, stalled = weights, gap, min(value, least_value), 0
        if gap <= tolerance or stalled == _PATIENCE:
            break

        support = np.flatnonzero(weights)
        better = np.flatnonzero(descents > descents[support].max() + tolerance / 2)
        entering = better[np.argsort(-descents[better], kind="stable")[: max(16, 2 * len(support))]]
        free = np.concatenate([support, entering])
        target = np.zeros_like(weights)
        target[free] = _newton_point(
            objective.hessian(free, fitted), -descents[free], weights[free]
        )
        weights = objective.advance(weights, target, fitted, descents)
    return _without_dust(objective, best, least_gap, tolerance)


def solve_greedily(objective: QObjective, steps: int) -> tuple[Floats, float]:
    """Each step after the first moves towards the one model, and by the amount, that gains most."""
    weights, tolerance = _start(objective)
    for step in range(1, steps + 1):
        fitted = objective.fitted(weights)
        descents = objective.descents(weights, fitted)
        if step == steps or _gap(descents) <= tolerance:
            break
        models = np.flatnonzero(descents > 0)
        lengths, gains = objective.best_steps(fitted, models, descents)
        chosen = gains.argmax()
        weights *= 1 - lengths[chosen]
        weights[models[chosen]] += lengths[chosen]
    return weights, _gap(descents)


def _start(objective: QObjective) -> tuple[Floats, float]:
    """The best vertex, and the gap at which to stop."""
    first = np.argmin(objective.share * objective.model_risks + objective.costs)
    weights = np.zeros(len(objective.costs))
    weights[first] = 1
    return weights, _PRECISION * float(objective.model_risks[first])


def _without_dust(
    objective: QObjective, weights: Floats, gap: float, tolerance: float
) -> tuple[Floats, float]:
    """Where a model is on the very edge of being needed, damping leaves it a trace of weight."""
    swept = np.where(weights < _DUST, 0, weights)
    if (swept == weights).all():
        return weights, gap
    swept /= swept.sum()
    swept_gap = _gap(objective.descents(swept, objective.fitted(swept)))
    return (swept, swept_gap) if swept_gap <= max(gap, 100 * tolerance) else (weights, gap)


def _gap(descents: Floats) -> float:
    return max(0.0, float(descents.max()))


def _newton_point(hessian: Floats, gradient: Floats, weights: Floats) -> Floats:
    """Descend the quadratic model to the minimum of a face, dropping each model that reaches 0."""
    point, free = weights.copy(), np.arange(len(weights))
    while len(free) > 1:
        slopes = (gradient + hessian @ (point - weights))[free]
        step = _newton_step(hessian[np.ix_(free, free)], slopes, int(point[free].argmax()))
        falling = step < 0
        reach = np.full(len(free), np.inf)
        reach[falling] = point[free[falling]] / -step[falling]
        length = min(1.0, reach.min())
        point[free] = np.where(reach <= length, 0, np.maximum(point[free] + length * step, 0))
        if length == 1:
            break
        free = free[reach > length]
    return point / point.sum()


def _newton_step(hessian: Floats, slopes: Floats, pivot: int) -> Floats:
    """The step that keeps the weights' sum: the `pivot` model gives what the others take."""
    others = np.arange(len(slopes)) != pivot
    corner, edge = hessian[pivot, pivot], hessian[pivot, others]
    reduced = hessian[np.ix_(others, others)] - edge - edge[:, None] + corner
    pull = slopes[pivot] - slopes[others]
    sizes = hessian.diagonal()[others] + corner + np.abs(pull)
    reduced[np.diag_indices_from(reduced)] += _DAMPING * sizes + 1e-300
    step = np.empty_like(slopes)
    step[others] = np.linalg.solve(reduced, pull)
    step[pivot] = -step[others].sum()
    return step
