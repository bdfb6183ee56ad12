"""A regression's figures are in the target's units, so they may be of any size."""

import math

from moebench.report.cells import GAP, CellRuns
from moebench.report.certificates import BOUNDS
from moebench.report.metric import RMSES, SIDES
from moebench.report.text import rounded_up

# Of scikit-learn's scorers and our columns, those whose differences are the same in any units.
_WITHOUT_UNITS = (
    *("nll", "coverage", "r2", "explained_variance", "neg_mean_absolute_percentage_error"),
    *("d2_absolute_error_score", "neg_mean_gamma_deviance"),
)
_PLAIN = range(-4, 6)  # the powers of ten that are written out
_FAR = 1e4  # times the data's least RMSE, from where a figure has a power of ten of its own


def has_units(column: str) -> bool:
    """Of a regression. A user's metric is taken to have them."""
    side, _, name = column.partition("_")
    return column in (GAP, *BOUNDS) or (side in SIDES and name not in _WITHOUT_UNITS)


def number_text(number: float, cell: CellRuns, column: str, digits: int, up: bool = False) -> str:
    """With `digits` decimals; or, in a target's units, so many significant ones.

    The RMSEs on one data set all end in the same place, so that they compare at a glance.
    """
    exponent = 0
    if cell.is_regression and has_units(column):
        is_rmse = column in (GAP, *BOUNDS) or column.partition("_")[2] in RMSES
        own = abs(cell.mean(column) or cell.std(column) or number)
        size = cell.least_rmse if is_rmse and own < _FAR * cell.least_rmse else own
        power = math.floor(math.log10(size)) if size else 0
        # One that is ten times the least has another power, and still ends in the same place.
        exponent = (
            0 if power in _PLAIN else max(power, int(f"{own or size:.{digits}e}".split("e")[1]))
        )
        digits = max(0, digits - 1 - power + exponent)
    text = rounded_up(number, digits, exponent) if up else f"{number / 10.0**exponent:.{digits}f}"
    return text + f"e{exponent}" * bool(exponent)
