"""Warnings about what ruins a benchmark. They change no row and no column."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import counted
from moebench.data import cells
from moebench.data.dataset import Features, take_rows

_RARE_CLASS = 16  # a random quarter of the rows misses this many one time in a hundred
_SCREENED_ROWS = 1000  # of all classes, in the first look for a leak


def rare_class_warnings(labels: np.ndarray, classes: tuple[str, ...]) -> Iterator[str]:
    counts = np.bincount(labels, minlength=len(classes))
    rare = np.flatnonzero(counts < _RARE_CLASS)
    subjects = [f"Class {classes[at]!r} has only {counted(int(counts[at]), 'row')}" for at in rare]
    if len(rare) > 2:
        names = cells.listing(classes[at] for at in rare)
        subjects = [f"Each of the classes {names} has under {_RARE_CLASS} rows"]
    for subject in subjects:
        yield (
            f"{subject}, too few to split: a run may train or test without it. Add rows, join "
            "classes with dataset.positive, or list the others in dataset.classes."
        )


def untrained_class_warnings(labels: np.ndarray, classes: tuple[str, ...]) -> Iterator[str]:
    """`labels` are those of training rows that are the same in every run."""
    if absent := [classes[at] for at in np.setdiff1d(np.arange(len(classes)), labels)]:
        yield (
            f"Only the test rows have {cells.listing(absent)}, which no model can learn. If that "
            "is another class's label, spell them alike."
        )


def leak_warnings(features: Features, labels: np.ndarray, names: list[str] | None) -> Iterator[str]:
    """Columns that alone give the label, with errors under 1% of the second largest class."""
    sizes = np.bincount(labels, minlength=2)
    smaller, each = np.sort(sizes)[-2], max(_RARE_CLASS, _SCREENED_ROWS // len(sizes))
    if smaller < _RARE_CLASS:  # so few rows are told apart by luck
        return
    by_class = [np.flatnonzero(labels == label) for label in np.flatnonzero(sizes)]
    screened = np.concatenate([rows[:: math.ceil(len(rows) / each)] for rows in by_class])
    sample = take_rows(features, screened)
    if sparse.issparse(features):
        candidates = np.flatnonzero(np.bincount(features.indices) >= 0.99 * smaller)
        sample = pd.DataFrame(sample[:, candidates].toarray(), columns=candidates)
    leaks = {}
    for name, column in sample.items():
        if _least_errors(column, labels[screened]) <= 0.05 * min(smaller, each):
            if sparse.issparse(features):
                whole = pd.Series(features[:, [name]].toarray()[:, 0])
                name = names[name] if names else f"column_{name + 1}"
            else:
                whole = features[name]
            if (errors := _least_errors(whole, labels)) <= 0.01 * smaller:
                leaks[name] = len(labels) - errors
    if leaks:
        name, *others = sorted(leaks, key=lambda name: -leaks[name])
        yield (
            f"Column {name!r} alone gives the label of {leaks[name]:,} of {len(labels):,} rows"
            + (f", and so nearly do {cells.listing(others)}" if others else "")
            + ". If it is not known before the label, the losses mean nothing: leave it out with "
            "dataset.drop."
        )


def _least_errors(column: pd.Series, labels: np.ndarray) -> int:
    """The errors of the best thresholds or, for a column of few values, of the best look-up."""
    is_numeric = cells.holds_numbers(column.dtype)
    values = (column if is_numeric else column.cat.codes).to_numpy()
    distinct, codes = np.unique(values, return_inverse=True)
    sizes, errors = np.bincount(labels, minlength=2), len(labels)
    if len(distinct) <= max(np.sort(sizes)[-2] / 4, len(sizes)):
        table = np.bincount(codes * len(sizes) + labels, minlength=len(distinct) * len(sizes))
        errors -= table.reshape(len(distinct), -1).max(1).sum()
    if is_numeric and len(sizes) == 2:
        wrong = np.cumsum(np.bincount(codes, 2 * labels - 1)) + sizes[0]
        errors = min(errors, wrong.min(), len(labels) - wrong.max())
    elif is_numeric:  # a stretch of values for each class, in the order of their mean ranks
        places = (np.bincount(labels, codes) / sizes.clip(1)).argsort().argsort()[labels]
        errors = min(errors, np.sum(places[np.lexsort((-places, codes))] != np.sort(places)))
    return int(errors)
