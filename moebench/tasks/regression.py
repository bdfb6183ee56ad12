"""Regression. Labels are numbers in the target's units, which a mixture sees standardised.

`answers` has four moments, [rows, 4]: the mean and the mean square of the standardised answer, and
those of its place: the answer clipped to the range, in widths of that range.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from moebench.core.errors import UserError, counted
from moebench.tasks.base import Scores, Task

# In the target's spread. A floor near 1 would be wider than the target itself, as of rare claims.
_LEAST_SIGMA, _HIGHEST_FLOOR = 1e-3, 2 / 3


@dataclass(frozen=True)
class Regression(Task):
    classes: int = 0
    given_range: tuple[float, float] | None = None
    # Learned by `fitted_to`:
    centre: float = 0.0
    spread: float = 1.0
    low: float = -1.0
    high: float = 1.0
    least_sigma: float = _LEAST_SIGMA  # of an expert, standardised

    def __str__(self) -> str:
        return "regression"

    @property
    def width(self) -> int:
        return 4

    @property
    def bounds(self) -> frozenset[str]:
        """Its experts have no posterior."""
        return frozenset()

    def fitted_to(self, labels: np.ndarray) -> Self:
        """No σ is under half of the target's usual step, or an expert would settle on one value."""
        values = np.unique(labels)
        if len(values) < 2:
            raise UserError(
                f"A regression needs different targets, but is fitted on "
                f"{counted(len(labels), 'sample')} with the one value {values[0]:g}."
            )
        size = float(np.abs(values).max())  # so that no square overflows
        centre, spread = (size * float(moment(labels / size)) for moment in (np.mean, np.std))
        low, high = self.given_range or values[[0, -1]].tolist()
        if not ((low <= values) & (values <= high)).any():
            raise UserError(
                f"The range [{low:g},{high:g}] holds none of the fitted targets, which run from "
                f"{values[0]:g} to {values[-1]:g}. Give it in their units."
            )
        # Rounded, so that other units give the same number.
        step = float(np.float32(np.median(np.diff(values)) / spread))
        least = min(max(_LEAST_SIGMA, step / 2), _HIGHEST_FLOOR)
        return replace(self, centre=centre, spread=spread, low=low, high=high, least_sigma=least)

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        return (labels - self.centre) / self.spread

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return self.standardise(labels).astype(np.float32)

    def decode(self, standardised: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * standardised

    def in_units(self, mean_loss: Any) -> Any:
        """The RMSE."""
        return self.spread * np.sqrt(np.maximum(mean_loss, 0))

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """The quarters of these targets, from the lowest."""
        return np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)

    def certain(self, standardised: np.ndarray) -> np.ndarray:
        """The `answers` of a model that gives these numbers: [...] to [..., 4]."""
        place = self._place(self.decode(standardised))
        return np.stack([standardised, standardised**2, place, place**2], -1)

    def clipped(self, answers: np.ndarray) -> np.ndarray:
        """Those of a model that clips to the range whatever it draws."""
        place, square = answers[:, 2:].T
        scale = (self.high - self.low) / self.spread
        mean = self.standardise(np.array(self._origin)) + scale * place
        return np.stack([mean, mean**2 + scale**2 * (square - place**2), place, square], -1)

    def losses(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The squared error in widths of the range, with both numbers clipped to it."""
        return _squared_errors(answers[:, 2:], self._place(labels)).clip(0, 1)

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        """Each is an RMSE: of the answer, of its mean, and of the answer within the range."""
        y, width = self.standardise(labels), self.high - self.low
        return {
            "loss": float(self.in_units(_squared_errors(answers[:, :2], y).mean())),
            "error": float(self.in_units(np.square(answers[:, 0] - y).mean())),
            "clipped_loss": width * math.sqrt(self.losses(answers, labels).mean()),
        }

    def predict(self, answers: np.ndarray) -> np.ndarray:
        return self.decode(answers[..., 0])

    def decide(self, answers: np.ndarray) -> np.ndarray:
        return self.certain(answers[:, 0])

    def draw(self, answers: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """An expert's answer is certain."""
        return self.predict(answers)

    def as_regression(self, answers: np.ndarray, labels: np.ndarray) -> tuple[Any, Any]:
        """The means of the `clipped` answers, and the clipped targets."""
        return answers[:, 2], self._place(labels)

    def baseline_error(self, fitted: np.ndarray, tested: np.ndarray) -> float:
        mean = self.standardise(fitted).mean()
        return float(self.in_units(np.square(self.standardise(tested) - mean).mean()))

    @property
    def _origin(self) -> float:
        """Of places. It is near the targets, so that a wide range costs the moments no digits."""
        return min(max(self.centre, self.low), self.high)

    def _place(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers.clip(self.low, self.high) - self._origin) / (self.high - self.low)


def _squared_errors(moments: np.ndarray, y: np.ndarray) -> np.ndarray:
    mean, square = moments.T
    return np.square(mean - y) + np.maximum(square - mean**2, 0)
