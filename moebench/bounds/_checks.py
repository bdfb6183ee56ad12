"""Checks of the bounds' arguments. A wrong argument must never turn into a small bound."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from moebench.core.errors import UserError

Floats = NDArray[np.float64]

# Maurer's inequality, behind every kl bound with a prior, needs this many rows.
LEAST_ROWS = 8
# How far float64 rounding may carry a mean loss above 1, or a sum of probabilities below it.
ROUNDING = 1e-9


def within(name: str, values: ArrayLike, low: float, high: float) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be numeric, not {values!r}.") from error
    allowed = (numbers >= low) & (numbers <= high)  # False for NaN
    if not allowed.all():
        raise UserError(f"{name} must lie in [{low:g}, {high:g}], not {numbers[~allowed][0]}.")
    return numbers


def risks(name: str, values: ArrayLike) -> Floats:
    return np.minimum(within(name, values, 0, 1 + ROUNDING), 1)


def per_expert(name: str, values: Floats, experts: int | None = None) -> Floats:
    if values.ndim != 1 or values.size == 0 or experts not in (None, values.size):
        wanted = "" if experts is None else f" of the {experts}"
        raise UserError(f"{name} needs one number for each{wanted} experts, not {values.shape}.")
    return values


def _single(name: str, value: Floats) -> float:
    if value.ndim:
        raise UserError(f"{name} must be one number, not an array of shape {value.shape}.")
    return float(value)


def risk(value: float) -> float:
    return _single("risk", risks("risk", value))


def nonnegative(name: str, value: float) -> float:
    return _single(name, within(name, value, 0, math.inf))


def count(name: str, value: Any, least: int = 1) -> int:
    number = _single(name, within(name, value, -math.inf, math.inf))
    if not number.is_integer() or number < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value}.")
    return int(number)


def rows(value: int) -> int:
    return count("rows", value, LEAST_ROWS)


def log_inverse_delta(delta: float) -> float:
    number = _single("delta", within("delta", delta, -math.inf, math.inf))
    if not 0 < number < 1:
        raise UserError(f"delta must lie strictly between 0 and 1, such as 0.05, not {delta}.")
    return -math.log(number)
