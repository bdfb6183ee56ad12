"""A trained mixture and rows in, losses and diagnostics out. In float64, by the definition."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.core.errors import UserError, counted
from moebench.model.mixture import Mixture, wrong_share
from moebench.model.precision import in_float64

_CELLS_PER_BLOCK = 2**19  # keeps memory flat however many rows there are


@dataclass(frozen=True)
class Score:
    loss: float
    error: float
    squared_loss: float  # twice the Brier score; for two classes, that of 2 p(x) − 1 against ±1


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
    width = gate.experts * mixture.classes + gate.hidden
    if mixture.tabular:
        width += len(mixture.tabular.ramps.columns)
    if not (mixture.is_plain and mixture.linear):
        width += rows.shape[1] + 32 * gate.experts
    size = max(1, _CELLS_PER_BLOCK // width)
    for start in range(0, rows.shape[0], size):
        some = slice(start, start + size)
        yield some, precise, input_of(mixture, rows[some], torch.float64)


def input_of(mixture: Mixture, rows: csr_array, dtype: torch.dtype) -> Tensor:
    """Dense, unless the mixture is plain and that would cost far more than the non-zeros."""
    if not mixture.is_plain or rows.nnz * 20 >= rows.shape[0] * rows.shape[1]:
        return torch.from_numpy(rows.toarray()).to(dtype)
    cells = rows.tocoo()
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(cells.coords).astype(np.int64)),
        torch.from_numpy(cells.data).to(dtype),
        rows.shape,
        is_coalesced=True,
        check_invariants=False,
    )


def chances_of(mixture: Mixture, rows: csr_array) -> np.ndarray:
    """The chance of each answer, [rows, classes]."""
    chances = np.empty((rows.shape[0], mixture.classes))
    for some, precise, x in blocks(mixture, rows):
        chances[some] = _mixed(precise.gate.log_probabilities(x).exp(), precise.answers(x))
    return chances


def beliefs_of(mixture: Mixture, rows: csr_array, sharpened: float) -> np.ndarray:
    """Each label's probability, [rows, classes]: by g(x), and the experts before sharpening."""
    mixture, beliefs = copy.deepcopy(mixture), np.empty((rows.shape[0], mixture.classes))
    mixture.sharpen_experts(1 / sharpened)
    for some, precise, x in blocks(mixture, rows):
        beliefs[some] = _mixed(
            precise.gate.log_probabilities(x).exp(), precise.log_beliefs(x).exp()
        )
    return beliefs


def _mixed(gate: Tensor, answers: Tensor) -> np.ndarray:
    return (gate[..., None] * answers).sum(1).numpy().clip(0, 1)


def refuse_nan(by_row: np.ndarray) -> np.ndarray:
    """A row without numbers would pass for one of the first class."""
    if (rows := np.isnan(by_row).any(tuple(range(1, by_row.ndim))).nonzero()[0]).size:
        raise UserError(
            f"The gate or an expert gives NaN on {counted(len(rows), 'row')}, of which the first "
            f"is at position {rows[0]}. Its values may overflow a module: mend the row, or bound "
            "the module's output."
        )
    return by_row


def row_losses(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's chance of a wrong answer."""
    return _wrong(chances, labels).sum(1).clip(0, 1)


def _wrong(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return chances * (labels[:, None] != np.arange(chances.shape[1]))


def score(chances: np.ndarray, labels: np.ndarray) -> Score:
    """The chance of a wrong answer, and the 0-1 error of the likeliest one."""
    losses, error = row_losses(chances, labels), (likeliest(chances) != labels).mean()
    squares = np.square(losses) + np.square(_wrong(chances, labels)).sum(1)
    return Score(float(losses.mean()), float(error), float(2 * squares.mean()))


def likeliest(chances: np.ndarray) -> np.ndarray:
    """The first of the classes that lead but for rounding, as all do on a row of zeros."""
    return (chances >= chances.max(1, keepdims=True) - 2e-12).argmax(1)


def drawn_answers(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A class for each row, from a draw in [0, 1). The last class takes the lowest draws."""
    return (uniform[:, None] < chances[:, :0:-1].cumsum(1)).sum(1)


def summarise(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, penalties: np.ndarray | None = None
) -> Summary:
    """`penalties` is [experts, any]: terms such as KL_i, whose best x′ a bound needs."""
    count, experts = len(labels), mixture.gate.experts
    penalties = np.zeros((experts, 0)) if penalties is None else penalties
    chances = np.empty((count, mixture.classes))
    expert_losses, mean_gate = np.zeros(experts), np.zeros(experts)
    least, most = np.full(experts, np.inf), np.full(experts, -np.inf)
    least_penalties = np.full(penalties.shape[1], np.inf)
    for some, precise, x in blocks(mixture, rows):
        logs = precise.gate.log_probabilities(x)
        log_gate, gate = logs.numpy(), logs.exp().numpy()
        answers = precise.answers(x)
        chances[some] = _mixed(logs.exp(), answers)
        expert_losses += (
            wrong_share(answers, torch.from_numpy(labels[some])).clamp(0, 1).sum(0).numpy()
        )
        mean_gate += gate.sum(0)
        least, most = np.minimum(least, log_gate.min(0)), np.maximum(most, log_gate.max(0))
        least_penalties = np.minimum(least_penalties, (gate @ penalties).min(0))
    totals = (expert_losses / count, mean_gate / count)
    return Summary(score(chances, labels), *totals, least, most, least_penalties)
