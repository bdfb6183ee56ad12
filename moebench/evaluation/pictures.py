"""What a record keeps for the figures, which are drawn without the model."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from moebench.evaluation.blocks import blocks
from moebench.evaluation.densities import coverage
from moebench.model.mixture import Mixture
from moebench.model.stages import network_stage
from moebench.tasks.regression import Regression

GRID = 80  # points along a lone feature
PLANE = 64  # points along each of two features
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_POINTS, _MOST_LINES = 250, 8
_DIGITS = 4  # of the numbers' own spread


def scatter(**columns: np.ndarray) -> dict[str, list[float]]:
    """Some of the rows, evenly spaced."""
    return {k: listed(v[:: math.ceil(len(v) / _MOST_POINTS)]) for k, v in columns.items()}


def calibration(shares_below: np.ndarray) -> dict[str, Any]:
    covered = [round(coverage(shares_below, level), _DIGITS) for level in _LEVELS]
    return {"level": list(_LEVELS), "coverage": covered}


def expert_lines(task: Regression, mixture: Mixture, rows: csr_array) -> dict[str, Any]:
    """The heaviest experts, heaviest first. Of a committee, those of its first network."""
    found = [
        (each.gate(x), each.gaussian.means(x))
        for _, each, x in blocks(_first_of_committee(mixture), rows)
        if each.gaussian
    ]
    weights, means = (np.concatenate(parts).T for parts in zip(*found, strict=True))
    heaviest = np.argsort(-weights.sum(1), kind="stable")[:_MOST_LINES]
    return {
        "experts": [listed(each) for each in task.decode(means[heaviest])],
        "weights": weights[heaviest].round(_DIGITS).tolist(),
    }


def regions(mixture: Mixture, grid: csr_array) -> dict[str, Any]:
    """Each point's heaviest expert, as its place among the `experts` with most points, or a dot."""
    gates = (each.gate(x) for _, each, x in blocks(_first_of_committee(mixture), grid))
    chosen = np.concatenate([gate.argmax(1) for gate in gates])
    present, counts = np.unique(chosen, return_counts=True)
    experts = sorted(present[np.argsort(-counts, kind="stable")[:_MOST_LINES]].tolist())
    signs = {expert: str(place) for place, expert in enumerate(experts)}
    rows = chosen.reshape(PLANE, PLANE).tolist()
    return {"experts": experts, "grid": ["".join(signs.get(e, ".") for e in row) for row in rows]}


def answer_regions(answers: np.ndarray) -> list[str]:
    """A letter for each point, which is the same where the answer is."""
    places = np.unique(answers, return_inverse=True)[1].reshape(PLANE, PLANE)
    return ["".join(chr(ord("a") + place) for place in row) for row in places]


def _first_of_committee(mixture: Mixture) -> Mixture:
    is_committee = not mixture.ranked and len(mixture.gate.networked) > 1
    return network_stage(mixture, 0) if is_committee else mixture


def listed(numbers: np.ndarray) -> list[float]:
    """With no more digits than a figure can show."""
    size = float(np.ptp(numbers)) or float(np.abs(numbers).max()) or 1.0
    return [round(each, _DIGITS - math.floor(math.log10(size))) for each in numbers.tolist()]
