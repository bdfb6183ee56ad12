"""Tries users' components on a few rows, so that one of the wrong form stops the sweep at once."""

import math
import warnings
from collections.abc import Iterable

import numpy as np

from moebench.core import messages
from moebench.core.errors import ComponentError
from moebench.sweep.plan import Run

_ROWS_OF_A_CLASS = 24


def rehearse(runs: Iterable[Run]) -> None:
    """Raises ComponentError. Another fault may be due to the few rows, and is left to the runs."""
    unalike: dict[object, Run] = {}
    for run in {id(run.cell): run for run in runs}.values():
        learner, parts = run.learner, tuple(run.cell.components)
        alike = parts, learner.model.kind, learner.epsilon == math.inf, learner.task, learner.image
        # The arguments of `top_k` are checked with the settings.
        if not all(p.is_built_in and p.name in (p.value, "top_k") for p in parts):
            unalike.setdefault(alike, run)
    with messages.doing("Trying the components on a few rows"):
        for run in unalike.values():
            _rehearse(run)


def _rehearse(run: Run) -> None:
    from moebench.learners.kinds import prepare  # which loads torch
    from moebench.sweep.run import measured, training_data

    train, labels = run.rows().train, run.data.labels
    task = run.learner.task
    strata = task.strata(labels[train])
    rows = np.concatenate([train[strata == each][:_ROWS_OF_A_CLASS] for each in range(task.width)])
    try:
        with warnings.catch_warnings(action="ignore"):
            data = training_data(run, rows, labels[rows])
            fit = prepare(run.learner.with_train(epochs=0, dropout=0.0), data, run.seed)
            measured(run.cell.metrics, fit.finish(), run.data, rows, labels[rows])
    except ComponentError:
        raise
    except (Exception, SystemExit):
        return
