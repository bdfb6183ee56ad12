"""How sure a ranked mixture's `predict_proba` may be."""

import math

import torch
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from moebench.evaluation.blocks import blocks
from moebench.evaluation.probabilities import for_labels
from moebench.model.mixture import Mixture
from moebench.model.objectives import Objective

_ROWS = 1000
_LEAST_PROBABILITY = 1e-6  # so that no one row decides


def calibrate(mixture: Mixture, rows: csr_array, objective: Objective, sharpened: float) -> None:
    """Its experts train to be right, and end too sure. This tempers them to agree best with b."""
    gate, sample = mixture.ranked, rows[:: math.ceil(rows.shape[0] / _ROWS)]
    assert gate
    seen = [
        (precise.ranked.estimates(x), objective.label_probabilities(precise.pool, x))
        for _, precise, x in blocks(for_labels(mixture, sharpened), sample)
        if precise.ranked
    ]
    estimates, by_expert = map(torch.cat, zip(*seen, strict=True))

    @torch.no_grad()
    def cross_entropy(log_confidence: float) -> float:
        gate.confidence.fill_(math.exp(log_confidence))
        return float(
            -(estimates * (gate.mix(estimates, by_expert) + _LEAST_PROBABILITY).log()).sum()
        )

    cross_entropy(minimize_scalar(cross_entropy, bounds=(-5, 1), options={"xatol": 0.2}).x)
