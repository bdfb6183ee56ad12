"""A trained mixture's probabilities of its answers, and of the labels: [rows, classes]."""

import copy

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
    mixture = copy.deepcopy(mixture).requires_grad_(False)
    mixture.pool.sharpen(1 / sharpened)
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x in blocks(mixture, rows):
        found[some] = mixed(
            precise.gate.log_probabilities(x), objective.label_probabilities(precise.pool, x)
        )
    return found


def mixed(log_gate: Tensor, by_expert: Tensor) -> np.ndarray:
    return (log_gate.exp()[..., None] * by_expert).sum(1).numpy().clip(0, 1)
