"""The one-out-of-n mechanism itself: who is asked, and what one draw answers."""

import copy

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.evaluation.losses import as_tensor
from moebench.learners.predictor import Predictor

_ROWS_PER_BLOCK = 4096


def gate_probabilities(predictor: Predictor, rows: csr_array) -> np.ndarray:
    """[rows, experts]. An aggregate's experts are those of all its members, side by side."""
    columns = []
    for weight, member in zip(predictor.weights, predictor.members, strict=True):
        gate = copy.deepcopy(member.gate).double().requires_grad_(False)
        starts = range(0, rows.shape[0], _ROWS_PER_BLOCK)
        parts = [gate(as_tensor(rows[i : i + _ROWS_PER_BLOCK], torch.float64)) for i in starts]
        columns.append(weight * torch.cat(parts).numpy())
    return np.hstack(columns)


def sample_answers(
    predictor: Predictor, rows: csr_array, random: np.random.RandomState
) -> np.ndarray:
    """Whether each row's draw answers +1."""
    totals = gate_probabilities(predictor, rows).cumsum(1)
    drawn = (random.random_sample((len(totals), 1)) * totals[:, -1:] >= totals[:, :-1]).sum(1)
    experts = torch.cat([member.experts.weight.detach() for member in predictor.members]).numpy()
    cells = rows.tocoo()
    values, count = cells.data.astype(np.float64), rows.shape[0]
    products = np.bincount(cells.row, values * experts[drawn[cells.row], cells.col], count)
    norms = np.sqrt(np.bincount(cells.row, values**2, count))
    # For w ~ N(w_i, I), ⟨w, x⟩/‖x‖ is the margin plus one standard normal variable.
    return products / np.where(norms > 0, norms, 1) + random.standard_normal(count) > 0
