"""Q-aggregation: Lecué and Rigollet, arXiv:1301.6080. Numbers in brackets are its equations."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from moebench.aggregation.losses import Floats, Loss, Squared
from moebench.aggregation.names import Names
from moebench.aggregation.objective import QObjective, Quadratic
from moebench.aggregation.problem import Bound, Predictions, Prior, Problem, Scale, pose, table
from moebench.aggregation.solver import solve, solve_greedily
from moebench.core import checks
from moebench.core.errors import UserError


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The result of `q_aggregate`.

    The margins concern the loss that was minimised, and not the error rate. They need independent
    rows, and models, a prior and a bound that were chosen without looking at them. `guaranteed`
    cannot check that.

    Attributes:
        weights: θ, with exact zeros for the models that are not used.
        objective: What was minimised, at `weights`.
        gap: The Frank-Wolfe gap: `objective` is at most this far above its minimum.
        risk, model_risks: The mean loss of the combination, and of each model, on the given rows.
        prior, beta, rows: The π, β and N that were used.
        caveats: Each reason why Theorem A does not apply; empty where it does.
    """

    weights: Floats
    objective: float  # (3)
    gap: float
    risk: float
    model_risks: Floats
    prior: Floats
    beta: float
    rows: int
    caveats: tuple[str, ...]
    _scale: Scale = field(repr=False)
    _names: Names | None = field(repr=False, default=None)

    @property
    def bound(self) -> float:
        """The b of the interval [−b, b] that holds the scores and targets, or half its width."""
        return self._scale.bound

    @property
    def guaranteed(self) -> bool:
        return not self.caveats

    @property
    def expected_margin(self) -> float | None:
        """How far the true risk may lie, on average, above that of the best model with prior > 0.

        It is β ln(1/π)/N + 2 · gap, and None where Theorem A does not apply. π is the least
        positive share, since the truly best model is unknown. The gap's term is ours, from the
        paper's (12) and Proposition 5. It matters only with `steps`, and stands for the mean gap.
        """
        if self.caveats:
            return None
        surprise = abs(math.log(self.prior[self.prior > 0].min()))
        return self.beta * surprise / self.rows + 2 * self.gap

    def margin(self, confidence: float = 0.95) -> float | None:
        """The same margin, holding with probability `confidence` over the rows."""
        surprise = -math.log1p(-checks.fraction("confidence", confidence))
        expected = self.expected_margin
        return None if expected is None else expected + 2 * self.beta * surprise / self.rows

    def predict(self, predictions: Predictions) -> Floats:
        """Combine the same models' predictions for other rows; probabilities give probabilities.

        Columns go by name if both tables have names, and otherwise by position.
        """
        numbers, models = table(predictions, self._names, self._scale.classes), len(self.weights)
        if numbers.shape[1] != models:
            raise UserError(f"predictions needs {models} columns; got {numbers.shape[1]}.")
        return self._scale.combined(numbers, self.weights)


def q_aggregate(
    predictions: Predictions,
    y: ArrayLike,
    loss: str = "squared",
    nu: float = 0.5,
    prior: Prior | None = None,
    beta: float | None = None,
    bound: Bound | None = None,
    *,
    probabilities: bool | None = None,
    steps: int | None = None,
    classes: ArrayLike | None = None,
) -> Aggregate:
    """Weights θ that minimise (1 − ν) R(Σ θ_j f_j) + ν Σ θ_j R(f_j) + (β/N) Σ θ_j ln(1/π_j).

    Args:
        predictions: N × M, a column for each model, on rows that none of them was fitted on. Or
            N × M × K, the probability of each of K classes. Or each model's, by its name.
        y: N targets. For logistic loss or probabilities, two labels; the greater is positive.
        loss: "squared", or "logistic" on logits.
        nu: From 0, convex stacking, to 1, the best single model.
        prior: M shares π, rescaled to sum to 1; 0 excludes a model. Uniform by default.
            A mapping or a Series goes by the columns' names.
        beta: The prior's strength. By default the least that Theorem A allows: at ν = ½, 320 b² for
            squared loss and 40 e^b for logistic. A lower one softens the prior, and gives up
            the guarantee. With a uniform prior it does not affect the weights.
        bound: A b, known beforehand, such that [−b, b] holds all predictions and targets.
            For a regression, also the interval (low, high) itself.
        probabilities: Whether the predictions are probabilities of the positive label. They become
            2p − 1 (b = 1) for squared loss, and logits clipped to ±b (5 by default) for logistic.
            By default they are not, but logits that all lie in [0, 1] need an explicit False.
        steps: Stop after this many greedy steps, with at most as many models.
        classes: The labels of the K classes, in order. By default those of y, sorted. With more
            than two, the loss is averaged over the classes too, so N in the prior's term becomes
            N K, and no margin is claimed.

    Returns:
        The `weights`, their guarantee, and `predict` for further rows. Its own help describes them.
    """
    nu = checks.unit_interval("nu", nu)
    beta = None if beta is None else checks.nonnegative("beta", beta)
    steps = None if steps is None else checks.whole(1)("steps", steps)
    problem = pose(predictions, y, loss, prior, bound, probabilities, classes)
    return aggregate(problem, nu, beta, steps)


def aggregate(problem: Problem, nu: float, beta: float | None, steps: int | None) -> Aggregate:
    threshold = beta_threshold(problem.loss, nu, problem.scale.bound)
    if beta is None:
        beta = threshold * (1 + 1e-9) if threshold < math.inf else 0.0
    caveats = problem.caveats
    if nu in (0, 1):
        caveats += (f"ν = {nu:g} is not strictly between 0 and 1",)
    elif beta <= threshold:
        caveats += (f"β = {beta:.6g} is not above {threshold:.6g}, as equation (4) asks",)

    rows, likeliest = len(problem.y), problem.prior.max()
    # The part of the penalty that all models share stays out: it could drown the risks.
    penalties = beta / rows * -np.log(np.where(problem.prior > 0, problem.prior / likeliest, 1))
    kind = Quadratic if isinstance(problem.loss, Squared) else QObjective
    objective = kind(problem, 1 - nu, nu * problem.model_risks + penalties)
    weights, gap = solve(objective) if steps is None else solve_greedily(objective, steps)
    fitted = objective.fitted(weights)
    return Aggregate(
        weights=weights,
        objective=objective.value(weights, fitted) - beta / rows * math.log(likeliest),
        gap=gap,
        risk=float(problem.loss.value(problem.y, fitted).mean()),
        model_risks=problem.model_risks,
        prior=problem.prior,
        beta=beta,
        rows=problem.rows,
        caveats=caveats,
        _scale=problem.scale,
        _names=problem.names,
    )


def beta_threshold(loss: Loss, nu: float, bound: float) -> float:
    """The right side of (4); infinite where no β will do."""
    lipschitz, convexity = loss.constants(bound)
    mu = min(nu, 1 - nu) * convexity / 10
    if mu < 1e-300:
        return math.inf
    return max(
        8 * (lipschitz * (1 - nu)) ** 2 / mu,
        4 * math.sqrt(3) * bound * lipschitz * (1 - nu),
        lipschitz * nu * (nu * lipschitz + 4 * mu * bound) / mu,
    )
