"""The labels in a file to predict, as the fitted model numbers them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from moebench.data import cells
from moebench.data.labels import find_label
from moebench.settings.data import DataSettings

UNKNOWN = -1  # a class that the model never saw


def new_labels(
    column: pd.Series, classes: Sequence[str], settings: DataSettings, decimal: str
) -> np.ndarray:
    """Each row's class or target, in float64. NaN is for a row that training would leave out."""
    if not classes:
        numbers, stray = cells.to_numbers(column, decimal, settings.missing)
        if stray.any() and settings.decimal is None:
            other = cells.to_numbers(column, "." if decimal == "," else ",", settings.missing)
            numbers = numbers if other[1].any() else other[0]
        return np.where(np.isfinite(numbers), numbers, np.nan)
    codes, distinct = pd.factorize(column)
    found = [_class_of(cells.tidy(label), classes, settings) for label in distinct.tolist()]
    return np.array([*found, np.nan])[codes]


def unread_targets(column: pd.Series, targets: np.ndarray, settings: DataSettings) -> list[str]:
    """The cells that gave a regression no target, though they are no gaps."""
    left = column[np.isnan(targets)]
    numbers, stray = cells.to_numbers(left, ".", settings.missing)
    return list(map(str, left[stray | ~np.isnan(numbers)]))


def _class_of(label: str, classes: Sequence[str], settings: DataSettings) -> float:
    def place(among: Sequence[str]) -> int | None:
        found = find_label(label, list(among), settings.match_case)
        return find_label(label.replace(",", "."), list(among)) if found is None else found

    sides = settings.negative, settings.positive
    for number, side in enumerate(sides):
        if any(place([each]) is not None for each in side):
            return number
    if (own := place(classes)) is not None:
        return own
    gaps = {"", *(marker.casefold() for marker in settings.missing or cells.MISSING_NUMBER)}
    if cells.spelling(label).casefold() in gaps or all(sides) or settings.listed_classes:
        return np.nan
    return sides.index(()) if any(sides) else UNKNOWN
