"""From a target column to two classes."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, did_you_mean
from moebench.data import cells
from moebench.data.settings import DataSettings

_MOST_CLASSES = 20  # a numeric target with more values than this is taken for a measurement
_NO_AND_YES = ({"0", "false", "f", "no", "n"}, {"1", "true", "t", "yes", "y"})


def label_key(label: str, match_case: bool = False) -> str:
    """Labels are one class if they differ only in case, spaces or a final dot, as in Adult."""
    text = cells.spelling(label)
    text = cells.spelling(text.removesuffix(".") or text).replace(" ", "")
    return text if match_case else text.casefold()


def find_label(label: object, classes: Sequence[object], match_case: bool = False) -> int | None:
    """The position of the class that has the label's spelling, or else its value."""
    if label in classes:
        return classes.index(label)
    wanted, *keys = (
        cells.value_key(label_key(cells.tidy(c), match_case)) for c in (label, *classes)
    )
    return keys.index(wanted) if keys.count(wanted) == 1 else None


def find_stray(labels: pd.Series, named: Collection[str] = ()) -> int | None:
    """The position of a label far rarer than the classes, however many those are."""
    counts = labels.value_counts()
    is_rare = counts <= max(2, len(labels) / 1000)
    rare, common = counts[is_rare], counts[~is_rare]
    if len(common) < 2 or common.min() < 5 * rare.max() or rare.sum() > len(labels) / 5:
        return None
    is_stray = labels.isin(rare.index.difference(list(named)))
    return int(is_stray.argmax()) if is_stray.any() else None


def to_signs(
    target: pd.Series,
    settings: DataSettings,
    place: Callable[[int], str] | None = None,
    n_train: int | None = None,
) -> tuple[np.ndarray, tuple[str, str]]:
    """-1 or +1 for each row, 0 where it has no label or is in neither class; the classes' names.

    `place` names a row whose label may be a slip. The rows after `n_train` are a test file's.
    """
    where = f"column {target.name!r}"
    if settings.target is None and settings.source == "file":
        where += " (the last one; dataset.target=COLUMN names another)"
    named = {label_key(text, settings.match_case) for text in settings.positive + settings.negative}
    is_numeric = cells.holds_numbers(target.dtype) and not named
    if is_numeric and target.nunique() > _MOST_CLASSES:
        raise _continuous(target, where)

    column = cells.to_categories(target, missing=(), match_case=settings.match_case)
    keys = [label_key(text, settings.match_case) for text in column.categories]
    names: dict[str, str] = {}
    for key, text in zip(keys, column.categories, strict=True):
        other = names.setdefault(key, text)
        if other != text and cells.DIGITS.fullmatch(other) and cells.DIGITS.fullmatch(text):
            raise UserError(
                f"The target, {where}, has the labels {other!r} and {text!r}, which are one "
                "number. Spell them alike, or give such codes a letter."
            )
    if len(names) < 2:
        found = f"only the class {cells.listing(names.values())}" if names else "no labels"
        raise UserError(f"The target, {where}, has {found}; two classes are needed.")

    labels = pd.Series(np.array([*keys, None], dtype=object)[column.codes], dtype=object)
    if n_train:
        _compare_files(set(labels[:n_train]), set(labels[n_train:]), names, named, settings)
    is_rest_used = not (settings.positive and settings.negative)
    if place and is_rest_used and (at := find_stray(labels, named)) is not None:
        raise UserError(
            f"The target, {where}, has the stray label {names[labels[at]]!r} in {place(at)}. Mend "
            "or delete the row. Or list the classes' labels in dataset.positive and "
            "dataset.negative, which leaves out the rows of any other."
        )
    if is_numeric and len(names) > 2 and (target % 1 > 0).any():
        raise _continuous(target, where)

    negative, positive = _choose(names, settings, where)
    sign_of = {**dict.fromkeys(negative, -1), **dict.fromkeys(positive, 1)}
    signs = np.array([*(sign_of.get(key, 0) for key in keys), 0], dtype=np.int8)[column.codes]
    return signs, (_class_name(negative, names), _class_name(positive, names))


def _continuous(target: pd.Series, where: str) -> UserError:
    return UserError(
        f"The target, {where}, looks continuous: {target.nunique():,} values from "
        f"{target.min():g} to {target.max():g}. moebench needs two classes: name a column of "
        "labels with dataset.target, or list one class's values in dataset.positive."
    )


def _compare_files(
    train: set[str], test: set[str], names: dict[str, str], named: set[str], settings: DataSettings
) -> None:
    """A label that only the test file has may be its spelling of one that it lacks."""
    new, absent = (
        [names[key] for key in names if key in own] for own in (test - train, train - test)
    )
    if new and absent and named.isdisjoint(test - train):
        shared = "do not share all their labels" if train & test & set(names) else "share no label"
        raise UserError(
            f"The files {shared}: {settings.path} has {cells.listing(absent)}, and "
            f"{settings.test_path} has {cells.listing(new)}. Spell the labels alike, or list all "
            "of each class's spellings in dataset.positive and dataset.negative."
        )


def _choose(
    names: dict[str, str], settings: DataSettings, where: str
) -> tuple[list[str], list[str]]:
    """The keys of the negative labels and of the positive ones. An unset side is all the rest."""

    def find(side: str) -> list[str]:
        for label in getattr(settings, side):
            if label_key(label, settings.match_case) not in names:
                hint = did_you_mean(label, names.values())
                hint = hint or f" Its labels are {cells.listing(names.values(), 12)}."
                raise UserError(f"dataset.{side}: {where} has no label {label!r}.{hint}")
        chosen = {label_key(label, settings.match_case) for label in getattr(settings, side)}
        return [key for key in names if key in chosen]

    negative, positive = find("negative"), find("positive")
    if both := [names[key] for key in negative if key in positive]:
        raise UserError(f"dataset.positive and dataset.negative both hold {cells.listing(both)}.")
    no, yes = ([key for key in names if key in words] for words in _NO_AND_YES)
    is_settled = (negative and positive) or (negative or positive) in (no, yes)
    if len(no + yes) == len(names) > 2 and no and yes and not is_settled:
        raise UserError(
            f"The target, {where}, spells its classes in several ways. To join them, set "
            f"dataset.positive=[{','.join(yes)}] dataset.negative=[{','.join(no)}]."
        )
    if not negative and not positive:
        if len(names) > 2:
            raise UserError(
                f"The target, {where}, has {len(names):,} classes: "
                f"{cells.listing(names.values(), 12)}. Set dataset.positive to a label or a list "
                "to tell it from the rest, and dataset.negative too to use only some of the rest."
            )
        positive = [max(names, key=cells.category_order)]
    rest = [key for key in names if key not in negative + positive]
    if not rest and not (negative and positive):
        side = "positive" if positive else "negative"
        raise UserError(f"dataset.{side} holds every label of {where}; leave some for the other.")
    return negative or rest, positive or rest


def _class_name(keys: list[str], names: dict[str, str]) -> str:
    shown = ", ".join(names[key] for key in keys[:6])
    return shown + (f" and {len(keys) - 6:,} more" if len(keys) > 6 else "")
