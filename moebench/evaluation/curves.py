"""A learning curve, on samples of the rows and at so few epochs that it costs next to nothing."""

import functools
import math

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.evaluation.losses import as_tensor
from moebench.model.mixture import Mixture

_ROWS = 256  # of each side
_MOST_POINTS = 12
_SHARE_OF_TRAINING = 0.03  # by an estimate of a point's cost that errs on the high side


class LearningCurve:
    def __init__(self, sides: dict[str, tuple[csr_array, np.ndarray]]) -> None:
        """`sides` has the rows and labels of "train" and of "test"."""
        self.sides = sides
        self.points: dict[str, list[float]] = {"epoch": [], "train_loss": [], "test_loss": []}

    def epochs(self, last: int, units: int, training_seconds: float) -> set[int]:
        """Where to look, for a model with so many hidden units and experts."""
        rows = self.sides["train"][0]
        width = min(rows.shape[1], 20 * rows.nnz / rows.shape[0]) + 200
        affordable = _SHARE_OF_TRAINING * training_seconds / (1e-3 + 2e-8 * width * units)
        if min(affordable, last) < 2:
            return set()
        return {round(e) for e in np.geomspace(1, last, min(_MOST_POINTS, int(affordable)))}

    @torch.no_grad()
    def note(self, mixture: Mixture, epoch: int) -> None:
        losses = {side: float(mixture(*sample).mean()) for side, sample in self._samples.items()}
        if all(map(math.isfinite, losses.values())):  # a diverged run fails when it is evaluated
            self.points["epoch"].append(epoch)
            for side, loss in losses.items():
                self.points[f"{side}_loss"].append(loss)

    @functools.cached_property
    def _samples(self) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        samples = {}
        for side, (rows, labels) in self.sides.items():
            chosen = slice(None, None, math.ceil(len(labels) / _ROWS))
            signs = torch.from_numpy(labels[chosen].astype(np.float32))
            samples[side] = as_tensor(rows[chosen], torch.float32), signs
        return samples
