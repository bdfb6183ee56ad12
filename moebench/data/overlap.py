"""Test rows that are training rows in disguise: rounded, cut short, or stored in fewer bits.

A new row is as far from its nearest training row as those are from each other. So each test row's
distance gets a p-value from the training rows' own, and Benjamini and Hochberg's method picks the
rows that are too near. With a single numeric feature that may raise a false alarm on one file in
twenty, and with more features hardly ever.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse

from moebench.data.dataset import Features

_FALSE_DISCOVERIES = 0.05
_DIMENSIONS = 6  # few enough for a k-d tree, and enough to keep different rows apart
_CALIBRATING_ROWS = 20_000
_SMALL_COUNT = 1000  # whole numbers under this, such as pixels, lose nothing in fewer bits
_COARSEST, _UNROUNDED = -4, 7  # decimals


def rounded_copies(
    features: Features, train: np.ndarray, test: np.ndarray, aside: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the rows `test` that copy one of the distinct rows `train`, and their originals."""
    p_values, originals = np.ones(len(test)), np.zeros(len(test), np.int64)
    if len(train) > 1 and len(test):
        for some, points in _projections(features, train, test, aside):
            p_values[some], nearest = _nearness(points[train], points[test[some]])
            originals[some] = train[nearest]
    ranked = np.sort(p_values)
    passes = ranked <= _FALSE_DISCOVERIES * np.arange(1, len(test) + 1) / len(test)
    is_copy = p_values <= ranked[passes].max(initial=-1)
    return test[is_copy], originals[is_copy]


def _nearness(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each test point, the p-value of its distance to the nearest; and that nearest."""
    from scipy.spatial import KDTree

    # Rounding may make many points equal, and a tree cannot divide those.
    distinct, firsts, counts = np.unique(train, return_index=True, return_counts=True, axis=0)
    tree = KDTree(distinct, balanced_tree=False)
    sample = np.random.default_rng(0).permutation(len(train))[:_CALIBRATING_ROWS]
    distances, own = tree.query(train[sample], k=2)
    usual = np.sort(np.where(counts[own[:, 0]] > 1, 0, distances[:, 1]))
    reach = usual[int(_FALSE_DISCOVERIES * len(usual))]
    distances, nearest = tree.query(test, distance_upper_bound=reach)
    # Below the closest pair, a p-value falls at least in proportion to the distance.
    below = np.minimum(1, distances / usual[0]) if usual[0] else 1
    p_values = (np.searchsorted(usual, distances * (1 + 1e-9), "right") + 2 * below) / len(usual)
    return p_values.clip(max=1), firsts[nearest.clip(max=len(firsts) - 1)]


def _projections(
    features: Features, train: np.ndarray, test: np.ndarray, aside: Collection[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions in `test` of rows with equally many decimals, and all rows in few dimensions.

    Each column is first rounded to the decimals of the side that has fewer.
    """
    count, width = features.shape
    directions = np.random.default_rng(0).normal(size=(width, _DIMENSIONS))
    directions[list(aside)] = 0
    if sparse.issparse(features):
        if _may_lose_bits(features.data):
            sizes = abs(features).max(axis=0).toarray().ravel()
            yield np.arange(len(test)), features @ (directions / np.where(sizes, sizes, 1)[:, None])
        return
    columns = {
        at: column.to_numpy()
        for at, (_, column) in enumerate(features.items())
        if column.dtype != "category" and at not in aside and column.min() < column.max()
    }
    if not columns:
        return
    trained = np.array([_decimals(column[train[:1000]]).max() for column in columns.values()])
    tested = np.stack([_decimals(column[test]) for column in columns.values()], axis=1)
    for most in np.unique(by_row := tested.max(1)):
        some = np.flatnonzero(by_row == most)
        kept = tested[some].max(0)
        kept = np.minimum(np.where(kept < _COARSEST, most, kept), trained)  # zeros show no decimals
        if (kept == trained).all() and not any(map(_may_lose_bits, columns.values())):
            continue
        points = np.zeros((_DIMENSIONS, count))
        for (at, column), decimals in zip(columns.items(), kept.tolist(), strict=True):
            size = np.nanmax(np.abs(column))  # so that no square overflows
            is_rounded = _COARSEST <= decimals < _UNROUNDED and size < 1e15
            values = (column.round(decimals) if is_rounded else column) / size
            values = (values - np.nanmean(column / size)) / np.nanstd(column / size)
            points += directions[at, :, None] * np.nan_to_num(values)
        yield some, np.ascontiguousarray(points.T)


def _decimals(numbers: np.ndarray) -> np.ndarray:
    """The fewest that spell each, in float32 at least; −2 for 300. 0 and NaN need none."""
    found = np.full(len(numbers), _UNROUNDED, np.int8)
    with np.errstate(all="ignore"):
        for decimals in range(_UNROUNDED - 1, _COARSEST - 1, -1):
            found[np.abs(numbers.round(decimals) - numbers) <= 1e-7 * np.abs(numbers)] = decimals
    return np.where(np.abs(numbers) > 0, found, _COARSEST - 1)


def _may_lose_bits(numbers: np.ndarray) -> bool:
    is_counted = numbers.dtype.kind in "iu" or not (numbers % 1 > 0).any()
    return not is_counted or bool((np.abs(numbers) >= _SMALL_COUNT).any())
