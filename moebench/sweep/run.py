"""A run from its rows to its record: split, fit, evaluate."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from moebench import bounds
from moebench.data.dataset import Dataset
from moebench.engines.base import Choice
from moebench.evaluation.metrics import Metric
from moebench.learners.base import Predictor, TrainingData, train_together
from moebench.results.provenance import numerics_digest, provenance
from moebench.results.record import Record
from moebench.sweep.plan import Run


def carry_out(
    runs: Sequence[Run],
    choice: Choice | None,
    on_progress: Callable[[float], None],
    keep: Callable[[Run, Record, Predictor], None],
    failing: Callable[[Sequence[Run]], AbstractContextManager[None]],
) -> None:
    """Takes runs that one engine trains together, which on the CPU is mostly a single one.

    `failing` confines an exception to the runs that it is given.
    """
    splits = [run.data.split(run.seed, run.cell.test_size) for run in runs]
    fits = []
    for run, (train, test) in zip(runs, splits, strict=True):
        fit = run.cell.learner.prepare(training_data(run, train), run.seed)
        fit.follow(run.data.rows(test), run.data.labels[test], run.seconds)
        fits.append(fit)

    if choice:
        train_together(fits, choice, on_progress)
    gpu = torch.cuda.get_device_name() if choice and choice[1] == "cuda" else None

    for run, (train, test), fit in zip(runs, splits, fits, strict=True):
        with failing([run]):
            cell, data, predictor = run.cell, run.data, fit.finish()
            test_scores = predictor.scores(data.rows(test), data.labels[test])
            metrics = {"n_train": len(train), "n_test": len(test), "seconds": fit.seconds}
            for side, rows, scores in (
                ("train", train, predictor.training_scores),
                ("test", test, test_scores),
            ):
                scores = scores | measured(cell.metrics, predictor, data, rows)
                metrics |= {f"{side}_{name}": value for name, value in scores.items()}

            metrics |= predictor.diagnostics | predictor.certificate
            metrics["rows_independent"] = data.independent_rows
            metrics["bound_holdout"] = bounds.holdout_bound(
                test_scores["loss"], rows=len(test), delta=cell.learner.delta
            )
            details: dict[str, Any] = predictor.details | {
                "not_strict_because": metrics.pop("not_strict_because", ""),
                "metrics": [metric.name for metric in cell.metrics],
                "sources": cell.sources(),
            }
            origin = engine_name(choice), numerics_digest()
            keep(run, Record(run.run_id, *origin, metrics, details, provenance(gpu)), predictor)


def training_data(run: Run, rows: np.ndarray) -> TrainingData:
    data = run.data
    return TrainingData(
        data.rows(rows),
        data.labels[rows],
        data.preprocessor(),
        data.source_rows[rows],
        data.doubts,
        run.cell.dataset.repeats,
    )


def measured(
    metrics: Sequence[Metric], predictor: Predictor, data: Dataset, rows: np.ndarray
) -> dict[str, float]:
    if not metrics:
        return {}
    from moebench.estimator import classifier_of  # loads scikit-learn

    estimator = predictor.as_estimator(classifier_of)
    # Each gets rows of its own, in case it changes them.
    return {
        metric.name: metric.measure(estimator, data.rows(rows), (data.labels[rows] > 0).astype(int))
        for metric in metrics
    }


def engine_name(choice: Choice | None) -> str:
    return choice[0].name if choice else "scikit-learn"
