"""Prediction that evaluates each expert on its own rows alone."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array, vstack
from torch import Tensor

from moebench.evaluation.blocks import block_rows, input_of, slices
from moebench.model.mixture import Mixture
from moebench.model.pool import ExpertPool
from moebench.model.precision import in_float64

Measure = Callable[[ExpertPool, Tensor], Tensor]  # [rows, experts, width]
_WEIGHTS_AT_ONCE = 2**22  # many, so that each expert gets its rows in large batches


def mix_chosen(mixture: Mixture, rows: csr_array, measure: Measure) -> np.ndarray:
    """Σ_i g_i `measure`_i, over the experts that the gate gives any weight."""
    gate, found = in_float64(mixture.gate), np.empty((rows.shape[0], mixture.task.width))
    for many in slices(rows.shape[0], _WEIGHTS_AT_ONCE // gate.experts):
        part = rows[many]
        inputs = (
            input_of(mixture, part[some], torch.float64)
            for some in slices(part.shape[0], block_rows(mixture, experts=1))
        )
        weights = vstack([csr_array(gate.log_probabilities(x).exp().numpy()) for x in inputs])
        found[many] = mix_by(mixture, part, weights.tocsc(), measure)
    return found


def mix_by(mixture: Mixture, rows: csr_array, weights: csc_array, measure: Measure) -> np.ndarray:
    """The same by any weights, [rows, experts]."""
    pool, found = in_float64(mixture).pool, np.zeros((rows.shape[0], mixture.task.width))
    for expert in np.flatnonzero(np.diff(weights.indptr)).tolist():
        column, alone = slice(*weights.indptr[expert : expert + 2]), pool.only(expert)
        own, shares = weights.indices[column], weights.data[column]
        for some in slices(len(own), block_rows(mixture, experts=1)):
            x = input_of(mixture, rows[own[some]], torch.float64)
            found[own[some]] += shares[some, None] * measure(alone, x)[:, 0].numpy()
    return found
