"""The fit of one or several mixtures, from the split of their rows to their certificate."""

import copy
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.core.errors import UserError
from moebench.core.streams import Stream
from moebench.core.strictness import caveats_about_classes, strictness
from moebench.data.dataset import take_rows
from moebench.data.splits import random_parts
from moebench.engines.base import Job
from moebench.evaluation.certificates import certify
from moebench.evaluation.curves import LearningCurve, curve_epochs, sample
from moebench.evaluation.losses import input_of, summarise
from moebench.learners.base import Fit, TrainingData
from moebench.learners.ensemble import Ensemble
from moebench.learners.pilot import Pilots
from moebench.model.contracts import check_mixture
from moebench.settings.train import TrainSettings

if TYPE_CHECKING:
    from moebench.learners.mixture import MixtureLearner

DIVERGED = "The loss turned NaN in training. Try a smaller train.lr."


class MixtureFit(Fit):
    likely_seconds = 0.0  # of training, where a curve is wanted

    def __init__(self, learner: "MixtureLearner", data: TrainingData, seed: int) -> None:
        self.learner, self.data = learner, data
        count = len(data.labels)
        parts = learner.parts(count)
        self.is_split = parts.fitting < count
        # Users' rows are often sorted by class, and the parts must be drawn at random.
        drawn = random_parts(count, parts[:2], Stream.PARTS.generator(seed), data.groups)
        if any(size and not len(some) for size, some in zip(parts, drawn, strict=True)):
            raise UserError(
                "The training rows have too few groups, of dataset.group or of equal rows, to be "
                "divided."
            )
        fitting, self.bounded, self.weighing = drawn
        self.groups = (
            data.groups[fitting] if data.groups is not None and self.is_split else data.groups
        )

        seen = take_rows(data.raw, fitting) if self.is_split else data.raw
        self.ensemble = Ensemble(learner, seed, data.preprocessor.fit(seen), data.repeats)
        self.rows = self.ensemble.features(data.raw)
        part = self.part(fitting) if self.is_split else (self.rows, data.labels)
        self.jobs = [Job(member.adapt_to(part[0]), *part, seed) for member in self.ensemble.members]
        self._check_users_modules()

    def part(self, indices: np.ndarray) -> tuple[csr_array, np.ndarray]:
        return self.rows[indices], self.data.labels[indices]

    def track_curve(self, raw: Any, labels: np.ndarray, seconds: float) -> None:
        if self.is_split:  # the engine's model is not yet the one that answers
            return
        (mixture,), tested = self.ensemble.members, sample(len(labels))
        self.likely_seconds = seconds
        test = self.ensemble.features(take_rows(raw, tested)), labels[tested]
        train = self.part(sample(len(self.data.labels)))
        self.curve = LearningCurve(mixture, {"train": train, "test": test})

    def at_checkpoint(self, epoch: int) -> None:
        self.curve.at_checkpoint(epoch)
        if self.curve.points["epoch"]:
            self.ensemble.details["curve"] = self.curve.points

    def pilots(self) -> Pilots:
        return Pilots(self.learner.training, self.jobs[0], self.groups)

    def use_recipe(self, recipe: TrainSettings) -> None:
        for key in ("dropout", "epochs"):
            if getattr(self.learner.train, key) == "auto":
                self.ensemble.diagnostics[f"{key}_chosen"] = getattr(recipe, key)
        if network := self.jobs[0].model.tabular:
            self.ensemble.diagnostics["ramps_placed"] = int(network.ramps.slopes.count_nonzero())
        model = self.learner.architecture
        units = model.hidden + model.weight_vectors
        self.checkpoints = curve_epochs(recipe.epochs, self.rows, units, self.likely_seconds)

    def finish(self) -> Ensemble:
        for member in self.ensemble.members:
            if not all(parameter.isfinite().all() for parameter in member.parameters()):
                raise UserError(DIVERGED)
        self._check_users_modules()
        started = time.perf_counter()
        self.learner.complete(self)
        self.seconds += time.perf_counter() - started
        self.learner.assess(self)
        if not np.isfinite(self.ensemble.training_scores["loss"]):
            raise UserError(DIVERGED)
        return self.ensemble

    def certify(self, caveats: Sequence[str], rows: np.ndarray | None = None) -> None:
        """Assesses a lone member. Its bounds are computed on `rows` if those were held out."""
        ensemble, labels, delta = self.ensemble, self.data.labels, self.learner.delta
        (mixture,) = ensemble.members
        if rows is None:
            certified = certify(mixture, self.rows, labels, delta)
            summary = certified.summary
        else:
            certified = certify(mixture, *self.part(rows), delta, held_out=True)
            summary = summarise(mixture, self.rows, labels)
            ensemble.bound_rows = self.data.positions[rows]
        caveats = [*caveats, *caveats_about_classes(self.jobs[0].labels, mixture.classes)]
        ensemble.certificate = certified.bounds | strictness([*self.data.caveats, *caveats])
        ensemble.kls, ensemble.expert_losses = certified.kls, certified.summary.expert_losses
        ensemble.training_scores = asdict(summary.score)
        if "epsilon" in self.learner.settings():
            ensemble.diagnostics["epsilon_observed"] = summary.epsilon_observed
            ensemble.diagnostics["effective_experts"] = summary.effective_experts
            shares = sorted(summary.mean_gate, reverse=True)
            ensemble.details["expert_weights"] = [float(f"{share:.4g}") for share in shares]

    def _check_users_modules(self) -> None:
        """On a copy and on the engine's rows, since a module may learn from its first batch."""
        for job in self.jobs:
            if not job.model.is_built_in:
                x = input_of(job.model, job.rows[:7], torch.float32)
                check_mixture(copy.deepcopy(job.model), x)
