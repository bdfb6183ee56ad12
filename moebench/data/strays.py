"""Labels that should not become classes of their own unless the user says so."""

import difflib
import itertools
import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.readers.rows import SUMMARY

_SHOWN_ROWS = 5
_MOST_COMPARED = 200  # labels, for their spellings
_HYPHEN = re.compile(r"(?<=\w)[-_](?=\w)")
_GAPS = (*cells.MISSING_NUMBER, "unknown", "missing", "-99", "-999", "-9999")
_REMEDIES = (
    "list the classes in dataset.classes, which leaves out the rows of any other. "
    "dataset.classes=all accepts every label as a class."
)


def find_stray(labels: pd.Series, named: Collection[str] = ()) -> int | None:
    """The position of a label far rarer than the classes, however many those are."""
    counts = labels.value_counts()
    is_rare = counts <= max(2, len(labels) / 1000)
    rare, common = counts[is_rare], counts[~is_rare]
    if len(common) < 2 or common.min() < 5 * rare.max() or rare.sum() > len(labels) / 5:
        return None
    is_stray = labels.isin(rare.index.difference(list(named)))
    return int(is_stray.argmax()) if is_stray.any() else None


def _respelled(counts: pd.Series) -> tuple[str, str] | None:
    """A word and a commoner one, if only hyphens differ, or it is far rarer and cut or mistyped."""
    words = [key for key in counts.nlargest(_MOST_COMPARED).index if not re.search(r"\d", key)]
    for common, rare in itertools.combinations(words, 2):
        is_close = common.startswith(rare) or difflib.get_close_matches(rare, [common], cutoff=0.85)
        is_close = is_close or sorted(rare) == sorted(common)
        if _HYPHEN.sub("", rare) == _HYPHEN.sub("", common) or (
            is_close and 5 * counts[rare] <= counts[common]
        ):
            return rare, common
    return None


def _of_another_kind(counts: pd.Series) -> str | None:
    """A word in a row or two among labels that are numbers, or a number among words."""
    is_number = np.array(list(map(cells.looks_numeric, counts.index)))
    odd = min(counts[is_number], counts[~is_number], key=pd.Series.sum)
    return odd.index[0] if 0 < odd.sum() <= 2 else None


def refuse_mislabels(
    labels: pd.Series, names: Mapping[str, str], subject: str, place: Callable[[int], str] | None
) -> None:
    """`labels` has the target's name and each row's key in `names`.

    `place` names a row. It is None where the source declares its classes, which are then no typos.
    """
    counts = labels.value_counts(sort=False)
    if (counts == 1).sum() > max(10, counts.sum() / 2):
        raise UserError(
            f"{subject} has {len(counts):,} different labels in {counts.sum():,} rows, so it holds "
            "no classes. Name a column of labels with dataset.target. A regression needs plain "
            "numbers, without a unit."
        )
    no_data = [
        key
        for key, name in names.items()
        if SUMMARY.fullmatch(name)
        or (name.casefold() in _GAPS and name not in ("NA", *cells.NEVER_GAPS))
        or cells.name_key(name) == cells.name_key(str(labels.name))
    ]
    # "average" may well be a grade, but then it is about as common as the others.
    no_data = [key for key in no_data if counts[key] < counts.drop(key).median() / 2]
    if place is None:
        return
    if no_data:
        key, fault = no_data[0], "a header, a total or a gap, not a class"
    elif pair := _respelled(counts):
        key, fault = pair[0], f"perhaps another spelling of {names[pair[1]]!r}"
    elif odd := _of_another_kind(counts):
        key, fault = odd, "a stray label, since the others are of another kind"
    else:
        return
    rows = np.flatnonzero(labels == key)
    shown = "; ".join(map(place, rows[:_SHOWN_ROWS]))
    raise UserError(
        f"{subject} has {names[key]!r} in {counted(len(rows), 'row')} ({shown}"
        f"{'; …' * (len(rows) > _SHOWN_ROWS)}): {fault}. Mend or delete such rows, or {_REMEDIES}"
    )
