"""Feeds a trained mixture to the bounds. docs/certificates.md gives their conditions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from moebench import bounds
from moebench.core.errors import UserError
from moebench.evaluation.losses import Summary, summarise
from moebench.model.mixture import Mixture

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
    bounds: dict[str, float]


def divergences(mixture: Mixture, priors: np.ndarray | None) -> np.ndarray:
    """KL_i = ‖w_i − v_i‖²/2 for each expert, where v_i is 0 unless priors were learned."""
    weights = mixture.experts.weight.detach().double().numpy()
    return np.square(weights - (0 if priors is None else priors.astype(np.float64))).sum(1) / 2


def certify(
    mixture: Mixture,
    rows: csr_array,
    labels: np.ndarray,
    delta: float,
    priors: np.ndarray | None = None,
) -> Certified:
    """Every bound that applies, on these rows.

    `priors` are the experts' learned prior means. Giving them asserts that they, the gate and the
    preprocessing never saw the rows, which is what the split bound needs.
    """
    gate, count = mixture.gate, len(labels)
    weights = mixture.experts.weight.detach().double().numpy()
    kls = divergences(mixture, priors)
    norms = np.linalg.norm(weights, axis=1)
    complexities, classes = bounds.linear_complexities(norms, rows=max(count, LEAST_ROWS))
    all_in_grid = bool(np.isfinite(complexities).all())
    prices = np.stack([kls, complexities if all_in_grid else np.zeros_like(kls)], axis=1)
    summary = summarise(mixture, rows, labels, prices)
    risk, (mean_kl, mean_complexity) = summary.score.loss, summary.least_prices
    found: dict[str, float] = {}
    if count < LEAST_ROWS:
        return Certified(summary, found)

    if priors is not None:
        found["bound_split"] = bounds.split_bound(risk, kl=kls.sum(), rows=count, delta=delta)
    if math.isinf(gate.epsilon):
        return Certified(summary, found)

    given: dict[str, Any] = {
        "epsilon": gate.epsilon,
        "experts": gate.experts,
        "rows": count,
        "delta": delta,
    }
    proved = gate.certified_epsilon()
    if proved > gate.epsilon:
        name = type(gate).__name__
        raise UserError(
            f"{name} proves only ε = {proved:.6g}, not {gate.epsilon:g}; no bound holds."
        )
    log_envelope = np.minimum(gate.log_envelope().numpy(), proved + summary.least_log_gate)
    # A new or edited gate's claims cannot be proved here, but the rows may refute them.
    rounding = 1e-9 * (1 + np.abs(summary.least_log_gate))
    if (summary.most_log_gate > log_envelope + rounding).any():
        raise UserError(
            f"{type(gate).__name__} breaks its own certified ε of {proved:.6g} or its envelope on "
            f"the training rows (observed ε: {summary.epsilon_observed:.6g}), so no bound holds."
        )
    found |= {
        "epsilon_certified": proved,
        "bound_catoni": bounds.catoni_bound(risk, mean_kl=mean_kl, **given),
        "bound_seeger": bounds.seeger_bound(risk, mean_kl=mean_kl, **given),
        "bound_rademacher": bounds.rademacher_bound(
            risk,
            mean_complexity=mean_complexity if all_in_grid else math.inf,
            classes=classes,
            **given,
        ),
        "bound_envelope": bounds.envelope_bound(
            summary.expert_losses, kls=kls, log_envelope=log_envelope, rows=count, delta=delta
        ),
        "generic_floor": bounds.generic_floor(risk, kls=kls, rows=count, delta=delta),
    }
    return Certified(summary, found)
