"""The rows that no split may part: those of one `dataset.group`, and those that are equal."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.dataset import Split
from moebench.data.repeats import Repeats, crowding

# Test rows that repeat training rows lower a loss by at most their share of it. Up to this share, a
# split that was given stays as it is, so that it can be compared with what others have published.
_NEGLIGIBLE_OVERLAP = 0.01
_ASK = (
    "Say what equal rows are: dataset.repeats=coincide if they are separate records that happen to "
    "agree, or dataset.repeats=copies to keep one of each."
)


def named_groups(column: pd.Series, given_splits: Sequence[Split]) -> np.ndarray:
    """Numbered in order of appearance, so that their names change no split."""
    codes, subject = pd.factorize(column)[0], f"dataset.group: column {column.name!r}"
    if gaps := int((codes < 0).sum()):
        raise UserError(
            f"{subject} is empty in {counted(gaps, 'row')}, the first of which is example "
            f"{column.index[codes.argmin()] + 1}. Give every row its group."
        )
    for train, test in given_splits:
        if (shared := np.isin(codes[test], codes[train])).any():
            raise UserError(
                f"{subject} has {cells.listing(column.iloc[test[shared]].unique(), 3)} among both "
                "the training rows and the fixed test rows. Move each group to one side."
            )
    return codes


def with_repeats(groups: np.ndarray | None, repeats: Repeats) -> np.ndarray | None:
    """Each row's group, once equal rows are in one. Raises if no split can then be fair."""
    if not repeats.are_kept_together:
        return groups
    if cause := crowding(repeats.inputs):
        raise UserError(f"No split is fair that keeps equal rows together: {cause}. {_ASK}")
    if groups is None:
        return repeats.inputs
    from scipy.sparse.csgraph import connected_components

    # A group is linked to that of the first row which equals one of its own.
    firsts = np.unique(repeats.inputs, return_index=True)[1][repeats.inputs]
    count = int(groups.max()) + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[firsts])), (count, count))
    joined = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
    if np.bincount(joined).max() > np.bincount(groups).max() and crowding(joined):
        raise UserError(
            f"Equal rows occur in several groups of dataset.group, and would join "
            f"{np.bincount(joined).max():,} of the {len(joined):,} rows into one. {_ASK}"
        )
    return joined


def purged(split: Split, repeats: Repeats) -> Split:
    """A split that was given, without the training rows that its test rows repeat."""
    train, test = split
    inputs = repeats.inputs
    is_seen = np.isin(inputs[test], inputs[train])
    if not repeats.are_kept_together or is_seen.mean() <= _NEGLIGIBLE_OVERLAP:
        return split
    rest = train[~np.isin(inputs[train], inputs[test])]
    if len(rest) < len(train) / 2:
        raise UserError(
            f"{is_seen.sum():,} of the {len(test):,} given test rows repeat a training row, and "
            f"only {len(rest):,} of the {len(train):,} training rows are not among them. Supply "
            f"test rows that are new. {_ASK}"
        )
    return rest, test
