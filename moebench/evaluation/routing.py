"""What the experts do: whose rows each gets, and how it fares on those and on the rest."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.evaluation.blocks import blocks
from moebench.model.mixture import Mixture

DESCRIBED = 16  # the heaviest experts, of which a record says more
_LEAST_WEIGHT = 1e-6  # in rows, under which a mean would be rounding


def routing(mixture: Mixture, rows: csr_array, labels: np.ndarray) -> dict[str, Any]:
    """For every expert, heaviest first. For expert i, a row has the weight g_i(x)."""
    task = mixture.task
    y, strata = torch.from_numpy(task.encode(labels)), task.strata(labels)
    by_class = np.zeros((task.width, mixture.gate.experts))
    routed, everywhere = np.zeros((2, mixture.gate.experts))
    for some, precise, x in blocks(mixture, rows):
        gate = precise.gate.log_probabilities(x).exp().numpy()
        losses = precise.pool.exact_losses(x, y[some]).numpy()
        np.add.at(by_class, strata[some], gate)
        routed += (gate * losses).sum(0)
        everywhere += losses.sum(0)
    weights, sizes = by_class.sum(0), np.bincount(strata, minlength=task.width)
    heaviest = np.argsort(-weights, kind="stable")

    def means(totals: np.ndarray, counts: np.ndarray) -> list[float | None]:
        pairs = zip(totals[heaviest], counts[heaviest], strict=True)
        return [
            float(f"{task.in_units(a / b):.5g}") if b > _LEAST_WEIGHT else None for a, b in pairs
        ]

    return {
        "experts": heaviest.tolist(),
        "load": [float(f"{load:.5g}") for load in weights[heaviest] / len(labels)],
        "shares": [
            (each[heaviest] / size).round(5).tolist() if size else [None] * len(each)
            for each, size in zip(by_class, sizes, strict=True)
        ],
        "loss_routed": means(routed, weights),
        "loss_elsewhere": means(everywhere - routed, len(labels) - weights)[:DESCRIBED],
    }
