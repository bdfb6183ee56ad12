"""Each column's role: a feature, or something that gives the label away. All rules are here."""

import math
import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.data.dataset import Features, take_rows
from moebench.data.dates import are_dates
from moebench.data.hashes import repeated, row_hashes

_MANY = 20  # values; fewer may all differ, or rise, by luck
_NEARLY_ALL = 0.95
_SCREENED_ROWS = 20_000
_SUBJECT = (
    "(patient|subject|participant|person|user|customer|client|member|speaker|student|employee"
    "|household|account|session|animal|donor|specimen|sample|case|record)"
)
_ID_NAME = re.compile(
    rf"^id\b|\b(id|uu?id|guid|mrn)$|^{_SUBJECT} ?(id|no|nr|num|number|code|key)$|^unnamed \d+$"
)
_SUBJECT_NAME = re.compile(_SUBJECT)
_COUNTER_NAME = re.compile(r"\b(no|nr|num|number|serial)$|^(row ?)?(index|idx|key|ref|names?|)$")
_CLOCK_NAME = re.compile(r"\btime\b")


class Role(Enum):
    """What a column is, if it is no plain feature. The value completes "Column X …"."""

    IDENTIFIER = "looks like an identifier or a record number"
    DATE = "holds dates or times"
    RECURRING_ID = "looks like an id that recurs"
    LABEL = "equals the label"
    # The last two are features, unless the rows show otherwise.
    SORTED = "is in order from row to row, as a clock is"
    VARIED = "holds whole numbers that nearly all differ"


class Column(NamedTuple):
    name: str
    role: Role


Roles = dict[int, Column]  # by position


def find_roles(
    features: Features,
    labels: np.ndarray,
    names: list[str] | None = None,
    n_train: int | None = None,
) -> Roles:
    """`names` are a sparse matrix's. The rows after `n_train` are a test file's."""
    hashes, roles = row_hashes(features), {}
    first = np.flatnonzero(~repeated(hashes))
    for at, name, column in named_columns(features, names):
        role = role_of(name, column, n_train)
        if role in (None, Role.RECURRING_ID, Role.SORTED) and len(first) < len(labels):
            # A copy of a row repeats its id. But where this column alone tells the rows apart,
            # its values differ between the distinct rows whatever it is.
            cut = n_train and int(np.searchsorted(first, n_train))
            among_distinct = role_of(name, column.iloc[first], cut)
            if among_distinct not in (None, role):
                others = (hashes - row_hashes(features, [at]))[first]
                role = among_distinct if repeated(others).mean() < 0.5 else role
        if role:
            roles[at] = Column(name, role)
    return roles | label_columns(features, labels, names)


def role_of(name: str, column: pd.Series, n_train: int | None = None) -> Role | None:
    """By the column's own name and cells, which are float64 or categories."""
    words = _in_words(name)
    is_text = column.dtype == "category"
    values = column.cat.codes.replace(-1, np.nan).to_numpy() if is_text else column.to_numpy()
    own, tested = (side[side == side] for side in np.split(values, [n_train or len(values)]))
    is_id = bool(_ID_NAME.search(words))
    head = own[:1000]
    is_whole = bool((head % 1 == 0).all())
    # Most columns end here, without a pass over all their cells.
    distinct = pd.unique(own if is_whole or is_id else own[:: len(own) // 1000 + 1])
    if len(distinct) < 2:
        return None
    spelled = column.cat.categories.to_numpy(object)[distinct.astype(int)] if is_text else distinct
    if are_dates(words, spelled):
        return Role.DATE

    if is_id or (is_whole and _SUBJECT_NAME.fullmatch(words) and len(distinct) >= _MANY / 2):
        # Two files may each count their own rows from the same start.
        is_anew = all((side == own[0] + np.arange(len(side))).all() for side in (own, tested))
        rows = own if is_anew else np.concatenate([own, tested])
        if not repeated(rows).any():
            return Role.IDENTIFIER
        return Role.RECURRING_ID if len(distinct) > 2 else None
    if len(distinct) < _MANY:
        return None
    all_differ = is_whole and len(distinct) >= _NEARLY_ALL * max(
        len(own), len(values[:n_train]) / 2
    )
    if is_text:
        return Role.IDENTIFIER if all_differ else None
    if all_differ and (_COUNTER_NAME.search(words) or _counts(own)):
        return Role.IDENTIFIER
    return _role_by_order(words, own, is_whole) or (Role.VARIED if all_differ else None)


def _in_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _counts(numbers: np.ndarray) -> bool:
    """Whether whole numbers lie so close that, were they measured, many would coincide."""
    gaps = np.diff(np.sort(numbers))
    step = np.median(gaps[gaps > 0]) if gaps.any() else math.inf
    return step <= 10 and (gaps == 0).sum() + 1 <= len(numbers) / step / _MANY


def _role_by_order(words: str, numbers: np.ndarray, is_whole: bool) -> Role | None:
    steps = np.diff(numbers)
    steps = -steps if (steps < 0).sum() > (steps > 0).sum() else steps
    if (steps < 0).sum() > (1 - _NEARLY_ALL) * (steps > 0).sum():
        return None
    if len(pd.unique(numbers)) < len(numbers) / 5:  # hours of the day, or a table sorted by age
        return None if (steps < 0).any() else Role.SORTED
    if _CLOCK_NAME.search(words):
        return Role.DATE
    # A sorted measurement has ties, or thins out towards its ends. Record numbers keep their pace.
    pace, end = np.median(steps), max(10, len(steps) // 20)
    keeps_pace = max(np.median(steps[:end]), np.median(steps[-end:])) < 3 * pace
    is_counted = (steps > 0) if is_whole else np.isclose(steps, pace, rtol=1e-3, atol=0)
    return Role.IDENTIFIER if keeps_pace and is_counted.mean() >= _NEARLY_ALL else Role.SORTED


def is_saved_index(name: str, numbers: np.ndarray, has_header: bool) -> bool:
    """Whether a file's leading column of numbers counts its rows, as pandas and R save them."""
    is_named = re.fullmatch(r"(?i)index|level_0|rownames?|row|#|x|v1|\.\.\.1", name)
    counts = len(numbers) >= 5 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return counts and bool(is_named or not has_header)


def label_columns(features: Features, labels: np.ndarray, names: list[str] | None) -> Roles:
    """Columns that spell the label anew: one alone, or one for each class but the last."""
    classes, sizes = np.unique(labels, return_counts=True)
    judged = classes[sizes >= _MANY / 2]
    rows = _screened(len(labels))
    found, named = {}, set[int]()
    for at, name, column in named_columns(
        take_rows(features, rows), names, sizes.min() / len(labels)
    ):
        codes, distinct = pd.factorize(column)
        # A copy of the label may have gaps, and a few slips.
        known = codes >= 0
        if not 2 <= len(distinct) <= len(classes) + 2 or known.mean() < 0.5:
            continue
        cells = codes[known] * (classes[-1] + 1) + labels[rows][known]
        both = np.bincount(cells, minlength=len(distinct) * (classes[-1] + 1))
        both = both.reshape(len(distinct), -1)
        errors = both.sum(0) + both.sum(1, keepdims=True) - 2 * both
        is_named = (both >= _MANY / 2) & (errors <= 0.02 * np.minimum(both, known.sum() - both))
        if is_named.any():
            found[at] = Column(name, Role.LABEL)
            named.update(np.flatnonzero(is_named.any(0)).tolist())
    return found if len(judged) > 1 and len(named) >= len(judged) - 1 else {}


def subject_columns(features: Features, labels: np.ndarray, names: list[str] | None) -> Roles:
    """Ids that recur, whatever their name: many values, each with one label, in no order.

    The rows must all differ, or their copies would show the same.
    """
    rows = _screened(len(labels))
    labels, found = labels[rows], {}
    chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()  # that two labels differ
    for at, name, column in named_columns(take_rows(features, rows), names):
        codes, distinct = pd.factorize(column, sort=True)
        if len(distinct) < _MANY or (column.count() - len(distinct)) * chance < _MANY:
            continue
        order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
        is_same, differs = np.diff(codes[order]) == 0, np.diff(labels[order]) != 0
        is_unordered = column.dtype == "category" or differs[~is_same].mean() > chance / 2
        if is_unordered and differs[is_same].mean() <= chance / 50:
            found[at] = Column(name, Role.RECURRING_ID)
    return found


def _screened(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:_SCREENED_ROWS]


def named_columns(
    features: Features, names: list[str] | None, least_filled: float = 0.5
) -> Iterator[tuple[int, str, pd.Series]]:
    """The position, name and cells of each column; of a sparse matrix, of the fullest ones."""
    if not sparse.issparse(features):
        yield from ((at, str(name), column) for at, (name, column) in enumerate(features.items()))
        return
    # Making more than these dense would cost far more than the non-zeros do.
    filled = np.bincount(features.indices) / features.shape[0]
    fullest = np.flatnonzero(filled >= max(0.9 * least_filled, 0.02))
    columns = features[:, fullest].tocsc()
    for slot, at in enumerate(fullest.tolist()):
        cells = np.zeros(features.shape[0])
        some = slice(*columns.indptr[slot : slot + 2])
        cells[columns.indices[some]] = columns.data[some]
        yield at, names[at] if names else f"column_{at + 1}", pd.Series(cells, copy=False)
