"""Moves the experts away from their priors, for as long as that lowers the split bound."""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import ndtr

from moebench import bounds
from moebench.evaluation.losses import blocks
from moebench.model.mixture import Mixture

_MOST_ITERATIONS = 60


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
    prior_margins = torch.cat([margins for _, margins in seen]).numpy() * labels[:, None]
    rows, count = rows.astype(np.float64), len(labels)
    norms = np.sqrt((rows * rows).sum(axis=1))
    scales = np.divide(labels, norms, out=np.zeros(count), where=norms > 0)[:, None]
    shape = rows.shape[1], mixture.gate.experts

    def scaled_bound(shift: np.ndarray) -> tuple[float, np.ndarray]:
        """The bound and its gradient, times m: then the KL term's curvature is of order 1."""
        margins = prior_margins + scales * (rows @ shift.reshape(shape))
        risk = float(np.clip((gate * ndtr(-margins)).sum() / count, 1e-12, 1))
        bound = bounds.split_bound(risk, kl=shift @ shift / 2, rows=count, delta=delta)
        if bound >= 1:
            return float(count), shift
        # From differentiating kl(risk ‖ bound) = (KL + constant)/m.
        by_budget = bound * (1 - bound) / (bound - risk)
        by_risk = by_budget * math.log(bound * (1 - risk) / (risk * (1 - bound)))
        pulls = gate * scales * np.exp(-np.square(margins) / 2) / math.sqrt(2 * math.pi)
        return count * bound, by_budget * shift - by_risk * (rows.T @ pulls).ravel()

    start, options = np.zeros(math.prod(shape)), {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    best = minimize(scaled_bound, start, jac=True, method="L-BFGS-B", options=options).x
    mixture.linear.weight.detach().add_(torch.from_numpy(best.reshape(shape).T))
