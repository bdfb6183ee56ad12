"""Moves the experts away from their priors, for as long as that lowers the split bound."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import ndtr

from moebench import bounds
from moebench.evaluation.blocks import blocks
from moebench.model.argmax import losing_probability
from moebench.model.mixture import Mixture

_MOST_ITERATIONS = 60
_NEGLIGIBLE_SHARE = 1e-4  # of a row. This steers the search alone; the bound counts every share
_MARGINS_AT_ONCE = 2**13

# From what is added to the margins: the rows' summed loss, and its slopes.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def minimise_split_bound(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, delta: float
) -> None:
    """The present experts are the priors. The gate stays frozen."""
    assert mixture.linear
    seen = [
        (precise.gate.log_probabilities(x), precise.linear.margins(x))
        for _, precise, x in blocks(mixture, rows)
        if precise.linear
    ]
    gate = torch.cat([log_gate for log_gate, _ in seen]).exp().numpy()
    prior_margins = torch.cat([margins for _, margins in seen]).numpy()
    loss = (_two_class_loss if mixture.task.classes == 2 else _many_class_loss)(
        gate, prior_margins, labels
    )
    rows, count = rows.astype(np.float64), len(labels)
    norms = np.sqrt((rows * rows).sum(axis=1))
    scales = np.divide(1, norms, out=np.zeros(count), where=norms > 0)[:, None]
    shape = rows.shape[1], len(mixture.linear.weight)

    def scaled_bound(shift: np.ndarray) -> tuple[float, np.ndarray]:
        """The bound and its gradient, times m: then the KL term's curvature is of order 1."""
        total, slopes = loss(scales * (rows @ shift.reshape(shape)))
        risk = float(np.clip(total / count, 1e-12, 1))
        bound = bounds.split_bound(risk, kl=shift @ shift / 2, rows=count, delta=delta)
        if bound >= 1:
            return float(count), shift
        # From differentiating kl(risk ‖ bound) = (KL + constant)/m.
        by_budget = bound * (1 - bound) / (bound - risk)
        by_risk = by_budget * math.log(bound * (1 - risk) / (risk * (1 - bound)))
        return count * bound, by_budget * shift + by_risk * (rows.T @ (scales * slopes)).ravel()

    start, options = np.zeros(math.prod(shape)), {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    best = minimize(scaled_bound, start, jac=True, method="L-BFGS-B", options=options).x
    mixture.linear.weight.detach().add_(torch.from_numpy(best.reshape(shape).T))


def _two_class_loss(gate: np.ndarray, priors: np.ndarray, labels: np.ndarray) -> Loss:
    signs = 2 * labels[:, None] - 1

    def loss(added: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (priors + added)
        densities = np.exp(-np.square(margins) / 2) / math.sqrt(2 * math.pi)
        return (gate * ndtr(-margins)).sum(), -gate * signs * densities

    return loss


def _many_class_loss(gate: np.ndarray, priors: np.ndarray, labels: np.ndarray) -> Loss:
    pairs = np.argwhere(gate > _NEGLIGIBLE_SHARE / gate.shape[1])
    size = max(1, _MARGINS_AT_ONCE // priors.shape[-1])

    @torch.enable_grad()
    def loss(added: np.ndarray) -> tuple[float, np.ndarray]:
        margins, total, slopes = priors + added.reshape(priors.shape), 0.0, np.zeros(priors.shape)
        for start in range(0, len(pairs), size):
            rows, experts = pairs[start : start + size].T
            some = torch.from_numpy(margins[rows, experts]).requires_grad_()
            losses = losing_probability(some, torch.from_numpy(labels[rows]))
            part = losses @ torch.from_numpy(gate[rows, experts])
            slopes[rows, experts] = torch.autograd.grad(part, some)[0].numpy()
            total += part.item()
        return total, slopes.reshape(added.shape)

    return loss
