"""Repeated rows, and whether they leave the rows independent draws.

The data cannot tell copies from coincidences, and either mistake gives a false bound: keeping
copies counts rows twice, and removing coincidences changes the distribution. So beyond a stray
few, only the user's word settles it.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import counted
from moebench.data import cells
from moebench.data.dataset import Features, Split, take_rows
from moebench.data.readers.columns import is_identifier, may_be_identifier

STRAY_SHARE = 0.01  # of the rows


@dataclass(frozen=True)
class Repeats:
    """What is left of some rows once the user's word on their repeats has been followed."""

    kept: np.ndarray  # positions of the rows to use
    hashes: np.ndarray  # of those rows, identifiers aside
    identifiers: dict[int, str]  # the columns that are left aside, by position
    doubt: str  # why the rows may not be independent draws; empty if nothing speaks against it


def settle_repeats(
    features: Features,
    labels: np.ndarray,
    word: str,
    key: str,
    deduplicate: bool = False,
    names: list[str] | None = None,
    n_train: int | None = None,
) -> Repeats:
    """`word` is the value of the setting `key`. `names` are those of a sparse matrix's columns.

    With `n_train`, the rows after so many are a test set that came separately.
    """
    identifiers, sure = _identifiers(features, names, n_train)
    hashes, kept = row_hashes(features, labels, identifiers), np.arange(len(labels))

    # Rows are doubted on a suspicion about a column, but are not removed on one.
    if word == "copies":
        kept = np.flatnonzero(~repeated(row_hashes(features, labels, sure)))
    elif deduplicate:
        kept = np.flatnonzero(~repeated(row_hashes(features, labels)))
    if word != "copies" and len(kept) < len(labels):
        doubt = (
            "Repeated rows were removed, which changes the distribution unless they are copies "
            f"({key}=copies says that they are)."
        )
    else:
        # A large set must not dilute the copies in a small one.
        sides = np.split(repeated(hashes[kept]), np.searchsorted(kept, [n_train or len(labels)]))
        doubt = _doubt_about(sides, word, key)
    return Repeats(kept, hashes[kept], identifiers, doubt)


def settle_test_rows(
    features: Features, labels: np.ndarray, training: Repeats | None, word: str, key: str
) -> tuple[np.ndarray, str]:
    """The rows to use and the doubt, for test rows that come later. They may repeat `training`."""
    own = settle_repeats(features, labels, word, key)
    if training is None:
        return own.kept, own.doubt
    hashes = row_hashes(take_rows(features, own.kept), labels[own.kept], training.identifiers)
    is_seen = np.isin(hashes, training.hashes)
    if word == "copies" and not is_seen.all():
        return own.kept[~is_seen], own.doubt
    return own.kept, own.doubt or _doubt_about([is_seen], word, key)


def _identifiers(
    features: Features, names: list[str] | None, n_train: int | None
) -> tuple[dict[int, str], set[int]]:
    """The columns that may be identifiers, by position, and those of them that surely are."""
    possible, sure = {}, set()
    for position, name, column in _filled_columns(features, names):
        # Each file may count its own rows from 1.
        sides = [column.iloc[:n_train], column.iloc[n_train:]] if n_train else [column]
        if any(may_be_identifier(name, side) for side in sides):
            possible[position] = name
            sure |= {position} if is_identifier(name, sides[0]) else set()
    # Some column must be left to tell rows apart.
    sure = sure if len(sure) < features.shape[1] else set()
    if len(possible) == features.shape[1]:
        possible = {position: possible[position] for position in sure}
    return possible, sure


def _doubt_about(sides: list[np.ndarray], word: str, key: str) -> str:
    """Each side says of its rows whether they repeat another. Empty if they pass as independent."""
    if word == "coincide" or all(side.sum() <= STRAY_SHARE * len(side) for side in sides):
        return ""
    if word == "copies":
        return (
            "Over 1% of the rows differ only in a column that may be an identifier, and were "
            "kept. If it is one, leave it out."
        )
    return (
        "Over 1% of the training or test rows repeat another row, and may be copies "
        f"({key}=copies or coincide says which)."
    )


def repeated(hashes: np.ndarray) -> np.ndarray:
    """Whether each row equals an earlier one."""
    return pd.Series(hashes).duplicated().to_numpy()


def row_hashes(features: Features, labels: np.ndarray, aside: Collection[int] = ()) -> np.ndarray:
    """64 bits for each row with its label, equal where the rows are but for the columns `aside`."""
    if sparse.issparse(features):
        terms = pd.util.hash_array(features.data.astype(np.float64))
        terms = pd.util.hash_array(terms + features.indices.astype(np.uint64))
        terms[(features.data == 0) | np.isin(features.indices, list(aside))] = 0
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        hashes = np.diff(running[features.indptr])
    else:
        hashes = np.zeros(len(labels), np.uint64)
        for position, (_, column) in enumerate(features.items()):
            if position in aside:
                continue
            if pd.api.types.is_numeric_dtype(column):  # one hash for 1, 1.0 and True, and for ±0
                terms = pd.util.hash_array(column.to_numpy(float, na_value=np.nan) + 0.0)
            else:
                terms = pd.util.hash_pandas_object(column, index=False).to_numpy()
            hashes = pd.util.hash_array(hashes) + terms
    return hashes + labels.astype(np.uint64)


def repeat_warnings(repeats: Repeats, word: str, split: Split | None) -> Iterator[str]:
    """For the command line, unless the user has said that the repeats are coincidences."""
    hashes = repeats.hashes
    sizes = pd.Series(hashes).value_counts(sort=False).to_numpy()
    n_rows, n_repeats = len(hashes), len(hashes) - len(sizes)
    if n_repeats == 0 or word == "coincide":
        return
    if split is None:
        seen = round(float(np.sum(sizes * (1 - 0.25 ** (sizes - 1.0)))) / 4)
        overlap = f"in a 75/25 split about {seen:,} of {math.ceil(n_rows / 4):,}"
    else:
        train, test = split
        overlap = f"{np.isin(hashes[test], hashes[train]).sum():,} of {len(test):,}"
    aside = ""
    if repeats.identifiers:
        columns = counted(len(repeats.identifiers), "possible identifier")
        aside = f" but for {columns} ({cells.listing(repeats.identifiers.values())})"
    advice = (
        "If they are copies, leave such a column out with dataset.drop."
        if word == "copies"
        else "If they are copies of one record, test losses flatter: dataset.repeats=copies keeps "
        "one of each. If they are separate records that happen to agree, dataset.repeats=coincide "
        "keeps them all."
    )
    yield (
        f"{n_repeats:,} of {n_rows:,} rows repeat an earlier row{aside}, and {overlap} test rows "
        f"repeat a training row. {advice}" + " Until then no bound is strict." * bool(repeats.doubt)
    )


def _filled_columns(
    features: Features, names: list[str] | None
) -> Iterator[tuple[int, str, pd.Series]]:
    """The position, name and cells of each column, or of a sparse matrix's well-filled ones."""
    if not sparse.issparse(features):
        yield from ((at, str(name), column) for at, (name, column) in enumerate(features.items()))
        return
    # An identifier differs between most rows, so the first thousand rule out nearly all columns.
    head = take_rows(features, np.arange(min(1000, features.shape[0])))
    filled = np.flatnonzero(np.bincount(head.indices) > head.shape[0] / 2)
    varied = filled[pd.DataFrame(head[:, filled].toarray()).nunique() > head.shape[0] / 2]
    columns = features[:, varied].tocsc()
    for slot, at in enumerate(varied.tolist()):
        name = names[at] if names else f"column_{at + 1}"
        yield at, name, pd.Series(columns[:, [slot]].toarray()[:, 0])
