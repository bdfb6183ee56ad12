"""A learning curve, on samples of the rows and at so few epochs that it costs next to nothing."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.evaluation.answers import mixed
from moebench.evaluation.blocks import input_of
from moebench.model.mixture import Mixture

_ROWS = 256  # of each side
_MOST_POINTS = 12
_SHARE_OF_TRAINING = 0.03  # by an estimate of a point's cost that errs on the high side


class LearningCurve:
    def __init__(self, mixture: Mixture, sides: dict[str, tuple[csr_array, np.ndarray]]) -> None:
        """`sides` has the rows and labels of the `sample` of "train" and of "test"."""
        self.mixture = mixture
        self.sides = {
            side: (input_of(mixture, rows, torch.float32), labels)
            for side, (rows, labels) in sides.items()
        }
        self.points: dict[str, list[float]] = {"epoch": [], "train_loss": [], "test_loss": []}

    @torch.no_grad()
    def at_checkpoint(self, epoch: int) -> None:
        losses = {side: self._loss(*sample) for side, sample in self.sides.items()}
        if all(map(math.isfinite, losses.values())):  # a diverged run fails when it is evaluated
            self.points["epoch"].append(epoch)
            for side, loss in losses.items():
                self.points[f"{side}_loss"].append(loss)

    def _loss(self, x: Tensor, labels: np.ndarray) -> float:
        mixture, task = self.mixture, self.mixture.task
        if not mixture.averages:
            return float(
                task.in_units(mixture(x, torch.from_numpy(task.encode(labels))).mean().item())
            )
        answers = mixed(mixture, mixture.gate.log_probabilities(x), mixture.pool.answers(x))
        return task.scores(mixture.answers(answers), labels)["loss"]


def sample(count: int) -> np.ndarray:
    """The positions of the rows, out of so many, that a curve is drawn on."""
    return np.arange(0, count, math.ceil(count / _ROWS))


def curve_epochs(last: int, rows: csr_array, units: int, training_seconds: float) -> set[int]:
    """Where to look, for a model with so many hidden units and experts."""
    width = min(rows.shape[1], 20 * rows.nnz / rows.shape[0]) + 200
    affordable = _SHARE_OF_TRAINING * training_seconds / (1e-3 + 2e-8 * width * units)
    if min(affordable, last) < 2:
        return set()
    return {round(e) for e in np.geomspace(1, last, min(_MOST_POINTS, int(affordable)))}
