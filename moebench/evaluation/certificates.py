"""Feeds a trained mixture to the bounds. docs/certificates.md gives their conditions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench import bounds
from moebench.bounds._checks import LEAST_ROWS
from moebench.core.components import is_ours
from moebench.evaluation.summary import Summary, summarise
from moebench.model.mixture import Mixture
from moebench.model.privacy import check_gate, refute

_NEED_LDP = {"bound_catoni", "bound_seeger", "bound_envelope"}


@dataclass(frozen=True)
class Certificate:
    summary: Summary
    kls: np.ndarray | None
    bounds: dict[str, float]


@torch.no_grad()
def divergences(mixture: Mixture) -> np.ndarray | None:
    """Each expert's KL from its prior; None for experts that have no posterior."""
    kls = mixture.pool.kl()
    return None if kls is None else kls.double().numpy()


def certify(
    mixture: Mixture, rows: csr_array, labels: np.ndarray, delta: float, held_out: bool = False
) -> Certificate:
    """Every bound that applies, on these rows.

    `held_out` asserts that nothing saw the rows but linear experts, on their way from the priors
    that they hold. That is what the split bound needs.
    """
    gate, count = mixture.gate, len(labels)
    kls = divergences(mixture)
    has_posterior = kls is not None
    if held_out and not mixture.linear:  # they have not moved since, and so are their own priors
        kls = np.zeros(gate.experts)
    complexities, classes = _complexities(mixture, count)
    # Each bound may take the x′ at which the gate's mean of its own penalty is least.
    penalties = [np.zeros(gate.experts) if each is None else each for each in (kls, complexities)]
    summary = summarise(mixture, rows, labels, np.stack(penalties, axis=1))
    try_to_refute(mixture, summary)

    risk = min(1.0, summary.scores["loss"] + mixture.pool.answer_error)
    expert_losses = np.minimum(1, summary.expert_losses + mixture.pool.answer_error)
    mean_kl, mean_complexity = summary.least_penalties
    found: dict[str, float] = {}
    sample: dict[str, Any] = {"rows": count, "delta": delta}
    if count < LEAST_ROWS or kls is None or mixture.averages:  # all are about a drawn expert
        return Certificate(summary, kls, found)
    if held_out and "bound_split" in mixture.task.bounds:
        found["bound_split"] = bounds.split_bound(risk, kl=kls.sum(), **sample)
    if not (gate.is_private and has_posterior and mixture.task.bounds >= _NEED_LDP):
        return Certificate(summary, kls, found)

    given: dict[str, Any] = sample | {"epsilon": gate.epsilon, "experts": gate.experts}
    proved = gate.certified_epsilon()
    log_envelope = np.minimum(gate.log_envelope().detach().numpy(), proved + summary.least_log_gate)
    found |= {
        "epsilon_certified": proved,
        "bound_catoni": bounds.catoni_bound(risk, mean_kl=mean_kl, **given),
        "bound_seeger": bounds.seeger_bound(risk, mean_kl=mean_kl, **given),
        "bound_envelope": bounds.envelope_bound(
            expert_losses, kls=kls, log_envelope=log_envelope, **sample
        ),
        "generic_floor": bounds.generic_floor(risk, kls=kls, **sample),
    }
    if mixture.linear and "bound_rademacher" in mixture.task.bounds:
        complexity = math.inf if complexities is None else mean_complexity
        found["bound_rademacher"] = bounds.rademacher_bound(
            risk, mean_complexity=complexity, classes=classes, **given
        )
    return Certificate(summary, kls, found)


def _complexities(mixture: Mixture, rows: int) -> tuple[np.ndarray | None, int]:
    """Each expert's Rademacher complexity, if all have one, and the classes it was picked from."""
    if not mixture.linear or "bound_rademacher" not in mixture.task.bounds:
        return None, 1
    norms = np.linalg.norm(mixture.linear.weight.detach().double().numpy(), axis=1)
    complexities, classes = bounds.linear_complexities(norms, rows=max(rows, LEAST_ROWS))
    return complexities if np.isfinite(complexities).all() else None, classes


def try_to_refute(mixture: Mixture, summary: Summary) -> None:
    """A new or edited gate's claims cannot be proved here, but rows or a search may refute them."""
    if not mixture.gate.is_private:
        return
    least, most = map(torch.from_numpy, (summary.least_log_gate, summary.most_log_gate))
    refute(mixture.gate, least, most, " on the training rows")
    if not is_ours(mixture.gate.networked[0]):
        check_gate(mixture.gate, any_weights=False)
