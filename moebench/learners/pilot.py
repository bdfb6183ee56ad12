"""The `train.*` keys that are `auto`: pilot runs on the training rows settle them.

Dropout helps where features are redundant, as pixels are, and does harm where each one counts, as
the squares of a board game do. Few rows with noisy labels also call for a short run.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from moebench.core.streams import Stream
from moebench.data.splits import random_parts
from moebench.engines.base import Job
from moebench.evaluation.blocks import blocks
from moebench.evaluation.probabilities import for_labels
from moebench.model.building import build_mixture
from moebench.model.objectives import objective_of
from moebench.settings.learner import LearnerSettings
from moebench.settings.train import TrainSettings

_LEAST_CHECKED_ROWS = 10
_CONFIDENCES = (1.0, 0.75, 0.5)  # that a ranked gate's networks try; long runs end too sure
# The networks' mean is rid of much that each one overfits, so it can take a longer run than a pilot
# can. With this power of the epochs, a run four times as long may have 6% more squared error.
_FORGIVEN = 0.042


class Chosen(NamedTuple):
    recipe: TrainSettings
    confidence: float = 1.0  # the factor on the scores of a ranked gate's networks
    seconds: float = 0.0  # that the pilots took


class Pilots:
    """A run for each candidate recipe. They have no LDP, so every ε gets the same choice."""

    def __init__(self, learner: LearnerSettings, job: Job, groups: np.ndarray | None) -> None:
        self.recipes = learner.candidates(len(job.labels))
        is_regression = learner.task.is_regression
        self.confidences = _CONFIDENCES if learner.is_ranked and not is_regression else (1.0,)
        self.forgiven = _FORGIVEN if is_regression and learner.model.networks > 1 else 0.0
        learner = learner.of_network()
        self.objective = objective_of(learner.train)
        self.jobs: dict[TrainSettings, Job] = {}
        if len(self.recipes) == 1:
            return
        used = min(len(job.labels), self.objective.pilot_rows)
        sizes, random = (used // 4, used - used // 4), Stream.PILOTS.generator(job.seed)
        checked, fitted, _ = random_parts(len(job.labels), sizes, random, groups)
        if len(checked) < _LEAST_CHECKED_ROWS or not len(fitted):
            return
        self.rows, self.labels = job.rows[checked], job.labels[checked]
        self.weights = job.row_weights(learner.train)[checked]
        rows, labels = job.rows[fitted], job.labels[fitted]
        for recipe in self.recipes:
            pilot = build_mixture(learner, rows.shape[1], math.inf, job.seed)
            self.jobs[recipe] = Job(pilot.adapt_to(rows, labels), rows, labels, job.seed)

    def choice(self) -> Chosen:
        """Once the jobs are trained. Without any, it is the first candidate."""
        best = Chosen(self.recipes[0])
        losses = dict(pair for recipe in self.jobs for pair in self._losses(recipe))
        for candidate in list(losses)[1:]:
            gain = self.weights * (losses[best] - losses[candidate])
            noise = gain.std(ddof=1) / math.sqrt(len(gain))
            has_diverged = np.isnan(losses[best]).any()
            if has_diverged or gain.mean() > self.objective.pilot_margin * noise:
                best = candidate
        return best

    def _losses(self, recipe: TrainSettings) -> Iterator[tuple[Chosen, np.ndarray]]:
        pilot, y = self.jobs[recipe].model, torch.from_numpy(self.labels)
        if not self.objective.pilots_sharpened:
            pilot.sharpen(1 / recipe.sharpen)
            pilot = for_labels(pilot, 1)
        losses, applied = self.objective.pilot_losses, 1.0
        for confidence in self.confidences:
            pilot.sharpen(confidence / applied)
            found = [losses(each, x, y[some]) for some, each, x in blocks(pilot, self.rows)]
            weight = max(1, recipe.epochs) ** -self.forgiven
            yield Chosen(recipe, applied := confidence), weight * np.concatenate(found)
