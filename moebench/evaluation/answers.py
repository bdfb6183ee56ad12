"""The law of a trained mixture's answer on each row, [rows, width]. See `moebench.tasks.base`."""

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from moebench.evaluation.blocks import blocks
from moebench.evaluation.sparse import Measure, mix_chosen
from moebench.model.mixture import Mixture
from moebench.model.pool import ExpertPool


def answers_of(mixture: Mixture, rows: csr_array) -> np.ndarray:
    return mixture.answers(mix(mixture, rows, of_each_expert))


def of_each_expert(pool: ExpertPool, x: Tensor) -> Tensor:
    return pool.answers(x)


def mix(mixture: Mixture, rows: csr_array, measure: Measure) -> np.ndarray:
    """Σ_i g_i `measure`_i."""
    if mixture.is_sparse:
        return mixture.task.tidy(mix_chosen(mixture, rows, measure))
    found = np.empty((rows.shape[0], mixture.task.width))
    for some, precise, x in blocks(mixture, rows):
        found[some] = mixed(precise, precise.gate.log_probabilities(x), measure(precise.pool, x))
    return found


def mixed(mixture: Mixture, log_gate: Tensor, by_expert: Tensor) -> np.ndarray:
    # A user's gate need only nearly sum to 1, which a difference of moments cannot bear.
    gate = log_gate.softmax(-1) if mixture.gaussian else log_gate.exp()
    return mixture.task.tidy((gate[..., None] * by_expert).sum(1).numpy())


def estimates_of(mixture: Mixture, rows: csr_array) -> np.ndarray:
    """A ranked gate's b, or f, for training its experts."""
    found = np.empty((rows.shape[0], mixture.task.classes or 1), np.float32)
    for some, precise, x in blocks(mixture, rows):
        assert precise.ranked
        found[some] = precise.ranked.estimates(x).numpy()
    return found
