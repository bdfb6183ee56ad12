"""One run from its rows to its record: split, fit, evaluate."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from moebench import bounds
from moebench.core.errors import UserError
from moebench.engines.base import Job
from moebench.engines.recipe import Recipe
from moebench.evaluation.curves import LearningCurve
from moebench.evaluation.losses import score
from moebench.learners.mixture import DIVERGED, Fit
from moebench.learners.pilot import Trainer
from moebench.learners.predictor import Predictor
from moebench.results.provenance import numerics_digest, provenance
from moebench.results.record import Record
from moebench.sweep.plan import Run


class Trial:
    """The caller trains `jobs`, perhaps with other trials', and then calls `finish`."""

    def __init__(self, run: Run) -> None:
        self.run, data = run, run.data
        train, test = data.split(run.seed, run.cell.test_size)
        raw, labels = data.rows(train), data.labels[train]
        self.positions = data.source_rows[train]
        self.fit = Fit(run.cell.method, data.preprocessor(), raw, labels, run.seed)
        self.predictor.repeats = run.cell.dataset.repeats
        self.sides = {
            "train": (self.fit.rows, labels),
            "test": (self.predictor.features(data.rows(test)), data.labels[test]),
        }
        self.curve = LearningCurve(self.sides)
        self.pilot = {"seconds": 0.0}

    @property
    def jobs(self) -> list[Job]:
        return self.fit.jobs

    @property
    def predictor(self) -> Predictor:
        return self.fit.predictor

    def recipe(self, train: Trainer) -> Recipe:
        started = time.perf_counter()
        recipe = self.fit.recipe(train)
        if self.run.cell.method.train.dropout == "auto":
            self.pilot = {
                "dropout_chosen": recipe.dropout,
                "seconds": time.perf_counter() - started,
            }
        return recipe

    def checkpoints(self) -> set[int]:
        """The epochs of the learning curve, which only a plain mixture has."""
        method = self.run.cell.method
        if len(self.jobs) != 1 or method.learns_priors:
            return set()
        units = method.model.hidden + method.model.experts
        return self.curve.epochs(method.train.epochs, units, self.run.seconds)

    def finish(self, engine: str, gpu: str | None, seconds: float) -> Record:
        """`seconds` is this run's share of the engine's time."""
        method = self.run.cell.method
        predict: Callable[[Any], np.ndarray] = self.predictor.chances
        metrics: dict[str, Any] = dict(self.pilot)
        details: dict[str, Any] = {}
        if not method.trains_mixtures:
            from moebench.learners.rival import fit_baseline  # loads scikit-learn
        started = time.perf_counter()
        if method.trains_mixtures:
            self.fit.complete()
        else:
            predict = fit_baseline(method.model.kind, *self.sides["train"], self.run.seed)
        metrics["seconds"] += seconds + time.perf_counter() - started

        summary = self.fit.certify(self.run.data.doubts, self.positions)
        metrics |= self.predictor.certificate
        details["not_strict_because"] = metrics.pop("not_strict_because", "")
        metrics["rows_independent"] = self.run.data.independent_rows
        for side, (rows, labels) in self.sides.items():
            found = summary.score if summary and side == "train" else score(predict(rows), labels)
            metrics |= {f"n_{side}": len(labels)}
            metrics |= {f"{side}_loss": found.loss, f"{side}_error": found.error}
            if method.trains_mixtures:
                metrics[f"{side}_squared_loss"] = found.squared_loss
        if not np.isfinite(list(metrics.values())).all():
            raise UserError(DIVERGED)
        metrics["bound_holdout"] = bounds.holdout_bound(
            metrics["test_loss"], rows=metrics["n_test"], delta=method.delta
        )

        if summary and method.applies("epsilon"):
            metrics["epsilon_observed"] = summary.epsilon_observed
            metrics["effective_experts"] = summary.effective_experts
            shares = sorted(summary.mean_gate, reverse=True)
            details["expert_weights"] = [float(f"{share:.4g}") for share in shares]
        if method.model.kind == "aggregate":
            names = (f"{epsilon:g}" for epsilon in method.epsilons)
            details["member_weights"] = dict(
                zip(names, self.predictor.weights.tolist(), strict=True)
            )
        if self.curve.points["epoch"]:
            details["curve"] = self.curve.points
        return Record(self.run.run_id, engine, numerics_digest(), metrics, details, provenance(gpu))
