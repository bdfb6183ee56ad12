"""Bounds that are not in the paper: the envelope, split and holdout bounds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from moebench.bounds import _checks as check
from moebench.bounds._kl import UPWARD, kl_inverse, maurer_budget, round_up
from moebench.core.errors import UserError


def envelope_bound(
    expert_risks: ArrayLike, *, kls: ArrayLike, log_envelope: ArrayLike, rows: int, delta: float
) -> float:
    """Σ_i G_i · U_i, where U_i is expert i's own PAC-Bayes bound and G_i ≥ g_i(x) for every x.

    `expert_risks[i]` is expert i's plain mean loss over all rows, not weighted by the gate.
    `log_envelope[i]` is ln G_i, which must be proved for every input, not observed on some.
    """
    risks = check.per_expert("expert_risks", check.risks("expert_risks", expert_risks))
    experts = len(risks)
    divergences = check.per_expert("kls", check.within("kls", kls, 0, math.inf), experts)
    logs = check.within("log_envelope", log_envelope, -math.inf, math.inf)
    envelope = np.exp(np.minimum(check.per_expert("log_envelope", logs, experts), 0))
    total = math.fsum(envelope)
    if total < 1 - check.ROUNDING:
        raise UserError(
            f"exp(log_envelope) sums to {total:.12g}, but an envelope of probabilities sums to at "
            "least 1. Compute it from float64 log-probabilities."
        )
    budgets = maurer_budget(divergences, events=experts, rows=check.rows(rows), delta=delta)
    # What rounding took from the envelope might belong to any expert, so it costs a full loss.
    return round_up(math.fsum(envelope * kl_inverse(risks, budgets)) + max(0, 1 - total))


def split_bound(risk: float, *, kl: float, rows: int, delta: float, choices: int = 1) -> float:
    """The bound for a mixture whose features, gate and priors never saw the `rows` rows.

    `kl` is the sum of the experts' divergences. `choices` counts the frozen gates and priors that
    this one was picked from with the help of those rows. The gate need not be LDP.
    """
    budget = maurer_budget(
        check.nonnegative("kl", kl),
        events=check.count("choices", choices),
        rows=check.rows(rows),
        delta=delta,
    )
    return kl_inverse(check.risk(risk), float(budget))


def holdout_bound(risk: float, *, rows: int, delta: float) -> float:
    """The Chernoff bound for any one predictor, from its mean loss on rows that it never saw."""
    budget = check.log_inverse_delta(delta) / check.count("rows", rows)
    return kl_inverse(check.risk(risk), budget * UPWARD)
