"""A regression's bound, in the target's units."""

import math

from moebench.bounds._betting import betting_bound
from moebench.bounds._kl import UPWARD

_ROUNDING = 1e-13  # of a row's loss, which is a difference of moments


def rmse_bound(risk: float, *, variance: float, width: float, rows: int, delta: float) -> float:
    """`betting_bound` of squared errors that are measured in widths of the target's range."""
    bound = betting_bound(risk, variance=variance, rows=rows, delta=delta)
    return width * min(1.0, math.sqrt(bound + _ROUNDING) * UPWARD)
