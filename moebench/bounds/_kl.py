"""The inverse of the binary kl divergence, and the upward rounding that every bound shares."""

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from moebench.bounds import _checks as check
from moebench.bounds._checks import Floats
from moebench.core.errors import UserError

_ULP = float(np.finfo(np.float64).eps)
_BELOW_ONE = 1 - _ULP / 2
_NEWTON_STEPS = 6
# Far more than the error of the few float64 operations in any bound, far less than a printed digit.
UPWARD = 1 + 1e-13


def round_up(bound: float) -> float:
    return min(1.0, float(bound) * UPWARD)


def maurer_budget(kl: Floats | float, *, events: int, rows: int, delta: float) -> Floats:
    """(KL + ln(2 · events · √m / δ)) / m: the right side of Maurer's inequality, after a union."""
    log_term = math.log(2 * events) + math.log(rows) / 2 + check.log_inverse_delta(delta)
    return (np.asarray(kl) + log_term) / rows * UPWARD


@overload
def kl_inverse(q: float, c: float) -> float: ...
@overload
def kl_inverse(q: Floats, c: ArrayLike) -> Floats: ...
@overload
def kl_inverse(q: ArrayLike, c: ArrayLike) -> Floats | float: ...
def kl_inverse(q: ArrayLike, c: ArrayLike) -> Floats | float:
    """The largest p with kl(q‖p) ≤ c, rounded up. Arrays broadcast; numbers give a float."""
    risks, budgets = check.risks("q", q), check.within("c", c, 0, math.inf)
    try:
        risks, budgets = np.broadcast_arrays(risks, budgets)
    except ValueError as error:
        raise UserError(
            f"q and c have unlike shapes, {risks.shape} and {budgets.shape}."
        ) from error
    # The inverse grows with q and c, so the floors err upward. At c = 100 it rounds to 1.
    p = _solve(np.clip(risks, 1e-290, _BELOW_ONE), np.clip(budgets, 1e-290, 100))
    p = np.where(budgets == 0, risks, p)
    return p if p.ndim else float(p)


def _solve(q: Floats, c: Floats) -> Floats:
    # Newton's method in u = −ln(1 − p), where kl is convex and nearly straight, from above.
    entropy = -q * np.log(q) - (1 - q) * np.log1p(-q)
    p = np.minimum(q + np.sqrt(2 * q * (1 - q)) * np.sqrt(c) + 2 * c, q + np.sqrt(c / 2))
    p = np.minimum(p, -np.expm1(-(c + entropy) / (1 - q)))
    least = np.minimum(q * (1 + 4 * _ULP), _BELOW_ONE)
    for _ in range(_NEWTON_STEPS):
        p = np.clip(p, least, _BELOW_ONE)
        step = (_kl_at_least(q, p) - c) * p / np.maximum(p - q, _ULP * q)
        p = p - (1 - p) * np.expm1(np.minimum(step, 40))

    # Nothing above is trusted: p rises until it is proved to lie beyond the root, or reaches 1.
    rise = 4 * _ULP
    p = np.maximum(p, least) * (1 + rise)
    while (short := (p < 1) & (_kl_at_least(q, np.minimum(p, _BELOW_ONE)) < c)).any():
        rise *= 4
        p = np.where(short, p * (1 + rise), p)
    return np.minimum(p, 1)


def _kl_at_least(q: Floats, p: Floats) -> Floats:
    """kl(q‖p) less a cover for its rounding error, for 0 < q ≤ p < 1."""
    gain = (1 - q) * np.log1p((p - q) / (1 - p))
    loss = q * np.log1p((p - q) / q)
    return gain - loss - 8 * _ULP * (gain + loss)
