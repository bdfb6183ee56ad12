"""The convex function to minimise over the simplex: share · R_N(Σ θ_j f_j) + ⟨costs, θ⟩."""

import numpy as np
from numpy.typing import NDArray

from moebench.aggregation.losses import Floats
from moebench.aggregation.problem import Problem

Indices = NDArray[np.intp]
_CELLS_AT_ONCE = 2**20


class QObjective:
    """Any loss."""

    def __init__(self, problem: Problem, share: float, costs: Floats) -> None:
        self.scores, self.y, self.loss = problem.scores, problem.y, problem.loss
        self.model_risks = problem.model_risks
        self.share = share
        self.costs = np.where(problem.prior > 0, costs, np.inf)  # a prior of 0 bars a model

    def fitted(self, weights: Floats) -> Floats:
        support = np.flatnonzero(weights)
        if 16 * len(support) < len(weights):
            return self.scores[:, support] @ weights[support]
        return self.scores @ weights

    def value(self, weights: Floats, fitted: Floats) -> float:
        risk = self.loss.value(self.y, fitted).mean()
        return float(self.share * risk + self.costs[weights > 0] @ weights[weights > 0])

    def descents(self, weights: Floats, fitted: Floats) -> Floats:
        """⟨∇Q, θ − e_j⟩ for each model j; the largest is the Frank-Wolfe gap."""
        slopes = self.share * self.loss.slope(self.y, fitted) / len(self.y)
        gradient = slopes @ self.scores + self.costs
        return gradient[weights > 0] @ weights[weights > 0] - gradient

    def hessian(self, models: Indices, fitted: Floats) -> Floats:
        """Right for the directions that stay on the simplex, which is all that is asked of it."""
        roots = np.sqrt(self.share * self.loss.curvature(fitted) / len(self.y))
        scaled = (self.scores[:, models] - fitted[:, None]) * roots[:, None]
        return scaled.T @ scaled

    def advance(self, weights: Floats, target: Floats, fitted: Floats, descents: Floats) -> Floats:
        """Where to stop on the way from `weights` to the `target` of a Newton step."""
        moved = np.flatnonzero(target != weights)
        descent = descents[moved] @ (target - weights)[moved]
        move = self.fitted(target - weights)
        (length,), _ = self._search(fitted, move[:, None], np.array([descent]))
        # A step that is nearly right is taken whole, which keeps its zeros exact.
        return target if length > 0.9 else weights + length * (target - weights)

    def best_steps(
        self, fitted: Floats, models: Indices, descents: Floats
    ) -> tuple[Floats, Floats]:
        """For each of `models`, the best part of the way to it, and how much that gains."""
        width = max(1, _CELLS_AT_ONCE // len(fitted))
        found = [
            self._search(fitted, self.scores[:, part] - fitted[:, None], descents[part])
            for part in np.split(models, range(width, len(models), width))
        ]
        lengths, gains = np.concatenate(found, axis=1)
        return lengths, gains

    def _search(self, fitted: Floats, moves: Floats, descents: Floats) -> tuple[Floats, Floats]:
        """Newton's method along each column of `moves`, inside a shrinking bracket in [0, 1]."""
        y, start = self.y[:, None], fitted[:, None]
        first_slopes = self.loss.slope(y, start)
        lengths = np.ones(len(descents))
        low, high = np.zeros_like(lengths), lengths
        for _ in range(60):
            point = start + moves * lengths
            rise = ((self.loss.slope(y, point) - first_slopes) * moves).mean(axis=0)
            slope = self.share * rise - descents
            bend = self.share * (self.loss.curvature(point) * moves**2).mean(axis=0)
            low, high = np.where(slope <= 0, lengths, low), np.where(slope > 0, lengths, high)
            newton = lengths - slope / np.maximum(bend, 1e-100)
            following = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
            lengths, change = following, np.abs(following - lengths)
            if (change <= 1e-9 * lengths).all():
                break
        change = self.loss.value(y, start + moves * lengths) - self.loss.value(y, start)
        beyond_linear = (change - first_slopes * moves * lengths).mean(axis=0)
        return lengths, descents * lengths - self.share * beyond_linear


class Quadratic(QObjective):
    """Squared loss: steps have closed forms, and the Hessian's entries are computed only once."""

    def __init__(self, problem: Problem, share: float, costs: Floats) -> None:
        super().__init__(problem, share, costs)
        self._met = np.zeros(0, dtype=np.intp)  # the models that the solver has tried, in order
        self._residuals: list[Floats] = []  # theirs, in batches of rows × models
        self._gram = np.zeros((0, 0))

    def hessian(self, models: Indices, fitted: Floats) -> Floats:
        new = np.setdiff1d(models, self._met)
        if new.size:
            batch = self.scores[:, new] if self.scores.flags.fortran else self.scores.take(new, 1)
            batch -= self.y[:, None]
            self._residuals.append(batch)
            rows = np.hstack([batch.T @ other for other in self._residuals])
            self._gram = np.block([[self._gram, rows[:, : len(self._met)].T], [rows]])
            self._met = np.concatenate([self._met, new])
        order = np.argsort(self._met)
        at = order[np.searchsorted(self._met, models, sorter=order)]
        return 2 * self.share / len(self.y) * self._gram[np.ix_(at, at)]

    def advance(self, weights: Floats, target: Floats, fitted: Floats, descents: Floats) -> Floats:
        return target  # the Newton step minimised the function itself

    def best_steps(
        self, fitted: Floats, models: Indices, descents: Floats
    ) -> tuple[Floats, Floats]:
        residual = fitted - self.y
        overlaps = ((residual @ self.scores)[models] - residual @ self.y) / len(residual)
        distances = self.model_risks[models] - 2 * overlaps + np.mean(residual**2)
        bends, slopes = 2 * self.share * distances, descents[models]
        lengths = slopes / np.maximum(bends, slopes)
        return lengths, lengths * (slopes - bends * lengths / 2)
