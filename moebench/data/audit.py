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
_SCREENED_ROWS = 500  # of each class, in the first look for a leak


def rare_class_warnings(labels: np.ndarray, classes: tuple[str, str]) -> Iterator[str]:
    for sign, name in zip((-1, 1), classes, strict=True):
        if (count := int(np.sum(labels == sign))) < _RARE_CLASS:
            yield (
                f"Class {name!r} has only {counted(count, 'row')}, too few to split: a run "
                "may train or test without it. Add rows, or join classes with dataset.positive."
            )


def leak_warnings(features: Features, labels: np.ndarray, names: list[str] | None) -> Iterator[str]:
    """Columns that alone give the label, with errors under 1% of the smaller class."""
    by_class = [np.flatnonzero(labels == sign) for sign in (-1, 1)]
    smaller = min(map(len, by_class))
    if smaller < _RARE_CLASS:  # so few rows are told apart by luck
        return
    screened = np.concatenate([rows[:: math.ceil(len(rows) / _SCREENED_ROWS)] for rows in by_class])
    sample = take_rows(features, screened)
    if sparse.issparse(features):
        candidates = np.flatnonzero(np.bincount(features.indices) >= 0.99 * smaller)
        sample = pd.DataFrame(sample[:, candidates].toarray(), columns=candidates)
    leaks = {}
    for name, column in sample.items():
        if _least_errors(column, labels[screened]) <= 0.05 * min(smaller, _SCREENED_ROWS):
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
    """The errors of the best threshold or, for a column of few values, of the best look-up."""
    is_numeric = cells.holds_numbers(column.dtype)
    values = (column if is_numeric else column.cat.codes).to_numpy()
    distinct, codes = np.unique(values, return_inverse=True)
    positive = np.bincount(codes[labels > 0], minlength=len(distinct))
    negative = np.bincount(codes[labels < 0], minlength=len(distinct))
    errors = len(labels)
    if len(distinct) <= min(positive.sum(), negative.sum()) / 4:
        errors = np.minimum(positive, negative).sum()
    if is_numeric:
        wrong = np.cumsum(positive - negative) + negative.sum()
        errors = min(errors, wrong.min(), len(labels) - wrong.max())
    return int(errors)
