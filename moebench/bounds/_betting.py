"""A bound by betting, after Waudby-Smith and Ramdas (arXiv:2010.09686). It uses the variance.

Against a claimed risk p, a gambler who stakes the share λ of their wealth on every row ends with

    Π (1 − λ + λ (1 − loss)/(1 − p)).

If the true risk is p or more, that has a mean of at most 1, and so has any fixed blend of such
gamblers. By Markov's inequality the blend reaches 1/δ with probability at most δ.

The bound takes the least wealth that the losses' mean and variance allow, so that a choice among
runs can be paid for later from those two numbers.
"""

import numpy as np
from scipy.special import logsumexp

from moebench.bounds import _checks as check
from moebench.bounds._kl import round_up

# Fixed before any data is seen. High stakes win where the losses vary little.
_STAKES = np.array([0.99, 0.9, 0.7, 0.45, 0.25, 0.12, 0.05, 0.02, 0.005])
_SHARES = np.array([0.3, 0.3, 0.15, 0.1, 0.06, 0.04, 0.025, 0.015, 0.01])
_ROUNDING = 1e-13  # of a row's log wealth


def betting_bound(risk: float, *, variance: float, rows: int, delta: float) -> float:
    """The bound for any one predictor, from its losses on rows that it never saw.

    `risk` is their mean, and `variance` their mean squared distance from it. To pick among k
    predictors on the same rows, pass delta / k. It is tighter than `holdout_bound` where the losses
    vary little, and looser for losses of 0 and 1.
    """
    risk, rows = check.risk(risk), check.count("rows", rows)
    variance, needed = check.nonnegative("variance", variance), check.log_inverse_delta(delta)
    if risk == 1:
        return 1.0
    # The log wealth has a negative third derivative in the loss. So of all losses up to 1 with
    # these moments, those on 1 and on one lower point leave the least.
    gap, variance = 1 - risk, min(variance, 1)
    at_one, lower = variance / (variance + gap**2), risk - variance / gap
    low, high = risk, 1.0
    while low < (claim := (low + high) / 2) < high:
        won = np.log1p(_STAKES * (claim - lower) / (1 - claim))
        growth = (1 - at_one) * won + at_one * np.log1p(-_STAKES) - _ROUNDING
        is_refuted = logsumexp(rows * growth, b=_SHARES) >= needed
        low, high = (low, claim) if is_refuted else (claim, high)
    return round_up(high)
