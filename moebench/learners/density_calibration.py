"""Calibrates a regression's density on rows that its networks left out.

A gate that blends distant experts into a precise mean has a density that is far too wide, and one
that has learned its rows by heart has one that is too narrow. Each half of the networks leaves out
rows of its own, so the whole has seen them all.
"""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from moebench.core.streams import Stream
from moebench.data.splits import random_parts
from moebench.engines.base import Job
from moebench.evaluation.blocks import blocks
from moebench.evaluation.densities import Normals
from moebench.evaluation.probabilities import for_labels
from moebench.model.stages import network_stage
from moebench.settings.model import ModelSettings

_LEAST_ROWS, _MOST_ROWS = 5, 1000  # that a half leaves out
_LEAST_FACTOR, _MOST_FACTOR, _TAILS = 1e-4, 100, (0.01, 0.3)


def left_out(
    model: ModelSettings, rows: int, seed: int, groups: np.ndarray | None
) -> list[np.ndarray]:
    """The positions for each half; network i belongs to half i mod 2. Few rows give none."""
    size = min(int(model.calibration_share * rows), _MOST_ROWS)
    if size < _LEAST_ROWS:
        return []
    sizes = [size] * min(2, model.networks)
    *parts, rest = random_parts(rows, sizes, Stream.CALIBRATION.generator(seed), groups)
    if groups is not None and len(rest) and not len(parts[-1]):  # one group outweighs both parts
        parts[-1] = rest[groups[rest] == groups[rest[0]]]
    return parts if len(rest) else []


def calibrate_density(job: Job, parts: list[np.ndarray]) -> None:
    """By the likelihood of those rows, under the half that did not see them."""
    mixture, networks = job.model, len(job.model.gate.networked)
    assert mixture.gaussian and mixture.calibration is not None
    halves, error, surplus = [], 0.0, 0.0
    for half, some in enumerate(parts):
        each = [_law(job, number, some) for number in range(half, networks, len(parts))]
        law, y = Normals.joined(each), torch.from_numpy(job.labels[some]).double()
        law = law._replace(log_weights=law.log_weights - math.log(len(each)))
        halves.append((law, y))
        error += float((law.mean() - y).square().sum())
        if len(each) > 1:  # by which the mean of all the networks will be more precise
            variance = torch.stack([one.mean() for one in each]).var(0).sum()
            surplus += float(variance) * (1 / len(each) - 1 / networks)
    found = _most_likely(halves, mixture.gaussian.task.least_sigma, error)
    found[:3] *= math.sqrt(max(0.5, 1 - surplus / error)) if surplus else 1
    mixture.calibration.copy_(found)


@torch.enable_grad()
def _most_likely(halves: list[tuple[Normals, Tensor]], least: float, error: float) -> Tensor:
    rows = sum(len(y) for _, y in halves)

    def nll(at: np.ndarray) -> tuple[float, np.ndarray]:
        logs = torch.tensor(at, requires_grad=True)
        each = [law.calibrated(logs.exp()).log_density(y) for law, y in halves]
        (loss := -torch.cat(each).mean()).backward()
        assert logs.grad is not None
        return loss.item(), logs.grad.numpy()

    # The start gives half of the squared error to the experts, and half to the blur.
    factor = math.sqrt(error / 2 / sum(float(law.variance().sum()) for law, _ in halves))
    # The blur keeps the floor under σ, which the width would lower.
    factors = _LEAST_FACTOR, _MOST_FACTOR
    limits = np.array([factors, factors, (least, math.inf), _TAILS])
    first = np.clip([factor, factor, math.sqrt(error / 2 / rows), 0.05], *limits.T)
    best = minimize(nll, np.log(first), jac=True, bounds=np.log(limits), tol=1e-5)
    return torch.from_numpy(np.exp(best.x))


def _law(job: Job, network: int, some: np.ndarray) -> Normals:
    stage = for_labels(network_stage(job.model, network), 1)
    found = [Normals.of(precise, x) for _, precise, x in blocks(stage, job.rows[some])]
    return Normals(*map(torch.cat, zip(*found, strict=True)))
