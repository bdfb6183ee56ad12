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
from moebench.data.determination import agreement, ranks
from moebench.data.hashes import repeated, row_hashes

_MANY = 20  # values; fewer may all differ, or rise, by luck
_NEARLY_ALL = 0.95
_SCREENED_ROWS = 20_000
_SUBJECT = (
    "(patient|subj(ect)?|participant|person|user|customer|client|member|speaker|student|employee"
    "|household|account|session|animal|donor|specimen|sample|case|record)"
)
_ID_NAME = re.compile(
    r"^id\b|\b(id|identifier|uu?id|guid|mrn)$|^(p|e|pat|pt|usubj)id$|^unnamed \d+$"
    rf"|^{_SUBJECT} ?(id|no|nr|nbr|num|number|code|key|name)$"
)
_SUBJECT_NAME = re.compile(_SUBJECT)
_COUNTER_NAME = re.compile(
    r"\b(no|nr|nbr|serial)$|^(row ?)?(index|idx|key|ref|num(ber)?|names?|)$"
    r"|^(order|invoice|ticket|serial|phone|card|policy|claim|line|seq\w*|reg\w*) ?num(ber)?$"
)
# Values alone do not make these an id or a date.
_MEASURE_NAME = re.compile(
    r"\b(income|salary|wage|price|cost|amount|revenue|sales|balance|population|count|size|area"
    r"|length|distance|weight|mass|temperature|dose|duration)s?\b"
)


class Role(Enum):
    """What a column is, if it is no plain feature. The value completes "Column X …"."""

    IDENTIFIER = "looks like an identifier or a record number"
    DATE = "holds dates or times"
    RECURRING_ID = "looks like an id that recurs"
    LABEL = "equals the label"
    # These are features, of which some are suspect.
    PREDICTIVE = "holds whole numbers whose order alone settles the label, as a record number's can"
    AXIS = "steps through the rows, as a clock or a grid does"
    CLUSTERED = "has values whose rows share their target, as those of one day or subject do"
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
    if labels.dtype.kind != "f":
        return roles | label_columns(features, labels, names)
    return _for_regression(roles, features, labels, names)


def _for_regression(
    roles: Roles, features: Features, targets: np.ndarray, names: list[str] | None
) -> Roles:
    """A curve is often measured at even steps, of the year or of a dose, and these are no keys."""
    keys = {at: c for at, c in roles.items() if c.role in (Role.IDENTIFIER, Role.DATE)}
    is_all_keys = len(keys) == features.shape[1]
    for at, name, column in named_columns(features, names):
        if at in keys and column.dtype != "category" and not is_named_as_id(name):
            is_grid = keys[at].role is Role.IDENTIFIER and (column % 1 > 0).any()
            if is_grid or is_all_keys:
                roles[at] = keys.pop(at)._replace(role=Role.AXIS)
    if features.shape[1] - len(keys) <= 1:  # one feature may well determine its curve
        return roles
    # In a file that is sorted by its target, a record number is in the target's order too.
    return roles | _target_columns(features, targets, names) | keys


def role_of(name: str, column: pd.Series, n_train: int | None = None) -> Role | None:
    """By the column's own name and cells, which are float64 or categories."""
    words = _in_words(name)
    is_text = column.dtype == "category"
    values = column.cat.codes.replace(-1, np.nan).to_numpy() if is_text else column.to_numpy()
    own, tested = (side[side == side] for side in np.split(values, [n_train or len(values)]))
    is_id = is_named_as_id(name)
    head = own[:1000]
    is_whole = bool((head % 1 == 0).all())
    # Most columns end here, without a pass over all their cells.
    distinct = pd.unique(own if is_whole or is_id else own[:: len(own) // 1000 + 1])
    if len(distinct) < 2:
        return None
    spelled = column.cat.categories.to_numpy(object)[distinct.astype(int)] if is_text else distinct
    is_measured = not is_text and bool(_MEASURE_NAME.search(words))
    if are_dates(words, spelled, by_name_only=is_measured):
        return Role.DATE

    if is_id or (is_whole and _SUBJECT_NAME.fullmatch(words) and len(distinct) >= _MANY / 2):
        # Two files may each count their own rows from the same start.
        is_anew = len(tested) and _count_from_one_start(own, tested)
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
    if all_differ and not is_measured and (_COUNTER_NAME.search(words) or _counts(own)):
        return Role.IDENTIFIER
    if role := _role_by_order(words, own, is_whole):
        return Role.SORTED if is_measured else role
    return Role.VARIED if all_differ else None


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(_in_words(name)))


def _in_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _count_from_one_start(*sides: np.ndarray) -> bool:
    """A few of the rows may have been left out."""
    steps = [np.diff(side) for side in sides]
    are_counts = all((each > 0).all() and each.sum() <= 10 * len(each) for each in steps)
    return are_counts and abs(sides[0][0] - sides[1][0]) < _MANY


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
    if words == "time":
        return Role.DATE
    # A sorted measurement has ties, or thins out towards its ends. Record numbers keep their pace.
    pace, end = np.median(steps), max(10, len(steps) // 20)
    keeps_pace = max(np.median(steps[:end]), np.median(steps[-end:])) < 3 * pace
    is_counted = (steps > 0) if is_whole else np.isclose(steps, pace, rtol=1e-3, atol=0)
    return Role.IDENTIFIER if keeps_pace and is_counted.mean() >= _NEARLY_ALL else Role.SORTED


def label_columns(features: Features, labels: np.ndarray, names: list[str] | None) -> Roles:
    """Columns that spell the label anew: one alone, or one for each class but the last."""
    rows = screened_rows(len(labels))
    labels = pd.factorize(labels[rows])[0]
    sizes = np.bincount(labels)
    found, named = {}, set[int]()
    for at, name, column in named_columns(
        take_rows(features, rows), names, sizes.min() / len(rows)
    ):
        codes, distinct = pd.factorize(column)
        if len(distinct) > len(sizes) + 2:
            continue
        both = np.bincount(
            (codes + 1) * len(sizes) + labels, minlength=(len(distinct) + 1) * len(sizes)
        )
        both = both.reshape(-1, len(sizes))
        # Its gaps may be a value of their own, or mere gaps.
        classes = _named_classes(both) | _named_classes(both[1:] * (both[0].sum() < len(rows) / 2))
        if classes:
            found[at], named = Column(name, Role.LABEL), named | classes
    judged = sum(_is_beyond_luck(size, len(rows)) for size in sizes)
    return found if len(named) >= judged - 1 else {}


def _target_columns(features: Features, targets: np.ndarray, names: list[str] | None) -> Roles:
    """Columns that spell a numeric target anew: in other units, say, or as its logarithm."""
    if len(pd.unique(targets)) <= _MANY and (found := label_columns(features, targets, names)):
        return found
    rows, found = screened_rows(len(targets)), {}
    for at, name, column in named_columns(take_rows(features, rows), names):
        order = agreement(column, targets[rows])
        if order and order.untied >= _MANY and order.resolution >= 0.5 and order.is_exact:
            found[at] = Column(name, Role.LABEL)
    return found


def _named_classes(both: np.ndarray) -> set[int]:
    """Those that go with one value, but for a few errors. `both` counts [values, classes]."""
    errors = both.sum(0) + both.sum(1, keepdims=True) - 2 * both
    pairs = np.argwhere(errors <= 0.02 * np.minimum(both, both.sum() - both)).tolist()
    return {k for value, k in pairs if _is_beyond_luck(both[value, k], both.sum())}


def _is_beyond_luck(some: int, count: int) -> bool:
    """Whether there are a million ways to pick so many of the rows."""
    return math.comb(count, min(some, count - some, _MANY)) >= 10**6


def id_columns(features: Features, labels: np.ndarray, names: list[str] | None) -> Roles:
    """Ids under any name, as their labels show them. The rows must all differ."""
    rows, found = screened_rows(len(labels)), {}
    if labels.dtype.kind == "f" and np.ptp(labels) == 0:
        return {}
    is_numeric = labels.dtype.kind == "f"
    if is_numeric:  # two targets differ by a squared distance, scaled as for two even classes
        labels = ranks(labels)
        labels, chance, settled = labels / (2 * labels.std()), 0.5, 100
    else:
        chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()  # that two labels differ
        settled = 20
    for at, name, column in named_columns(features, names):
        sample = column.iloc[rows]
        codes, distinct = pd.factorize(sample, sort=True)
        if len(distinct) < _MANY:
            continue
        order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
        is_new, steps = np.diff(codes[order]) != 0, np.diff(labels[rows][order])
        differs = steps**2 if is_numeric else steps != 0
        # One pair for each value, so that a common one, as 0 often is, does not decide.
        within, between = differs[~is_new & np.r_[True, is_new[:-1]]], differs[is_new]
        is_text = column.dtype == "category"
        is_whole = not is_text and (distinct % 1 == 0).all()
        # Rows of one subject share their label, though neighbouring values do not.
        usual = chance / 8 if is_text else between.mean()
        is_shared = len(within) * (chance if is_text else usual) >= _MANY / 2
        if is_shared and within.mean() <= usual / 3 and _has_small_groups(column):
            is_measured = is_numeric and not (is_text or is_whole)
            found[at] = Column(name, Role.CLUSTERED if is_measured else Role.RECURRING_ID)
        elif is_whole and len(differs) * chance >= _MANY and differs.mean() <= chance / settled:
            found[at] = Column(name, Role.PREDICTIVE)
    return found


def _has_small_groups(column: pd.Series) -> bool:
    """Whether most values recur, and none is common, as a standard size or a sum of 0 is."""
    counts = column.value_counts()
    counts = counts[counts > 0]
    return bool(len(counts) < 0.6 * counts.sum() and counts.max() <= counts.sum() / 10)


def screened_rows(count: int) -> np.ndarray:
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
