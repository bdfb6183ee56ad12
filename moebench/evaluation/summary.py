"""One pass over some rows, for all that the diagnostics and the bounds need to know of them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.evaluation.answers import mixed
from moebench.evaluation.blocks import blocks
from moebench.model.mixture import Mixture
from moebench.tasks.base import Scores


@dataclass(frozen=True)
class Summary:
    scores: Scores
    expert_losses: np.ndarray  # each expert's plain mean loss, not weighted by the gate
    experts_per_row: float  # that a prediction evaluates
    mean_gate: np.ndarray
    least_log_gate: np.ndarray
    most_log_gate: np.ndarray
    least_penalties: np.ndarray  # for each column of `penalties`, the least g(x)-weighted mean

    @property
    def epsilon_observed(self) -> float:
        is_used = self.most_log_gate > -np.inf
        return float((self.most_log_gate[is_used] - self.least_log_gate[is_used]).max())

    @property
    def effective_experts(self) -> float:
        return float(torch.special.entr(torch.from_numpy(self.mean_gate)).sum().exp())


def summarise(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, penalties: np.ndarray | None = None
) -> Summary:
    """`penalties` is [experts, any]: terms such as KL_i, whose best x′ a bound needs."""
    count, experts = len(labels), mixture.gate.experts
    penalties = np.zeros((experts, 0)) if penalties is None else penalties
    found = np.empty((count, mixture.task.width))
    expert_losses, mean_gate = np.zeros(experts), np.zeros(experts)
    least, most = np.full(experts, np.inf), np.full(experts, -np.inf)
    least_penalties = np.full(penalties.shape[1], np.inf)
    weighted, y = 0, torch.from_numpy(mixture.task.encode(labels))
    for some, precise, x in blocks(mixture, rows):
        logs = precise.gate.log_probabilities(x)
        log_gate, gate = logs.numpy(), logs.exp().numpy()
        answers = precise.pool.answers(x)
        found[some] = mixed(precise, logs, answers)
        expert_losses += precise.pool.answer_losses(answers, y[some]).sum(0).numpy()
        mean_gate += gate.sum(0)
        weighted += int(np.count_nonzero(gate))
        least, most = np.minimum(least, log_gate.min(0)), np.maximum(most, log_gate.max(0))
        least_penalties = np.minimum(least_penalties, (gate @ penalties).min(0))
    expert_losses = mixture.task.in_units(expert_losses / count)
    totals = (expert_losses, _evaluated(mixture, weighted / count), mean_gate / count)
    scores = mixture.task.scores(mixture.answers(found), labels)
    return Summary(scores, *totals, least, most, least_penalties)


def _evaluated(mixture: Mixture, weighted: float) -> float:
    """A ranked gate evaluates every expert in order to choose one."""
    if mixture.ranked or not mixture.pool.is_separable:
        return float(mixture.gate.experts)
    if not mixture.averages:
        return 1.0
    return float(weighted if mixture.is_sparse else mixture.gate.experts)
