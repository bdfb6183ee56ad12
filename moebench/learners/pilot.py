"""`train.dropout=auto`: two small pilot runs on the training rows decide whether to use dropout.

It helps where features are redundant, as pixels are, and does harm where each one counts, as the
squares of a board game do.
"""

import math
from dataclasses import replace

import numpy as np

from moebench.data.splits import random_parts
from moebench.engines.base import Job, Trainer, Training
from moebench.engines.recipe import AUTOMATIC_DROPOUT

_MOST_ROWS = 4000
_LEAST_CHECKED_ROWS = 10
_STANDARD_ERRORS = 1.5  # by which doing without must win


def chosen_dropout(
    training: Training, job: Job, groups: np.ndarray | None, train: Trainer
) -> float:
    """Looks at the job's rows alone. The pilots have no LDP, so every ε gets the same choice."""
    from moebench.evaluation.losses import chances_of, row_losses

    used, random = min(len(job.labels), _MOST_ROWS), np.random.default_rng([job.seed, 2])
    sizes = used // 4, used - used // 4
    checked, fitted, _ = random_parts(len(job.labels), sizes, random, groups)
    if len(checked) < _LEAST_CHECKED_ROWS or not len(fitted):
        return AUTOMATIC_DROPOUT

    def losses(dropout: float) -> np.ndarray:
        pilot = training.architecture.build(job.rows.shape[1], math.inf, job.seed)
        recipe = replace(training.recipe, dropout=dropout)
        train([Job(pilot, job.rows[fitted], job.labels[fitted], job.seed)], recipe)
        return row_losses(chances_of(pilot, job.rows[checked]), job.labels[checked])

    weights = job.class_weights(training.recipe)[job.labels[checked]]
    harm = weights * (losses(AUTOMATIC_DROPOUT) - losses(0.0))
    is_clear = harm.mean() > _STANDARD_ERRORS * harm.std(ddof=1) / math.sqrt(len(harm))
    return 0.0 if is_clear else AUTOMATIC_DROPOUT


def pilot_rows(rows: int) -> float:
    """How many rows the two pilots train on, for estimates of time."""
    return 1.5 * min(rows, _MOST_ROWS)
