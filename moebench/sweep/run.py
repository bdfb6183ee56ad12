"""A run from its rows to its record: split, fit, evaluate."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from moebench.data.dataset import Dataset
from moebench.data.splits import SplitRows
from moebench.engines.base import Choice
from moebench.evaluation.curves import sample
from moebench.evaluation.metrics import Metric
from moebench.evaluation.unseen_rows import holdout, validation
from moebench.learners.fit import Fit, TrainingData
from moebench.learners.kinds import prepare
from moebench.learners.mixture import MixtureFit
from moebench.learners.predictor import Predictor
from moebench.learners.training import PilotChoices, train_together
from moebench.model.float32 import full_float32
from moebench.results.provenance import numerics_digest, provenance
from moebench.results.record import RIVALS_ENGINE, Record
from moebench.sweep.inside import expert_details
from moebench.sweep.naming import named
from moebench.sweep.plan import Run
from moebench.sweep.regression import regression_details
from moebench.tasks.regression import Regression


@full_float32()
def carry_out(
    runs: Sequence[Run],
    choice: Choice | None,
    pilot_choices: PilotChoices,
    on_progress: Callable[[float], None],
    keep: Callable[[Run, Record, Predictor], None],
    failing: Callable[[Sequence[Run]], AbstractContextManager[None]],
) -> None:
    """Takes runs that one engine trains together, which on the CPU is mostly a single one.

    `failing` confines an exception to the runs that it is given.
    """
    splits = [run.rows() for run in runs]
    labellings = [run.labels(rows) for run, rows in zip(runs, splits, strict=True)]
    fits = [_prepared(*each) for each in zip(runs, splits, labellings, strict=True)]
    if choice:
        _train(fits, choice, pilot_choices, on_progress)
    gpu = torch.cuda.get_device_name() if choice and choice[1] == "cuda" else None

    for run, rows, labels in zip(runs, splits, labellings, strict=True):
        with failing([run]):
            predictor, seconds = _finished(fits.pop(0))
            labelled = rows._replace(train=rows.train[:0])._asdict()  # a fit scores those itself
            answers = {
                k: predictor.answers(run.data.rows(v)) for k, v in labelled.items() if len(v)
            }
            metrics = {"seconds": seconds, **_evaluated(run, rows, labels, predictor, answers)}
            if "bound_validation" in metrics:  # for the saved model
                predictor.certificate["bound_validation"] = metrics["bound_validation"]
            details = predictor.details | _on_test_rows(run, rows, labels, predictor)
            routed = rows.test if len(rows.test) else rows.train
            details |= expert_details(run.data, routed, labels, predictor)
            if isinstance(task := predictor.task, Regression):
                details |= regression_details(run.data, rows, task, predictor, answers)
            details |= {
                "not_strict_because": metrics.pop("not_strict_because", ""),
                "metrics": [metric.name for metric in run.cell.metrics],
                "sources": run.cell.sources(),
            }
            origin = engine_name(choice), numerics_digest()
            record = Record(run.run_id, *origin, metrics, details, provenance(gpu))
            keep(run, named(record, run.data), predictor)


def _prepared(run: Run, rows: SplitRows, labels: np.ndarray) -> Fit:
    fit = prepare(run.learner, training_data(run, rows.train, labels[rows.train]), run.seed)
    shown = rows.test[sample(len(rows.test))]
    fit.track_curve(run.data.rows(shown), labels[shown])
    return fit


def _train(
    fits: list[Fit], choice: Choice, choices: PilotChoices, on_progress: Callable[[float], None]
) -> None:
    mixtures = [[part for part in fit.parts if isinstance(part, MixtureFit)] for fit in fits]
    count = len(mixtures[0])  # a combination may have several, each with pilots of its own
    for alike in zip(*mixtures, strict=True):
        shared = choices if count == 1 else None
        train_together(alike, choice, lambda share: on_progress(share / count), shared)


def _finished(fit: Fit) -> tuple[Predictor, float]:
    """And its seconds. The fit's rows are then freed, before those of the test are taken.

    The seconds count its pilots and a ranked gate's networks in full, though a sweep over ε
    shares those.
    """
    return fit.finish(), fit.seconds


def _evaluated(
    run: Run,
    rows: SplitRows,
    labels: np.ndarray,
    predictor: Predictor,
    answers: dict[str, np.ndarray],
) -> dict[str, Any]:
    """The columns of runs.csv."""
    cell, data, columns = run.cell, run.data, dict[str, Any]()
    for side, some in rows._asdict().items():
        if not len(some):
            continue
        scores = predictor.training_scores
        if side != "train":
            scores = predictor.scores(answers[side], labels[some])
        if data.is_regression and (density := predictor.density(data.rows(some))):
            scores = scores | density.scores(labels[some])
        scores = scores | measured(cell.metrics, predictor, data, some, labels[some])
        columns |= {f"n_{side}": len(some)} | {f"{side}_{k}": v for k, v in scores.items()}

    columns |= predictor.diagnostics | predictor.certificate
    columns["rows_independent"] = not _caveats(run, labels[rows.train])
    task, delta, margin = predictor.task, cell.learner.delta, predictor.answer_error
    if len(rows.test):
        columns |= holdout(task, answers["test"], labels[rows.test], delta, margin)
    elif isinstance(task, Regression):
        columns |= {"range_low": task.low, "range_high": task.high}
    if len(rows.val):
        columns |= validation(task, answers["val"], labels[rows.val], run.seed, delta, margin)
    return columns


def _on_test_rows(
    run: Run, rows: SplitRows, labels: np.ndarray, predictor: Predictor
) -> dict[str, Any]:
    """What the report shows beside the columns."""
    data, task = run.data, predictor.task
    details: dict[str, Any] = {}
    if len(rows.test):
        details["majority_error"] = task.baseline_error(labels[rows.train], labels[rows.test])
    details |= {
        "unused_rows": len(data.labels) - sum(map(len, rows)) or None,
        "repeats_ignored": data.repeats_ignored or None,
        "origins": list(data.origins) or None,
        "test_groups": None if data.groups is None else len(np.unique(data.groups[rows.test])),
    }
    return {name: value for name, value in details.items() if value is not None}


def _caveats(run: Run, fitted_labels: np.ndarray) -> list[str]:
    return [*run.cell.splitting.caveats(run.data), *run.learner.task.caveats(fitted_labels)]


def training_data(run: Run, rows: np.ndarray, labels: np.ndarray) -> TrainingData:
    data = run.data
    return TrainingData(
        data.features,
        labels,
        data.preprocessor(),
        data.source_rows[rows],
        _caveats(run, labels),
        run.cell.dataset.repeats,
        data.groups_among(rows),
        data.are_groups_named,
        chosen=rows,
    )


def measured(
    metrics: Sequence[Metric],
    predictor: Predictor,
    data: Dataset,
    rows: np.ndarray,
    labels: np.ndarray,
) -> dict[str, float]:
    if not metrics:
        return {}
    from moebench.estimators.classifier import classifier_of  # loads scikit-learn
    from moebench.estimators.regressor import regressor_of

    estimator = predictor.as_estimator(regressor_of if data.is_regression else classifier_of)
    # Each gets rows of its own, in case it changes them.
    found = {each.name: each.measure(estimator, data.rows(rows), labels.copy()) for each in metrics}
    return {name: value for name, value in found.items() if value is not None}


def engine_name(choice: Choice | None) -> str:
    return choice[0].name if choice else RIVALS_ENGINE
