"""Warnings about what ruins a regression. They change no row and no column."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.dataset import Dataset, take_rows
from moebench.data.determination import agreement
from moebench.data.roles import Role, is_named_as_id, named_columns, role_of, screened_rows

_LABEL_NAME = re.compile(r"(class)?label|class|target|outcome|response|diagnosis|y")
_GAP_CODES = (-99, -999, -9999, -99999, 999, 9999, 99999, 999999)
_SCREENED_ROWS = 5000
_FEWEST_ROWS = 16  # fewer fall in order by luck
_MOST_TERMS = 200  # columns, in the search for a sum


def about_guessed_target(data: Dataset) -> Iterator[str]:
    """Any last column of numbers would load, be it a feature or an id. Refuses a plain id."""
    subject = f"The last column, {data.target!r},"
    advice = "Name the target with dataset.target, even if it is this one."
    if is_named_as_id(data.target):
        raise UserError(f"{subject} would be the target, but is named as an id is. {advice}")
    role = role_of(data.target, pd.Series(data.labels))
    if role in (Role.IDENTIFIER, Role.DATE, Role.RECURRING_ID):
        yield f"{subject} is the target of a regression, but it {role.value}. {advice}"
    elif not (sparse.issparse(data.features) or _LABEL_NAME.fullmatch(cells.name_key(data.target))):
        likelier = [name for name in data.features if _LABEL_NAME.fullmatch(cells.name_key(name))]
        if likelier:
            yield (
                f"{subject} is the target of a regression, and {cells.listing(likelier[:1])} is a "
                f"feature. {advice}"
            )


def about_values(data: Dataset) -> Iterator[str]:
    """Refuses a range that holds no target."""
    targets = data.labels
    if data.range:
        setting = "dataset.range=[{:g},{:g}]".format(*data.range)
        span = f"which run from {targets.min():g} to {targets.max():g}"
        if (outside := _count_outside(targets, *data.range)) == len(targets):
            raise UserError(f"{setting} holds none of the targets, {span}. Give it in their units.")
        if outside:
            yield (
                f"{setting} leaves out {outside:,} of the {len(targets):,} targets, {span}. The "
                "certificates concern the target clipped to that range."
            )
    is_code = np.isin(targets, _GAP_CODES)
    if len(rest := targets[~is_code]) and (width := np.ptp(rest)):
        is_far = is_code & ((targets < rest.min() - width) | (targets > rest.max() + width))
        for code, count in zip(*np.unique(targets[is_far], return_counts=True), strict=True):
            yield (
                f"The target is {code:g} in {counted(int(count), 'row')}, far from all others. If "
                f"that means no value, set dataset.missing={code:g}."
            )
    if data.fixed_split:
        train, test = (targets[side] for side in data.fixed_split)
        sizes = [np.abs(side).mean() for side in (train, test)]
        outside = _count_outside(test, train.min(), train.max())
        if outside > len(test) / 2 or (len(test) >= _FEWEST_ROWS and sizes[0] > 50 * sizes[1]):
            yield (
                f"The test targets run from {test.min():g} to {test.max():g}, and the training "
                f"targets from {train.min():g} to {train.max():g}. Are they in the same units?"
            )


def _count_outside(targets: np.ndarray, low: float, high: float) -> int:
    return int(np.sum((targets < low) | (targets > high)))


def about_leaks(data: Dataset, names: list[str] | None) -> Iterator[str]:
    """A column that alone all but gives the target or its band, or several that add up to it."""
    rows = screened_rows(len(data.labels))[:_SCREENED_ROWS]
    targets, leaks, terms = data.labels[rows], [], dict[str, np.ndarray]()
    for _, name, column in named_columns(take_rows(data.features, rows), names):
        order = agreement(column, targets)
        if order and order.untied >= _FEWEST_ROWS and (order.is_exact or order.correlation > 0.999):
            leaks.append(name)
        if column.dtype != "category" and len(terms) < _MOST_TERMS and column.notna().mean() > 0.9:
            terms[name] = column.to_numpy()
    if leaks:
        found = f"The target rises or falls with column {cells.listing(leaks)} in nearly every row"
    elif summands := _summands(pd.DataFrame(terms), targets):
        found = f"The target is a weighted sum of the columns {cells.listing(summands)}"
    else:
        return
    yield (
        f"{found}. If that is not known before the target, the losses mean nothing: leave it out "
        "with dataset.drop."
    )


def _summands(terms: pd.DataFrame, targets: np.ndarray) -> list[str]:
    """The columns of a linear fit that leaves no residual but rounding."""
    terms = terms.dropna()
    if terms.empty or len(terms) < 2 * terms.shape[1] + _FEWEST_ROWS:
        return []
    table = np.column_stack([terms, targets[terms.index]])
    table = table / np.abs(table).max(0).clip(np.finfo(float).tiny)  # so that no square overflows
    table = (table - table.mean(0)) / np.where(np.ptp(table, axis=0), table.std(0), np.inf)
    weights = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=None)[0]
    is_exact = np.std(table[:, :-1] @ weights - table[:, -1]) < 1e-4
    return list(terms.columns[np.abs(weights) > 1e-3]) if is_exact else []
