"""The fit of a mixture, from the split of its rows to its certificate."""

import copy
import math
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.core.components import is_ours
from moebench.core.errors import UserError
from moebench.core.strictness import SAW_THE_ROWS, strictness
from moebench.engines.base import Job
from moebench.evaluation.blocks import input_of
from moebench.evaluation.certificates import certify
from moebench.evaluation.curves import LearningCurve, curve_epochs, sample
from moebench.evaluation.summary import Summary, summarise
from moebench.learners.density_calibration import calibrate_density, left_out
from moebench.learners.fit import Fit, TrainingData
from moebench.learners.mixture_predictor import MixturePredictor
from moebench.learners.shares import divided
from moebench.model.building import seeded
from moebench.model.contracts import check_mixture, check_reads_scores
from moebench.model.mixture import Mixture
from moebench.model.objectives import objective_of
from moebench.model.stages import last_stage
from moebench.settings.learner import LearnerSettings
from moebench.settings.train import TrainSettings

_TRIED_ROWS = 7


class MixtureFit(Fit):
    curve: LearningCurve | None = None

    def __init__(self, learner: LearnerSettings, data: TrainingData, seed: int) -> None:
        super().__init__(learner, data, seed)
        fitting, self.bounded, self.weighing = divided(learner, len(data.labels), data.groups, seed)
        self.is_split = len(fitting) < len(data.labels)
        self.groups = (
            data.groups[fitting] if data.groups is not None and self.is_split else data.groups
        )

        task = learner.task.fitted_to(data.labels[fitting] if self.is_split else data.labels)
        self.learner = learner = replace(learner.for_rows(len(fitting)), task=task)
        is_robust = learner.model.robust_features
        preprocessor = data.preprocessor.fit(
            data.rows(fitting) if self.is_split else data.raw, is_robust
        )
        self.predictor = MixturePredictor(learner, seed, preprocessor, data.repeats)
        self.rows = self.predictor.features(data.raw)
        rows, labels = self.part(fitting) if self.is_split else (self.rows, data.labels)
        labels = task.encode(labels)
        self.jobs = [Job(each, rows, labels, seed) for each in self.predictor.members]
        self.left_out = left_out(learner.model, len(labels), seed, self.groups)
        for job in () if learner.is_composite else self.jobs:  # whose stages adapt as they begin
            job.model.adapt_to(rows, labels)
        self._try_users_modules()
        self._try_users_gate()
        self._try_users_functions()

    def part(self, indices: np.ndarray) -> tuple[csr_array, np.ndarray]:
        return self.rows[indices], self.data.labels[indices]

    def for_network(self, job: Job, number: int) -> Job:
        """Without the rows that this network leaves out."""
        if not self.left_out:
            return job
        kept = np.delete(np.arange(len(job.labels)), self.left_out[number % len(self.left_out)])
        return replace(job, rows=job.rows[kept], labels=job.labels[kept])

    def track_curve(self, raw: Any, labels: np.ndarray) -> None:
        if self.is_split:  # the engine's model is not yet the one that answers
            return
        (mixture,) = self.predictor.members
        sides = {"train": self.part(sample(len(self.data.labels)))}
        if len(labels):
            sides["test"] = self.predictor.features(raw), labels
        self.curve = LearningCurve(mixture, sides)

    def note_choice(self, recipe: TrainSettings) -> None:
        """What the pilot runs chose."""
        diagnostics = self.predictor.diagnostics
        for key in ("dropout", "epochs", "gate_scale"):
            if getattr(self.learner.train, key) == "auto":
                diagnostics[f"{key}_chosen"] = getattr(recipe, key)

    def follow(self, mixture: Mixture, epochs: int) -> Collection[int]:
        """Draws the curve of this mixture. Returns the epochs at which it wants to look."""
        if not self.curve:
            return ()
        self.curve.mixture = mixture
        return curve_epochs(epochs)

    def at_checkpoint(self, epoch: int) -> None:
        """Called when the jobs' models are up to date."""
        assert self.curve
        self.curve.mixture.show_experts_to_gate()
        self.curve.at_checkpoint(epoch)
        if self.curve.points["epoch"]:
            self.predictor.details["curve"] = self.curve.points

    def finish(self) -> MixturePredictor:
        for member in self.predictor.members:
            if not all(parameter.isfinite().all() for parameter in member.parameters()):
                raise self._diverged()
        self._try_users_modules()
        started = time.perf_counter()
        self._train_further()
        self.seconds += time.perf_counter() - started
        if network := self.jobs[0].model.tabular:
            self.predictor.diagnostics["ramps_placed"] = int(network.ramps.slopes.count_nonzero())
        self._assess()
        if not np.isfinite(self.predictor.training_scores["loss"]):
            raise self._diverged()
        return self.predictor

    def _train_further(self) -> None:
        """For the split bound, linear experts become their own priors and move on. Others stay."""
        for job in self.jobs if self.left_out else ():
            calibrate_density(job, self.left_out)
        for member in self.predictor.members:
            if self.learner.is_certified and member.linear:
                from moebench.learners.posterior import minimise_split_bound  # loads an optimiser

                member.linear.prior = member.linear.weight.detach().clone()
                minimise_split_bound(member, *self.part(self.bounded), self.learner.delta)

    def _assess(self) -> None:
        """Gives the predictor its certificate, its scores and its diagnostics."""
        learner, predictor, labels = self.learner, self.predictor, self.data.labels
        (mixture,), caveats = predictor.members, list(self.data.caveats)
        if learner.is_certified:
            certificate = certify(mixture, *self.part(self.bounded), learner.delta, held_out=True)
            summary = summarise(mixture, self.rows, labels)
            predictor.bound_rows = self.data.positions[self.bounded]
        else:
            certificate = certify(mixture, self.rows, labels, learner.delta)
            summary = certificate.summary
            if predictor.preprocessor.looks_at_rows and learner.task.bounds:
                caveats.append(SAW_THE_ROWS)
        caveats += learner.task.caveats(self.jobs[0].labels)
        predictor.certificate = certificate.bounds | strictness(caveats)
        predictor.kls, predictor.expert_losses = certificate.kls, certificate.summary.expert_losses
        predictor.training_scores = summary.scores
        if learner.has_one_gate:
            self._describe_gate(summary)

    def _describe_gate(self, summary: Summary) -> None:
        learner, diagnostics = self.learner, self.predictor.diagnostics
        # Without LDP, a ranked gate gives an expert no weight at all on some rows.
        if learner.epsilon is not None and math.isfinite(summary.epsilon_observed):
            diagnostics["epsilon_observed"] = summary.epsilon_observed
        diagnostics["effective_experts"] = summary.effective_experts
        diagnostics["experts_per_row"] = summary.experts_per_row
        shares = sorted(summary.mean_gate, reverse=True)
        is_softmax = learner.epsilon == math.inf and not learner.is_ranked
        self.predictor.details |= {
            "gate": "softmax" if is_softmax else learner.model.gate.name,
            "expert_weights": [float(f"{share:.4g}") for share in shares],
        }

    def _try_users_modules(self) -> None:
        """On a copy and on the engine's rows, since a module may learn from its first batch."""
        for job in self.jobs:
            if not job.model.is_built_in:
                x = input_of(job.model, job.rows[:_TRIED_ROWS], torch.float32)
                check_mixture(copy.deepcopy(job.model), x)

    def _try_users_gate(self) -> None:
        job, recipe = self.jobs[-1], self.learner.train
        asked = {
            "train.z_loss": recipe.z_loss,
            "train.gate_scale": recipe.gate_scale not in (1, "auto"),
        }
        gate = job.model.gate.networked[0]
        for key in () if is_ours(gate) else filter(asked.get, asked):
            x = input_of(job.model, job.rows[:_TRIED_ROWS], torch.float32)
            check_reads_scores(copy.deepcopy(gate), x, key)

    def _try_users_functions(self) -> None:
        recipe = self.learner.train
        if self.learner.is_ranked:
            recipe = self.learner.recipe_for_experts(self.jobs[0].rows.shape, recipe)
        objective = objective_of(recipe)
        for job in () if objective.is_built_in else self.jobs:
            x = torch.from_numpy(
                job.rows[: min(_TRIED_ROWS, self.learner.train.batch_size)].toarray()
            )
            trained = last_stage(job.model)
            with seeded(self.seed):
                objective.check(copy.deepcopy(trained), x, torch.tensor(job.labels[: len(x)]))

    def _diverged(self) -> UserError:
        theirs = [str(part) for part in self.learner.components if not part.is_built_in]
        suspects = f", or look for the cause in {' and '.join(theirs)}" if theirs else ""
        return UserError(f"The loss turned NaN in training. Try a smaller train.lr{suspects}.")
