"""Feeds a trained mixture to the bounds. docs/certificates.md gives their conditions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench import bounds
from moebench.core.components import is_ours
from moebench.evaluation.losses import Summary, summarise
from moebench.model.mixture import Mixture
from moebench.model.privacy import check_gate, refute

LEAST_ROWS = 8  # for Maurer's bound, on which all but the holdout bound rest
SAW_THE_ROWS = (
    "The scaling, imputation or categories were fitted on the rows that the bound is computed on "
    "(the certified preset avoids that)."
)


def strictness(doubts: Sequence[str]) -> dict[str, Any]:
    """The one verdict on a model's bounds: strict unless there is a doubt, which is then given."""
    if not doubts:
        return {"bounds_strict": True}
    return {"bounds_strict": False, "not_strict_because": " ".join(doubts)}


@dataclass(frozen=True)
class Certified:
    summary: Summary
    kls: np.ndarray | None
    bounds: dict[str, float]


@torch.no_grad()
def divergences(mixture: Mixture) -> np.ndarray | None:
    """Each expert's KL from its prior; None for experts that have no posterior."""
    kl = getattr(mixture.experts, "kl", None)
    return kl().double().numpy() if kl else None


def certify(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, delta: float, held_out: bool = False
) -> Certified:
    """Every bound that applies, on these rows.

    `held_out` asserts that nothing saw the rows but linear experts, on their way from the priors
    that they hold. That is what the split bound needs.
    """
    gate, count = mixture.gate, len(labels)
    # Other experts have not moved since the rows were held out, and so are their own priors.
    kls = np.zeros(gate.experts) if held_out and not mixture.linear else divergences(mixture)
    complexities, classes = np.full(gate.experts, math.inf), 1
    if mixture.linear:
        norms = np.linalg.norm(mixture.linear.weight.detach().double().numpy(), axis=1)
        complexities, classes = bounds.linear_complexities(norms, rows=max(count, LEAST_ROWS))
    all_in_grid = bool(np.isfinite(complexities).all())
    penalties = np.zeros((gate.experts, 2))
    penalties[:, 0] = 0 if kls is None else kls
    penalties[:, 1] = complexities if all_in_grid else 0
    summary = summarise(mixture, rows, labels, penalties)
    if gate.is_private:
        _try_to_refute(mixture, summary)

    risk, (mean_kl, mean_complexity) = summary.score.loss, summary.least_penalties
    found: dict[str, float] = {}
    sample: dict[str, Any] = {"rows": count, "delta": delta}
    if count < LEAST_ROWS or kls is None:
        return Certified(summary, kls, found)
    if held_out:
        found["bound_split"] = bounds.split_bound(risk, kl=kls.sum(), **sample)
    if not gate.is_private or not hasattr(mixture.experts, "kl"):
        return Certified(summary, kls, found)

    given: dict[str, Any] = sample | {"epsilon": gate.epsilon, "experts": gate.experts}
    proved = gate.certified_epsilon()
    log_envelope = np.minimum(gate.log_envelope().detach().numpy(), proved + summary.least_log_gate)
    found |= {
        "epsilon_certified": proved,
        "bound_catoni": bounds.catoni_bound(risk, mean_kl=mean_kl, **given),
        "bound_seeger": bounds.seeger_bound(risk, mean_kl=mean_kl, **given),
        "bound_envelope": bounds.envelope_bound(
            summary.expert_losses, kls=kls, log_envelope=log_envelope, **sample
        ),
        "generic_floor": bounds.generic_floor(risk, kls=kls, **sample),
    }
    if mixture.linear:
        complexity = mean_complexity if all_in_grid else math.inf
        found["bound_rademacher"] = bounds.rademacher_bound(
            risk, mean_complexity=complexity, classes=classes, **given
        )
    return Certified(summary, kls, found)


def _try_to_refute(mixture: Mixture, summary: Summary) -> None:
    """A new or edited gate's claims cannot be proved here, but rows or a search may refute them."""
    least, most = map(torch.from_numpy, (summary.least_log_gate, summary.most_log_gate))
    refute(mixture.gate, least, most, " on the training rows")
    if not is_ours(mixture.gate):
        check_gate(mixture.gate, any_weights=False)
