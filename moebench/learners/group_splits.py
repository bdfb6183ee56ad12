"""Splits that keep groups whole and spread each class, fast enough for a million groups.

scikit-learn's StratifiedGroupKFold takes a Python step for each group, and may leave a fold
without a class that it could have had.
"""

from collections.abc import Iterator

import numpy as np

from moebench.data.dataset import Split


def group_folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> list[Split]:
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, filled = np.bincount(groups), np.zeros(count)
    fold_of = np.full(len(sizes), -1)
    for of_class, new, rows in _by_class(labels, groups, seed):
        # Dealt in turn from the largest, and first to the folds that have the least of the class.
        had = np.bincount(fold_of[of_class] + 1, minlength=count + 1)[1:]
        turns = np.lexsort((filled, had))
        fold_of[new[np.argsort(-rows, kind="stable")]] = np.resize(turns, len(new))
        filled += np.bincount(fold_of[new], sizes[new], count)
    folds = fold_of[groups]
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]


def group_holdout(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> Split:
    """The rest, and about `share` of each class."""
    groups = np.unique(groups, return_inverse=True)[1]
    is_held = np.zeros(groups.max() + 1, bool)
    for of_class, new, rows in _by_class(labels, groups, seed):
        wanted = share * len(of_class) - is_held[of_class].sum()
        is_held[new[np.cumsum(rows) - rows / 2 < wanted]] = True
    return np.flatnonzero(~is_held[groups]), np.flatnonzero(is_held[groups])


def groups_per_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.array([len(distinct) for _, distinct, _ in _classes(labels, groups)])


def _classes(labels: np.ndarray, groups: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For each class: the group of each of its rows, those groups once, and its rows in each."""
    parts = np.split(groups[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1])
    return [(part, *np.unique(part, return_counts=True)) for part in parts]


def _by_class(
    labels: np.ndarray, groups: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, ...]]:
    """As `_classes`, from the one with the fewest groups. Each group comes once, at random."""
    random, is_placed = np.random.default_rng(seed), np.zeros(groups.max() + 1, bool)
    for of_class, distinct, rows in sorted(_classes(labels, groups), key=lambda c: len(c[1])):
        order = random.permutation(np.flatnonzero(~is_placed[distinct]))
        is_placed[distinct] = True
        yield of_class, distinct[order], rows[order]
