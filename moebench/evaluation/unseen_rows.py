"""The two bounds that serve any predictor, from rows that played no part in making it.

`margin` is by how much a probability that the predictor computes may be off.
"""

import numpy as np

from moebench import bounds
from moebench.core.streams import Stream
from moebench.tasks.base import Task


def holdout(loss: float, rows: int, delta: float, margin: float) -> dict[str, float]:
    return {"bound_holdout": bounds.holdout_bound(min(1.0, loss + margin), rows=rows, delta=delta)}


def validation(
    task: Task, answers: np.ndarray, labels: np.ndarray, seed: int, delta: float, margin: float
) -> dict[str, float]:
    errors = drawn_errors(task, answers, labels, seed, margin)
    bound = bounds.binomial_bound(errors, rows=len(labels), delta=delta)
    return {"val_errors": errors, "bound_validation": bound}


def drawn_errors(
    task: Task, answers: np.ndarray, labels: np.ndarray, seed: int, margin: float
) -> int:
    """The errors of one drawn answer for each row. Their count is binomial; a mean loss is not.

    A draw within `margin` of a wrong answer is an error too.
    """
    draws = Stream.ANSWERS.generator(seed).random(len(labels))
    low, high = (task.draw(answers, draws + change) for change in (-margin, margin))
    return int(((low != labels) | (high != labels)).sum())
