"""A trained classifier's probabilities of the labels: [rows, classes]."""

import copy

import numpy as np
from scipy.sparse import csr_array

from moebench.evaluation.answers import mix, of_each_expert
from moebench.evaluation.blocks import blocks
from moebench.model.mixture import Mixture
from moebench.model.objectives import Objective
from moebench.model.sparse_gates import SwitchGate


def label_probabilities(
    mixture: Mixture, rows: csr_array, objective: Objective, sharpened: float
) -> np.ndarray:
    """By g(x), and by the experts as the objective trained them, before sharpening.

    But a mixture that averages gives the mean that it answers by: it is one model, not two.
    """
    is_as_answered = mixture.averages or not objective.fits_labels
    mixture = for_labels(mixture, 1 if is_as_answered else sharpened)
    if is_as_answered or not mixture.ranked:
        found = mix(
            mixture, rows, of_each_expert if is_as_answered else objective.label_probabilities
        )
        left = 1 - found.sum(1, keepdims=True) if mixture.gate.guesses else 0
        return found + left / mixture.task.classes
    found = np.empty((rows.shape[0], mixture.task.classes))
    for some, precise, x in blocks(mixture, rows):
        assert precise.ranked
        by_expert = objective.label_probabilities(precise.pool, x)
        found[some] = precise.ranked.mix(precise.ranked.estimates(x), by_expert)
    return found


def for_labels(mixture: Mixture, sharpened: float) -> Mixture:
    """A copy as it was trained: with its experts unsharpened, and a Switch gate's share kept."""
    mixture = copy.deepcopy(mixture).requires_grad_(False)
    mixture.pool.sharpen(1 / sharpened)
    for gate in mixture.gate.networked:
        if isinstance(gate, SwitchGate):
            gate.keeps_share = True  # its expert is too sure, having left doubt to the guess
    return mixture
