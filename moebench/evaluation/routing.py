"""What the experts do: whose rows each gets, and how it fares on those and on the rest."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.evaluation.losses import blocks
from moebench.model.mixture import Mixture

_MOST_EXPERTS = 8
_LEAST_WEIGHT = 1e-6  # in rows, under which a mean would be rounding


def routing(mixture: Mixture, rows: csr_array, labels: np.ndarray) -> dict[str, Any]:
    """For the heaviest experts, heaviest first. For expert i, a row has the weight g_i(x)."""
    signs = torch.from_numpy(labels.astype(np.float64))
    classes = np.stack([labels < 0, labels > 0]).astype(float)
    by_class = np.zeros((2, mixture.gate.experts))
    routed, everywhere = np.zeros((2, mixture.gate.experts))
    for some, precise, x in blocks(mixture, rows):
        gate = precise.gate.log_probabilities(x).exp().numpy()
        losses = precise.expert_losses(x, signs[some]).numpy()
        by_class += classes[:, some] @ gate
        routed += (gate * losses).sum(0)
        everywhere += losses.sum(0)
    weights = by_class.sum(0)
    heaviest = np.argsort(-weights, kind="stable")[:_MOST_EXPERTS]

    def means(totals: np.ndarray, counts: np.ndarray) -> list[float | None]:
        pairs = zip(totals[heaviest], np.broadcast_to(counts, totals.shape)[heaviest], strict=True)
        return [round(float(a / b), 5) if b > _LEAST_WEIGHT else None for a, b in pairs]

    return {
        "shares": [means(each, rows.sum()) for each, rows in zip(by_class, classes, strict=True)],
        "loss_routed": means(routed, weights),
        "loss_elsewhere": means(everywhere - routed, len(labels) - weights),
    }
