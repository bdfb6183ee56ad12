"""The procedures that Lecué and Rigollet (arXiv:1301.6080) compare Q-aggregation with."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from moebench.aggregation.losses import Floats
from moebench.aggregation.problem import Bound, Predictions, Prior, Problem, pose
from moebench.aggregation.q import aggregate
from moebench.core import checks

RIVALS = ("best", "stacking", "exponential", "star")


def rival_weights(
    procedure: str,
    predictions: Predictions,
    y: ArrayLike,
    *,
    loss: str = "squared",
    prior: Prior | None = None,
    beta: float | None = None,
    bound: Bound | None = None,
    probabilities: bool | None = None,
    classes: ArrayLike | None = None,
) -> Floats:
    """The weights of one of Q-aggregation's rivals. The arguments are those of `q_aggregate`.

    - "best": the model of least risk.
    - "stacking": the convex combination of least risk.
    - "exponential": θ_j ∝ π_j exp(−N R(f_j) / β). By default β is 8b² for squared loss and e^b for
      logistic, the least at which the loss is exp-concave.
    - "star": Audibert's, the least risk on any segment from the best model to another.

    Only "exponential" uses `beta`, or more of `prior` than its zeros.
    """
    checks.one_of(RIVALS)("procedure", procedure)
    return weigh(procedure, pose(predictions, y, loss, prior, bound, probabilities, classes), beta)


def weigh(procedure: str, problem: Problem, beta: float | None) -> Floats:
    if procedure == "exponential":
        return _exponential_weights(problem, beta)
    steps = {"best": 1, "star": 2, "stacking": None}[procedure]
    return aggregate(problem, nu=0.0, beta=0.0, steps=steps).weights


def _exponential_weights(problem: Problem, beta: float | None) -> Floats:
    if beta is None:
        beta = problem.loss.temperature(problem.scale.bound) or 1.0  # b = 0: every loss is 0
    allowed = problem.prior > 0
    risks = problem.model_risks[allowed]
    regrets = len(problem.y) * (risks - risks.min()) / checks.positive("beta", beta)
    weights = np.zeros(len(allowed))
    weights[allowed] = softmax(np.log(problem.prior[allowed]) - regrets)
    return weights
