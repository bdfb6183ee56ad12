"""A trained mixture's probabilities of its answers, and of the labels: [rows, classes]."""

import copy
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from moebench.evaluation.blocks import blocks
from moebench.model.mixture import Mixture
from moebench.model.objectives import Objective


def answer_probabilities(mixture: Mixture, rows: csr_array) -> np.ndarray:
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x in blocks(mixture, rows):
        found[some] = mixed(precise.gate.log_probabilities(x), precise.pool.answers(x))
    return found


def label_probabilities(
    mixture: Mixture, rows: csr_array, objective: Objective, sharpened: float
) -> np.ndarray:
    """By g(x), and by the experts as the objective trained them, before sharpening."""
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x, by_expert in as_trained(mixture, rows, objective, sharpened):
        if ranked := precise.ranked:
            found[some] = ranked.mix(ranked.label_probabilities(x), by_expert)
        else:
            found[some] = mixed(precise.gate.log_probabilities(x), by_expert)
    return found


def as_trained(
    mixture: Mixture, rows: csr_array, objective: Objective, sharpened: float
) -> Iterator[tuple[slice, Mixture, Tensor, Tensor]]:
    """`blocks`, each with every expert's probability of each label."""
    mixture = copy.deepcopy(mixture).requires_grad_(False)
    mixture.pool.sharpen(1 / sharpened)
    for some, precise, x in blocks(mixture, rows):
        yield some, precise, x, objective.label_probabilities(precise.pool, x)


def label_estimates(mixture: Mixture, rows: csr_array) -> np.ndarray:
    """A ranked gate's b, for training its experts."""
    found = np.empty((rows.shape[0], mixture.task.classes), np.float32)
    for some, precise, x in blocks(mixture, rows):
        assert precise.ranked
        found[some] = precise.ranked.label_probabilities(x)
    return found


def mixed(log_gate: Tensor, by_expert: Tensor) -> np.ndarray:
    return (log_gate.exp()[..., None] * by_expert).sum(1).numpy().clip(0, 1)
