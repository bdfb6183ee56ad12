"""`train.dropout=auto` and `train.epochs=auto`: pilot runs on the training rows settle them.

Dropout helps where features are redundant, as pixels are, and does harm where each one counts, as
the squares of a board game do. Few rows with noisy labels also call for a short run.
"""

import math
from dataclasses import replace

import numpy as np

from moebench.core.streams import Stream
from moebench.data.splits import random_parts
from moebench.engines.base import Job, Training
from moebench.settings.train import AUTOMATIC_DROPOUT, TrainSettings

_LEAST_CHECKED_ROWS = 10
_LEAST_CHANCE = 1e-4  # so that no one row decides
_SHORTER = 8  # times
_STANDARD_ERRORS = 1.5  # by which a later candidate must have the lower probit loss


class Pilots:
    """A run for each candidate recipe. They have no LDP, so every ε gets the same choice."""

    def __init__(self, training: Training, job: Job, groups: np.ndarray | None) -> None:
        self.recipes = candidates(training.recipe, len(job.labels))
        self.jobs: dict[TrainSettings, Job] = {}
        if len(self.recipes) == 1:
            return
        used = _used_rows(training.recipe, len(job.labels))
        sizes, random = (used // 4, used - used // 4), Stream.PILOTS.generator(job.seed)
        checked, fitted, _ = random_parts(len(job.labels), sizes, random, groups)
        if len(checked) < _LEAST_CHECKED_ROWS or not len(fitted):
            return
        self.rows, self.labels = job.rows[checked], job.labels[checked]
        self.weights = job.class_weights(training.recipe)[self.labels]
        rows, labels = job.rows[fitted], job.labels[fitted]
        for recipe in self.recipes:
            pilot = training.architecture.build(rows.shape[1], math.inf, job.seed)
            self.jobs[recipe] = Job(pilot.adapt_to(rows), rows, labels, job.seed)

    def choice(self) -> TrainSettings:
        """Once the jobs are trained. Without any, it is the first candidate."""
        best = self.recipes[0]
        losses = {recipe: self._losses(recipe) for recipe in self.jobs}
        for recipe in list(losses)[1:]:
            gain = self.weights * (losses[best] - losses[recipe])
            # The log loss is steady enough to compare as it is; the probit loss needs a margin.
            noise = 0 if recipe.is_guided else gain.std(ddof=1) / math.sqrt(len(gain))
            has_diverged = np.isnan(losses[best]).any()
            best = recipe if has_diverged or gain.mean() > _STANDARD_ERRORS * noise else best
        return best

    def _losses(self, recipe: TrainSettings) -> np.ndarray:
        from moebench.evaluation.losses import blocks, chances_of, row_losses
        from moebench.model.guided import named_classes

        pilot = self.jobs[recipe].model
        if not recipe.is_guided:
            return row_losses(chances_of(pilot, self.rows), self.labels)
        pilot.sharpen(1 / recipe.sharpen)
        named = np.concatenate([named_classes(each, x) for _, each, x in blocks(pilot, self.rows)])
        return -np.log(named[np.arange(len(self.labels)), self.labels] + _LEAST_CHANCE)


def candidates(recipe: TrainSettings, rows: int) -> list[TrainSettings]:
    """What the recipe may become on so many rows."""
    dropouts = [AUTOMATIC_DROPOUT, 0.0] if recipe.dropout == "auto" else [recipe.dropout]
    most = recipe.most_epochs(rows)
    lengths = [most, math.ceil(most / _SHORTER)] if recipe.epochs == "auto" else [most]
    return [replace(recipe, epochs=epochs, dropout=p) for epochs in lengths for p in dropouts]


def pilot_examples(recipe: TrainSettings, rows: int) -> float:
    """How many rows the pilots pass over in all, for estimates of time."""
    epochs = [each.epochs for each in candidates(recipe, rows)]
    return 0.75 * _used_rows(recipe, rows) * sum(epochs) if len(epochs) > 1 else 0.0


def _used_rows(recipe: TrainSettings, rows: int) -> int:
    """A guided gate overfits a small sample, and would ask for more dropout than all rows need."""
    return min(rows, 32_000 if recipe.is_guided else 4000)
