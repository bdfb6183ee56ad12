"""Tries users' components on a few rows, so that one of the wrong form stops the sweep at once."""

import math
import warnings
from collections.abc import Iterable

import numpy as np

from moebench.core.errors import ComponentError
from moebench.sweep.plan import Run
from moebench.sweep.run import measured, training_data

_ROWS_OF_A_CLASS = 24


def rehearse(runs: Iterable[Run]) -> None:
    """Raises ComponentError. Another fault may be due to the few rows, and is left to the runs."""
    rehearsed = set()
    for run in runs:
        learner = run.cell.learner.without_training()
        alike = tuple(run.cell.components), type(learner), math.isinf(learner.epsilon)
        if alike in rehearsed or all(p.is_built_in and p.value == p.name for p in alike[0]):
            continue
        rehearsed.add(alike)
        train, _ = run.data.split(run.seed, run.cell.test_size)
        rows = np.concatenate(
            [train[run.data.labels[train] == y][:_ROWS_OF_A_CLASS] for y in (-1, 1)]
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                predictor = learner.prepare(training_data(run, rows), run.seed).finish()
                measured(run.cell.metrics, predictor, run.data, rows)
        except ComponentError:
            raise
        except (Exception, SystemExit):
            continue
