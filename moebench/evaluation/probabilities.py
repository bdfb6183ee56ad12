"""A trained mixture's probabilities of its answers, and of the labels: [rows, classes]."""

import copy

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from moebench.evaluation.blocks import blocks
from moebench.evaluation.sparse import Measure, mix_chosen
from moebench.model.mixture import Mixture
from moebench.model.objectives import Objective
from moebench.model.pool import ExpertPool
from moebench.model.sparse_gates import SwitchGate


def answer_probabilities(mixture: Mixture, rows: csr_array) -> np.ndarray:
    return mixture.answers(_mix(mixture, rows, _answers))


def label_probabilities(
    mixture: Mixture, rows: csr_array, objective: Objective, sharpened: float
) -> np.ndarray:
    """By g(x), and by the experts as the objective trained them, before sharpening.

    But a mixture that averages gives the mean that it answers by: it is one model, not two.
    """
    is_as_answered = mixture.averages or not objective.fits_labels
    mixture = for_labels(mixture, 1 if is_as_answered else sharpened)
    if is_as_answered or not mixture.ranked:
        found = _mix(mixture, rows, _answers if is_as_answered else objective.label_probabilities)
        left = 1 - found.sum(1, keepdims=True) if mixture.gate.guesses else 0
        return found + left / mixture.task.classes
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x in blocks(mixture, rows):
        assert precise.ranked
        by_expert = objective.label_probabilities(precise.pool, x)
        found[some] = precise.ranked.mix(precise.ranked.label_probabilities(x), by_expert)
    return found


def for_labels(mixture: Mixture, sharpened: float) -> Mixture:
    """A copy as it was trained: with its experts unsharpened, and a Switch gate's share kept."""
    mixture = copy.deepcopy(mixture).requires_grad_(False)
    mixture.pool.sharpen(1 / sharpened)
    if isinstance(mixture.gate, SwitchGate):
        mixture.gate.keeps_share = True  # its expert is too sure, having left doubt to the guess
    return mixture


def _answers(pool: ExpertPool, x: Tensor) -> Tensor:
    return pool.answers(x)


def _mix(mixture: Mixture, rows: csr_array, measure: Measure) -> np.ndarray:
    if mixture.is_sparse:
        return mix_chosen(mixture, rows, measure).clip(0, 1)
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x in blocks(mixture, rows):
        found[some] = mixed(precise.gate.log_probabilities(x), measure(precise.pool, x))
    return found


def label_estimates(mixture: Mixture, rows: csr_array) -> np.ndarray:
    """A ranked gate's b, for training its experts."""
    found = np.empty((rows.shape[0], mixture.task.classes), np.float32)
    for some, precise, x in blocks(mixture, rows):
        assert precise.ranked
        found[some] = precise.ranked.label_probabilities(x)
    return found


def mixed(log_gate: Tensor, by_expert: Tensor) -> np.ndarray:
    return (log_gate.exp()[..., None] * by_expert).sum(1).numpy().clip(0, 1)
