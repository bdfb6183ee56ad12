"""Rows with equal features: which they are, and whether they leave the rows independent draws.

The data cannot tell copies from coincidences, and either mistake gives a false bound: keeping
copies counts rows twice, and removing coincidences changes the distribution. So only the user
can say which. Until then, equal rows stay on one side of every split, and no bound is strict.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moebench.data import cells
from moebench.data.dataset import Features
from moebench.data.hashes import repeated, row_hashes
from moebench.data.overlap import rounded_copies
from moebench.data.roles import Role, Roles

_FEWEST_INPUTS = 20
_REFUTED = "Test rows equal training rows far more often than those equal each other."


@dataclass(frozen=True)
class Repeats:
    """What is left of some rows once the policy on their repeats has been applied."""

    kept: np.ndarray  # positions of the rows to use
    inputs: np.ndarray  # for each of those, a number from 0 that equal rows share
    are_kept_together: bool  # whether some rows share one, and a split must heed that
    caveat: str  # why the rows may not be independent draws; empty if nothing speaks against it

    @property
    def count(self) -> int:
        """Of the rows that equal an earlier one."""
        return len(self.inputs) - int(self.inputs.max()) - 1


def crowding(inputs: np.ndarray) -> str:
    """Why no split is fair that keeps the rows of each number together; empty if one is."""
    sizes = np.bincount(inputs)
    if sizes.max() >= max(3, len(inputs) / 10):
        return f"{sizes.max():,} of the {len(inputs):,} rows have the same features"
    if len(sizes) < min(_FEWEST_INPUTS, len(inputs) / 2):
        return f"the {len(inputs):,} rows have only {len(sizes)} different inputs"
    return ""


def resolve_repeats(
    features: Features,
    labels: np.ndarray,
    roles: Roles,
    policy: str,
    key: str,
    n_train: int | None = None,
) -> Repeats:
    """`policy` is the value of the setting `key`. The rows after `n_train` are a test file's."""
    everything, hashes = np.arange(len(labels)), row_hashes(features)
    aside = [at for at, column in roles.items() if column.role is not Role.LABEL]
    originals = _originals(features, hashes, aside, n_train) if n_train else everything
    if policy == "coincide":
        inputs = pd.factorize(hashes[originals])[0]
        is_refuted = n_train and _is_more_than_coincidence(inputs[:n_train], inputs[n_train:])
        return Repeats(everything, inputs, False, _REFUTED if is_refuted else "")

    kept, is_numeric = everything, labels.dtype.kind == "f"
    tags = _target_tags(labels, originals, n_train) if is_numeric else labels.astype(np.uint64)
    if policy == "copies":
        # A suspect column costs the strictness, but removes no row.
        sure = [at for at in aside if roles[at].role is Role.IDENTIFIER]
        sure = sure if len(sure) < features.shape[1] else []
        kept = np.flatnonzero(~repeated((hashes - row_hashes(features, sure))[originals] + tags))
    # Once the copies are gone, equal features with unlike labels are known to be separate records.
    tags = tags[kept] * np.uint64(policy == "copies")
    found, hidden_by = _but_for_keys(features, hashes, roles, originals[kept], tags)

    inputs = pd.factorize(found)[0]
    is_repeated = inputs.max() + 1 < len(inputs)
    if policy == "ignore" and (is_repeated or hidden_by):
        caveat = f"Rows repeat, and {key}=ignore lets them fall on both sides of a split."
    elif hidden_by and (policy == "copies" or not repeated(hashes[originals]).any()):
        caveat = (
            f"Some rows differ only in {cells.listing(hidden_by)}, and may be copies. Leave that "
            f"out if it is an identifier; {key}=coincide says that they are separate records."
        )
    elif is_repeated:
        caveat = f"Rows repeat, and may be copies ({key}=copies or coincide says which)."
    else:
        caveat = ""
    return Repeats(kept, inputs, is_repeated and policy != "ignore", caveat)


def _target_tags(targets: np.ndarray, originals: np.ndarray, n_train: int | None) -> np.ndarray:
    """A number that equal targets share, at any scale, and though a copy has lost digits."""
    if n_train:  # the side with the coarser steps may have been rounded to them
        steps = [np.diff(np.unique(side)) for side in np.split(targets, [n_train])]
        step = max((each.min() for each in steps if len(each)), default=0)
        is_copy = np.abs(targets - targets[originals]) <= 0.501 * step
        is_copy &= (np.arange(len(targets)) >= n_train) & (originals < n_train)
        targets = np.where(is_copy, targets[originals], targets)
    if np.abs(targets).max() < 1000 * np.ptp(targets):  # or else float32 would join unlike ones
        fractions, exponents = np.frexp(targets)
        targets = np.ldexp(fractions.astype(np.float32).astype(float), exponents)
    return pd.factorize(targets)[0].astype(np.uint64)


def _originals(
    features: Features, hashes: np.ndarray, aside: list[int], n_train: int
) -> np.ndarray:
    """For each row, the first that it equals, or the training row of which it is a rounded copy."""
    firsts = np.flatnonzero(~repeated(hashes))
    train, test = firsts[firsts < n_train], firsts[firsts >= n_train]
    copies, sources = rounded_copies(features, train, test, aside)
    firsts[np.searchsorted(firsts, copies)] = sources
    return firsts[pd.factorize(hashes)[0]]


def _is_more_than_coincidence(train: np.ndarray, test: np.ndarray) -> bool:
    """A new row meets its equal among the training rows as often as one of those does."""
    share = (np.bincount(train)[train] > 1).mean()
    noise = np.sqrt(2 * share * (1 - share) * len(test) * (1 + len(test) / len(train)))
    return bool(np.isin(test, train).sum() > share * len(test) + 4 * noise + 3)


def _but_for_keys(
    features: Features, hashes: np.ndarray, roles: Roles, rows: np.ndarray, tags: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The rows' hashes, and the columns that may hide copies by giving each a key of its own.

    Such columns are left out of the hashes if the rows then agree far more often than by chance.
    """
    suspects = [at for at, column in roles.items() if column.role is not Role.LABEL]
    sure = [at for at in suspects if roles[at].role not in (Role.SORTED, Role.VARIED)]
    others = [at for at in suspects if at not in sure]
    best, hiding = hashes[rows] + tags, set[int]()
    plain = most = int(repeated(best).sum())
    without_sure = hashes - row_hashes(features, sure)
    for some in dict.fromkeys([*((at,) for at in others), tuple(others)]):
        if not 0 < len(aside := {*sure, *some}) < features.shape[1]:
            continue
        loose = (without_sure - row_hashes(features, some))[rows] + tags
        if (count := int(repeated(loose).sum())) == plain:
            continue
        is_significant = count > 2 * _repeats_by_chance(features, aside, rows, loose) + 2
        if is_significant or len(some) <= 1:
            hiding |= aside
        if is_significant and count > most:
            best, most = loose, count
    return best, [roles[at].name for at in sorted(hiding)]


def _repeats_by_chance(
    features: Features, aside: Collection[int], rows: np.ndarray, hashes: np.ndarray
) -> int:
    """How many rows would repeat if half of their columns came from other rows."""
    half = row_hashes(features, np.setdiff1d(np.arange(features.shape[1]), list(aside))[::2])[rows]
    return int(repeated(hashes - half + np.random.default_rng(0).permutation(half)).sum())
