"""How far a single column determines a numeric target. By ranks, so its scale plays no part."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import pandas as pd

_FIRST_LOOK = 300  # rows
_PLAIN = 0.4  # a correlation; under it a column is no further looked at


class Agreement(NamedTuple):
    """Between the order of a column and that of the target."""

    correlation: float  # Spearman's, without its sign
    discordant: int  # the fewest rows to leave out, for the rest to be in one order
    untied: int  # rows without the commonest value, on the side that has fewer
    resolution: float  # different values on the side that has fewer, for each on the other

    @property
    def is_exact(self) -> bool:
        """Whether the two rise and fall together, but for a few errors."""
        return self.discordant <= 0.02 * self.untied


def agreement(column: pd.Series, targets: np.ndarray) -> Agreement | None:
    """For shuffled rows; None if they plainly disagree. Categories take their targets' order."""
    if column.dtype == "category":
        if column.nunique() > len(column) / 4:  # so many would fall in order by themselves
            return None
        column = pd.Series(targets).groupby(column.to_numpy(), observed=True).transform("median")
    values = column.to_numpy(float)
    is_known = ~np.isnan(values)
    if is_known.mean() < 0.5:
        return None
    values, targets = values[is_known], targets[is_known]
    if abs(_correlation(values[:_FIRST_LOOK], targets[:_FIRST_LOOK])) < _PLAIN:
        return None
    if not abs(correlation := _correlation(values, targets)) >= _PLAIN:
        return None
    values = values * np.sign(correlation)
    ends: list[float] = []  # the least last value of a subsequence of each length that never falls
    for value in values[np.lexsort((values, targets))].tolist():
        at = bisect_right(ends, value)
        ends[at : at + 1] = [value]
    counts = [np.unique(side, return_counts=True)[1] for side in (values, targets)]
    return Agreement(
        abs(correlation),
        len(values) - len(ends),
        len(values) - int(max(each.max() for each in counts)),
        min(map(len, counts)) / max(map(len, counts)),
    )


def ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1. Equal values share theirs."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes] / len(values)


def _correlation(values: np.ndarray, targets: np.ndarray) -> float:
    """NaN where a side is constant."""
    with np.errstate(invalid="ignore"):
        a, b = ranks(values) - 0.5, ranks(targets) - 0.5
        return float(a @ b / np.sqrt((a @ a) * (b @ b)))
