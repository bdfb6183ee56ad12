"""A learning curve, on samples of the rows and at few epochs, so that it costs little."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from moebench.evaluation.answers import mixed
from moebench.evaluation.blocks import block_rows, input_of, slices
from moebench.model.mixture import Mixture

_ROWS = 256  # of each side
_POINTS = 20


class LearningCurve:
    def __init__(self, mixture: Mixture, sides: dict[str, tuple[csr_array, np.ndarray]]) -> None:
        """`sides` has the rows and labels of the `sample` of "train" and of "test"."""
        self.mixture = mixture
        self.labels = {side: labels for side, (_, labels) in sides.items()}
        # Both sides in one pass where they fit, since a pass costs more than its rows do.
        rows = vstack([rows for rows, _ in sides.values()], format="csr")
        y = torch.from_numpy(mixture.task.encode(np.concatenate([*self.labels.values()])))
        self.blocks = [
            (input_of(mixture, rows[some], torch.float32), y[some])
            for some in slices(len(y), block_rows(mixture, mixture.gate.experts))
        ]
        self.points: dict[str, list[float]] = {"epoch": []} | {f"{s}_loss": [] for s in sides}

    @torch.no_grad()
    def at_checkpoint(self, epoch: int) -> None:
        by_row = np.concatenate([self._by_row(*block) for block in self.blocks])
        parts = np.split(by_row, np.cumsum([len(labels) for labels in self.labels.values()]))
        losses = dict(zip(self.labels, map(self._loss, parts, self.labels.values()), strict=True))
        if all(map(math.isfinite, losses.values())):  # a diverged run fails when it is evaluated
            self.points["epoch"].append(epoch)
            for side, loss in losses.items():
                self.points[f"{side}_loss"].append(float(f"{loss:.7g}"))

    def _by_row(self, x: Tensor, y: Tensor) -> np.ndarray:
        """The loss or, of a mixture that averages, the answers."""
        mixture = self.mixture
        if not mixture.averages:
            return mixture(x, y).numpy()
        answers = mixed(mixture, mixture.gate.log_probabilities(x), mixture.pool.answers(x))
        return mixture.answers(answers)

    def _loss(self, by_row: np.ndarray, labels: np.ndarray) -> float:
        task = self.mixture.task
        if self.mixture.averages:
            return task.scores(by_row, labels)["loss"]
        return float(task.in_units(by_row.mean(dtype=np.float64)))


def sample(count: int) -> np.ndarray:
    """The positions of the rows, out of so many, that a curve is drawn on."""
    return np.arange(0, count, max(1, math.ceil(count / _ROWS)))


def curve_epochs(last: int) -> list[int]:
    """Every epoch at first, and then ever fewer, up to the last."""
    return [max(k, round(e)) for k, e in enumerate(np.geomspace(1, last, min(_POINTS, last)), 1)]
