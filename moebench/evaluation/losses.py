"""A trained mixture and rows in, losses and diagnostics out. In float64, by the definition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.model.mixture import Mixture
from moebench.model.precision import in_float64

_CELLS_PER_BLOCK = 2**19  # keeps memory flat however many rows there are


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
    least_penalties: np.ndarray  # for each column of `penalties`, the least g(x)-weighted mean

    @property
    def epsilon_observed(self) -> float:
        return float((self.most_log_gate - self.least_log_gate).max())

    @property
    def effective_experts(self) -> float:
        return float(torch.special.entr(torch.from_numpy(self.mean_gate)).sum().exp())


def blocks(mixture: Mixture, rows: csr_array) -> Iterator[tuple[slice, Mixture, Tensor]]:
    """Some consecutive rows at a time: which they are, the mixture in float64, and its input."""
    precise, gate = in_float64(mixture), mixture.gate
    width = gate.experts + gate.hidden
    if not (mixture.is_built_in and mixture.linear):
        width += rows.shape[1] + 32 * gate.experts
    size = max(1, _CELLS_PER_BLOCK // width)
    for start in range(0, rows.shape[0], size):
        some = slice(start, start + size)
        yield some, precise, input_of(mixture, rows[some], torch.float64)


def input_of(mixture: Mixture, rows: csr_array, dtype: torch.dtype) -> Tensor:
    """Dense, unless the mixture is ours and that would cost far more than the non-zeros."""
    if not mixture.is_built_in or rows.nnz * 20 >= rows.shape[0] * rows.shape[1]:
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
    for some, precise, x in blocks(mixture, rows):
        # That is the loss, were the label −1.
        chances[some] = precise(x, -torch.ones(len(x), dtype=x.dtype)).numpy()
    return chances.clip(0, 1)


def score(chances: np.ndarray, labels: np.ndarray) -> Score:
    """From p(x): the chance of a wrong answer, and the 0-1 error of p(x) > 1/2."""
    losses = np.where(labels > 0, 1 - chances, chances)
    error = (says_positive(chances) != (labels > 0)).mean()
    return Score(float(losses.mean()), float(error), float(4 * np.square(losses).mean()))


def says_positive(chances: np.ndarray) -> np.ndarray:
    """p(x) > 1/2, where a row of zeros, at 1/2 but for rounding, does not count."""
    return chances > 0.5 + 1e-12


def summarise(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, penalties: np.ndarray | None = None
) -> Summary:
    """`penalties` is [experts, any]: terms such as KL_i, whose best x′ a bound needs."""
    count, experts = len(labels), mixture.gate.experts
    penalties = np.zeros((experts, 0)) if penalties is None else penalties
    signs = torch.from_numpy(labels.astype(np.float64))
    chances = np.empty(count)
    expert_losses, mean_gate = np.zeros(experts), np.zeros(experts)
    least, most = np.full(experts, np.inf), np.full(experts, -np.inf)
    least_penalties = np.full(penalties.shape[1], np.inf)
    for some, precise, x in blocks(mixture, rows):
        logs = precise.gate.log_probabilities(x)
        log_gate, gate = logs.numpy(), logs.exp().numpy()
        losses = precise.expert_losses(x, signs[some]).numpy().clip(0, 1)
        mixed = (gate * losses).sum(1).clip(0, 1)
        chances[some] = np.where(labels[some] > 0, 1 - mixed, mixed)
        expert_losses += losses.sum(0)
        mean_gate += gate.sum(0)
        least, most = np.minimum(least, log_gate.min(0)), np.maximum(most, log_gate.max(0))
        least_penalties = np.minimum(least_penalties, (gate @ penalties).min(0))
    totals = (expert_losses / count, mean_gate / count)
    return Summary(score(chances, labels), *totals, least, most, least_penalties)
