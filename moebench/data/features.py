"""What the preprocessed features stand for, and linear functions of them in the data's units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from moebench.data.preprocessing import BY_COLUMN, Preprocessor

INTERCEPT = "(intercept)"


class Feature(NamedTuple):
    """A column's number, or the indicator of one of its categories or of its gaps."""

    column: int
    category: str | None = None
    is_gap: bool = False

    def name(self, columns: Sequence[str] | None) -> str:
        own = columns[self.column] if columns else f"x{self.column}"
        if self.is_gap:
            return f"{own} is missing"
        return own if self.category is None else f"{own}={self.category}"


def features_of(fitted: Preprocessor) -> list[Feature]:
    """One for each column of `transform`'s result."""
    numeric = fitted.numeric.tolist()
    return [
        *map(Feature, numeric),
        *(Feature(numeric[slot], is_gap=True) for slot in fitted.gapped),
        *(
            Feature(at, category, category is None)
            for at, known in zip(fitted.categorical, fitted.categories, strict=True)
            for category in known
        ),
    ]


def in_own_units(fitted: Preprocessor, affine: np.ndarray) -> np.ndarray:
    """The same functions of the unscaled features. `affine` is [..., features + 1], intercept last.

    A feature that `transform` holds constant goes into the intercept.
    """
    assert fitted.spread is not None
    count, width = len(fitted.spread), fitted.n_features
    centre, spread, held = np.zeros(width), np.ones(width), np.ones(width)
    centre[:count], spread[:count] = 0 if fitted.centre is None else fitted.centre, fitted.spread
    is_held = np.isin([each.column for each in features_of(fitted)], fitted.constant)
    is_held[count : count + len(fitted.gapped)] = False
    if fitted.fill is not None and fitted.scale in BY_COLUMN:
        held[:count] = fitted.fill
    else:
        is_held[:count] = False
    slopes = affine[..., :-1] / spread
    intercepts = affine[..., -1] + slopes @ (np.where(is_held, held, 0) - centre)
    return np.concatenate([np.where(is_held, 0, slopes), intercepts[..., None]], -1)


def linear_ranges(fitted: Preprocessor) -> dict[int, tuple[float, float]]:
    """By column, where robust features are linear. Beyond, they grow as a logarithm."""
    if fitted.reach is None or fitted.fill is None:
        return {}
    ends = zip(
        (fitted.fill - fitted.reach).tolist(), (fitted.fill + fitted.reach).tolist(), strict=True
    )
    return dict(zip(fitted.numeric.tolist(), ends, strict=True))
