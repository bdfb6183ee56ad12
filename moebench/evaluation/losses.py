"""A trained mixture and rows in, losses and diagnostics out. In float64, by the definition."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.model.mixture import Mixture, normal_tail

_CELLS_PER_BLOCK = 2**19  # keeps memory flat however many rows there are


@dataclass(frozen=True)
class Block:
    """Some consecutive rows, as the mixture sees them."""

    rows: slice
    log_gate: Tensor  # [rows, experts]
    margins: Tensor  # [rows, experts]


@dataclass(frozen=True)
class Score:
    loss: float
    error: float
    squared_loss: float  # of 2 p(x) − 1, the loss that Q-aggregation works with


@dataclass(frozen=True)
class Summary:
    """All that the diagnostics and the bounds need to know about some rows."""

    score: Score
    expert_losses: np.ndarray  # each expert's plain mean loss, not weighted by the gate
    mean_gate: np.ndarray
    least_log_gate: np.ndarray
    most_log_gate: np.ndarray
    least_prices: np.ndarray  # for each column of `prices`, the least g(x)-weighted mean

    @property
    def epsilon_observed(self) -> float:
        return float((self.most_log_gate - self.least_log_gate).max())

    @property
    def effective_experts(self) -> float:
        return float(torch.special.entr(torch.from_numpy(self.mean_gate)).sum().exp())


def blocks(mixture: Mixture, rows: csr_array) -> Iterator[Block]:
    precise = copy.deepcopy(mixture).double().requires_grad_(False)
    size = max(1, _CELLS_PER_BLOCK // (mixture.gate.experts + mixture.gate.layer2.in_features))
    for start in range(0, rows.shape[0], size):
        x = as_tensor(rows[start : start + size], torch.float64)
        yield Block(
            slice(start, start + size), precise.gate.log_probabilities(x), precise.margins(x)
        )


def as_tensor(rows: csr_array, dtype: torch.dtype) -> Tensor:
    """Dense, unless the rows are so sparse that this would cost far more than their non-zeros."""
    if rows.nnz * 20 >= rows.shape[0] * rows.shape[1]:
        return torch.from_numpy(rows.toarray()).to(dtype)
    cells = rows.tocoo()
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(cells.coords).astype(np.int64)),
        torch.from_numpy(cells.data).to(dtype),
        rows.shape,
        is_coalesced=True,
        check_invariants=False,
    )


def chance_of_positive(mixture: Mixture, rows: csr_array) -> np.ndarray:
    """p(x) for each row."""
    chances = np.empty(rows.shape[0])
    for block in blocks(mixture, rows):
        chances[block.rows] = (block.log_gate.exp() * normal_tail(-block.margins)).sum(-1).numpy()
    return chances.clip(0, 1)


def score(chances: np.ndarray, labels: np.ndarray) -> Score:
    """From p(x): the chance of a wrong answer, and the 0-1 error of p(x) > 1/2."""
    losses = np.where(labels > 0, 1 - chances, chances)
    error = (says_positive(chances) != (labels > 0)).mean()
    return Score(float(losses.mean()), float(error), float(4 * np.square(losses).mean()))


def says_positive(chances: np.ndarray) -> np.ndarray:
    """p(x) > 1/2, where a row of zeros, at 1/2 but for rounding, does not count."""
    return chances > 0.5 + 1e-12


def summarise(mixture: Mixture, rows: csr_array, labels: np.ndarray, prices: np.ndarray) -> Summary:
    """`prices` is [experts, any]: costs, such as KL_i, whose best x′ a bound needs."""
    count, experts = len(labels), mixture.gate.experts
    signs = torch.from_numpy(labels.astype(np.float64))[:, None]
    chances = np.empty(count)
    expert_losses, mean_gate = np.zeros(experts), np.zeros(experts)
    least, most = np.full(experts, np.inf), np.full(experts, -np.inf)
    least_prices = np.full(prices.shape[1], np.inf)
    for block in blocks(mixture, rows):
        log_gate, gate = block.log_gate.numpy(), block.log_gate.exp().numpy()
        losses = normal_tail(signs[block.rows] * block.margins).numpy()
        mixed = (gate * losses).sum(1).clip(0, 1)
        chances[block.rows] = np.where(labels[block.rows] > 0, 1 - mixed, mixed)
        expert_losses += losses.sum(0)
        mean_gate += gate.sum(0)
        least, most = np.minimum(least, log_gate.min(0)), np.maximum(most, log_gate.max(0))
        least_prices = np.minimum(least_prices, (gate @ prices).min(0))
    totals = (expert_losses / count, mean_gate / count)
    return Summary(score(chances, labels), *totals, least, most, least_prices)
