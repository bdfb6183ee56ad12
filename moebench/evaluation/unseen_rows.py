"""The two bounds that serve any predictor, from rows that played no part in making it.

`margin` is by how much a probability that the predictor computes may be off.
"""

from typing import Any

import numpy as np

from moebench import bounds
from moebench.bounds._rmse import rmse_bound
from moebench.core.streams import Stream
from moebench.tasks.base import Task
from moebench.tasks.regression import Regression


def holdout(
    task: Task, answers: np.ndarray, labels: np.ndarray, delta: float, margin: float
) -> dict[str, float]:
    if isinstance(task, Regression):
        bound = rmse_bound(**moments(task, answers, labels), delta=delta)
        return {"bound_holdout": bound, "range_low": task.low, "range_high": task.high}
    risk = min(1.0, float(task.losses(answers, labels).mean()) + margin)
    return {"bound_holdout": bounds.holdout_bound(risk, rows=len(labels), delta=delta)}


def validation(
    task: Task, answers: np.ndarray, labels: np.ndarray, seed: int, delta: float, margin: float
) -> dict[str, float]:
    if isinstance(task, Regression):
        return {"bound_validation": rmse_bound(**moments(task, answers, labels), delta=delta)}
    errors = drawn_errors(task, answers, labels, seed, margin)
    bound = bounds.binomial_bound(errors, rows=len(labels), delta=delta)
    return {"val_errors": errors, "bound_validation": bound}


def moments(task: Regression, answers: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """All that `rmse_bound` needs of these rows."""
    losses = task.losses(answers, labels)
    sizes = {"width": task.high - task.low, "rows": len(labels)}
    return {"risk": float(losses.mean()), "variance": float(losses.var()), **sizes}


def drawn_errors(
    task: Task, answers: np.ndarray, labels: np.ndarray, seed: int, margin: float
) -> int:
    """The errors of one drawn answer for each row. Their count is binomial; a mean loss is not.

    A draw within `margin` of a wrong answer is an error too.
    """
    draws = Stream.ANSWERS.generator(seed).random(len(labels))
    low, high = (task.draw(answers, draws + change) for change in (-margin, margin))
    return int(((low != labels) | (high != labels)).sum())
