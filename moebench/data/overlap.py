"""Test rows that are training rows in disguise: rounded, cut short, or stored in fewer bits.

A new row is as far from its nearest training row as those are from each other. So each test row's
distance gets a p-value from the training rows' own, and Benjamini and Hochberg's method picks the
rows that are too near. No way of rounding has to be known.
"""

from collections.abc import Collection

import numpy as np
from scipy import sparse

from moebench.data.dataset import Features

_FALSE_DISCOVERIES = 0.05
_DIMENSIONS = 6  # few enough for a k-d tree, and enough to keep different rows apart
_CALIBRATING_ROWS = 20_000
_SMALL_COUNT = 1000  # whole numbers under this, such as pixels, are not rounded any further


def rounded_copies(
    features: Features, train: np.ndarray, test: np.ndarray, aside: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the rows `test` that copy one of the distinct rows `train`, and their originals."""
    points = _projected(features, aside)
    if points is None or len(train) < 2 or not len(test):
        return test[:0], train[:0]
    from scipy.spatial import KDTree

    tree = KDTree(points[train], balanced_tree=False)
    sample = np.random.default_rng(0).permutation(train)[:_CALIBRATING_ROWS]
    usual = np.sort(tree.query(points[sample], k=2)[0][:, 1])
    reach = usual[int(_FALSE_DISCOVERIES * len(usual))]
    distances, nearest = tree.query(points[test], distance_upper_bound=reach)
    # Below the closest pair, a chance falls at least in proportion to the distance.
    below = np.minimum(1, distances / usual[0]) if usual[0] else 1
    chances = (np.searchsorted(usual, distances * (1 + 1e-9), "right") + 2 * below) / len(usual)
    ranked = np.sort(chances)
    passes = ranked <= _FALSE_DISCOVERIES * np.arange(1, len(test) + 1) / len(test)
    is_copy = (chances <= ranked[passes].max(initial=-1)) & np.isfinite(distances)
    return test[is_copy], train[nearest[is_copy]]


def _projected(features: Features, aside: Collection[int]) -> np.ndarray | None:
    """The numeric columns, on one scale and in few dimensions. None if none may be rounded."""
    count, width = features.shape
    directions = np.random.default_rng(0).normal(size=(width, _DIMENSIONS))
    directions[list(aside)] = 0
    if sparse.issparse(features):
        if not _may_be_rounded(features.data):
            return None
        sizes = abs(features).max(axis=0).toarray().ravel()
        return features @ (directions / np.where(sizes > 0, sizes, 1)[:, None])
    points, is_exact = np.zeros((_DIMENSIONS, count)), True
    for direction, (_, column) in zip(directions, features.items(), strict=True):
        if column.dtype != "category" and direction.any() and column.min() < column.max():
            is_exact = is_exact and not _may_be_rounded(column.to_numpy())
            scaled = column / column.abs().max()  # so that no square overflows
            points += (
                direction[:, None] * ((scaled - scaled.mean()) / scaled.std()).fillna(0).values
            )
    return None if is_exact else np.ascontiguousarray(points.T)


def _may_be_rounded(numbers: np.ndarray) -> bool:
    is_counted = numbers.dtype.kind in "iu" or not (numbers % 1 > 0).any()
    return not is_counted or bool((np.abs(numbers) >= _SMALL_COUNT).any())
