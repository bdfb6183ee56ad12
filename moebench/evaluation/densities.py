"""A regression's density Σ_i g_i N(μ_i, σ_i²): its height at a target, its tails, its quantiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.evaluation.blocks import blocks
from moebench.evaluation.probabilities import for_labels
from moebench.model.gaussian import LOG_PEAK, log_density
from moebench.model.mixture import Mixture
from moebench.tasks.base import Scores
from moebench.tasks.regression import Regression

USUAL_LEVEL = 0.9
_NEWTON_STEPS, _HALVINGS = 10, 40
_CLOSE = 1e-6  # in σ; a Newton step of this size leaves an error of about its square
_TAIL_WIDTH = 3


class Normals(NamedTuple):
    """A mixture of normal laws for each row, of the standardised target. All are [rows, parts]."""

    log_weights: Tensor
    means: Tensor
    sigmas: Tensor

    @classmethod
    def of(cls, mixture: Mixture, x: Tensor) -> "Normals":
        """With the standard normal law, where a Switch gate leaves weight to that guess."""
        assert mixture.gaussian
        logs, means = mixture.gate.log_probabilities(x), mixture.gaussian.means(x)
        parts = cls(logs, means, mixture.gaussian.sigmas().expand_as(means))
        if mixture.gate.networked[0].guesses:
            left = (1 - logs.exp().sum(-1, keepdim=True)).clamp_min(0)
            parts = cls.joined([parts, cls(left.log(), 0 * left, 0 * left + 1)])
        assert mixture.calibration is not None
        return parts.calibrated(mixture.calibration)

    @classmethod
    def joined(cls, parts: Sequence["Normals"]) -> "Normals":
        return cls(*(torch.cat(each, -1) for each in zip(*parts, strict=True)))

    def mean(self) -> Tensor:
        return (self.log_weights.exp() * self.means).sum(-1)

    def variance(self) -> Tensor:
        squares = (self.means - self.mean()[..., None]) ** 2 + self.sigmas**2
        return (self.log_weights.exp() * squares).sum(-1)

    def calibrated(self, calibration: Tensor) -> "Normals":
        """A law with the same mean.

        Each part's distance from the mean is multiplied by `spacing`, and its σ by `width`. Noise
        of the size `blur` is added. The weight `tail` goes to a normal law three times as wide.
        """
        spacing, width, blur, tail = calibration
        mean, sigmas = self.mean()[..., None], (width * self.sigmas).hypot(blur)
        body = Normals(self.log_weights, mean + spacing * (self.means - mean), sigmas)
        if not tail:
            return body
        spread = _TAIL_WIDTH * body.variance().sqrt()[..., None]
        wide = Normals(tail.log().expand_as(mean), mean, spread)
        return Normals.joined(
            [body._replace(log_weights=self.log_weights + (1 - tail).log()), wide]
        )

    def log_density(self, y: Tensor) -> Tensor:
        return (self.log_weights + log_density(self.means, self.sigmas, y)).logsumexp(-1)

    def share_below(self, y: Tensor) -> Tensor:
        below = torch.special.ndtr((y[..., None] - self.means) / self.sigmas)
        return (self.log_weights.exp() * below).sum(-1)

    def quantile(self, share: float) -> Tensor:
        """By Newton's method, kept between the parts' own quantiles; failing that, by bisection."""
        z = torch.special.ndtri(self.means.new_tensor(share))
        low, high = (self.means + self.sigmas * z).aminmax(dim=-1)
        found = (self.mean() + z * self.variance().sqrt()).clamp(low, high)
        rows, weights = torch.arange(len(found)), self.log_weights.exp()
        means, sigmas, close = self.means, self.sigmas, _CLOSE * self.sigmas.amin(-1)
        for step in range(_NEWTON_STEPS + _HALVINGS):
            y = found[rows]
            scaled = (y[:, None] - means) / sigmas
            excess = (weights * torch.special.ndtr(scaled)).sum(-1) - share
            slope = (weights * (LOG_PEAK - scaled.square() / 2).exp() / sigmas).sum(-1)
            low, high = y.where(excess < 0, low), high.where(excess < 0, y)
            new = y - excess / slope
            is_open = ~((new - y).abs() <= close)
            is_halved = is_open & ~((low < new) & (new < high) & (step < _NEWTON_STEPS))
            found[rows] = ((low + high) / 2).where(is_halved, new)
            if not is_open.all():
                each = rows, weights, means, sigmas, close, low, high
                rows, weights, means, sigmas, close, low, high = (one[is_open] for one in each)
            if not len(rows):
                break
        return found


@dataclass(frozen=True)
class Density:
    """Of a model that draws one of the `members` by `weights`, on `rows`, in the target's units."""

    task: Regression
    members: Sequence[Mixture]
    weights: np.ndarray
    rows: csr_array

    def at(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, ln of the density at its target, and the probability of a lower one."""
        y = torch.from_numpy(self.task.standardise(labels))
        found = [
            (each.log_density(y[some]), each.share_below(y[some])) for some, each in self._blocks()
        ]
        logs, shares = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
        return logs - math.log(self.task.spread), shares

    def scores(self, labels: np.ndarray) -> Scores:
        logs, shares = self.at(labels)
        return {"nll": float(-logs.mean()), "coverage": coverage(shares, USUAL_LEVEL)}

    def intervals(self, level: float = USUAL_LEVEL) -> np.ndarray:
        """[rows, 2]. Each leaves equal tails."""
        tails = (1 - level) / 2, (1 + level) / 2
        found = [torch.stack([each.quantile(t) for t in tails], -1) for _, each in self._blocks()]
        return self.task.decode(torch.cat(found).numpy())

    def _blocks(self) -> Iterator[tuple[slice, Normals]]:
        used = np.flatnonzero(self.weights).tolist()
        walks = [blocks(for_labels(self.members[each], 1), self.rows) for each in used]
        for together in zip(*walks, strict=True):
            parts = [Normals.of(precise, x) for _, precise, x in together]
            shares = zip(parts, np.log(self.weights[used]).tolist(), strict=True)
            weighed = [each._replace(log_weights=each.log_weights + log) for each, log in shares]
            yield together[0][0], Normals.joined(weighed)


def coverage(shares_below: np.ndarray, level: float) -> float:
    """The share of the targets that lie in their intervals of this level."""
    return float((np.abs(shares_below - 0.5) <= level / 2).mean())
