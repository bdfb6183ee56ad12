"""From a target column to classes."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, did_you_mean
from moebench.data import cells
from moebench.data.strays import find_stray, refuse_mislabels
from moebench.settings.data import DataSettings

MOST_NUMBERS = 20  # a numeric target with more values is a measurement, unless they number classes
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


def positions_among(y: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Each label's position, or -1 for a class that is new. Refuses labels of another kind."""
    codes, distinct = pd.factorize(y, use_na_sentinel=False)
    labels = distinct.tolist()
    places = [find_label(label, classes) for label in labels]
    new = [label for label, place in zip(labels, places, strict=True) if place is None]
    kinds = {isinstance(label, str) for label in classes}
    # Two labels or more, of which none is known, are rather the classes under other names.
    is_renamed = len(new) == len(labels) >= len(classes)
    for label in new:
        if is_renamed or pd.isna(label) or isinstance(label, str) not in kinds:
            raise UserError(f"y holds {label!r}, which is not in {sorted(classes)}.")
    return np.array([-1 if place is None else place for place in places], np.int64)[codes]


def _spelled_twice(labels: Iterable[object]) -> list[object]:
    """Among more than two labels, some that seem to be one class."""
    by_key: dict[str, list[object]] = {}
    for label in labels:
        by_key.setdefault(label_key(cells.tidy(label)), []).append(label)
    no, yes = ([by_key[key][0] for key in by_key if key in words] for words in _NO_AND_YES)
    answers = [no, yes] if no and yes and len(no + yes) == len(by_key) else []
    return next((alike for alike in [*by_key.values(), *answers] if len(alike) > 1), [])


def target_name(target: pd.Series, settings: DataSettings) -> str:
    """For a message, which says so if the column was a guess."""
    is_guess = settings.target is None and settings.source == "file"
    advice = " (the last one; dataset.target=COLUMN names another)"
    return f"column {target.name!r}{advice * is_guess}"


def to_classes(
    target: pd.Series,
    settings: DataSettings,
    place: Callable[[int], str] | None = None,
    n_train: int | None = None,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class from 0, or -1 where it has no label or is in none; the classes' names.

    `place` names a row whose label may be a mistake. The rows after `n_train` are a test file's.
    """
    where = target_name(target, settings)
    sides = settings.positive + settings.negative
    if not place and keeps_case(target, settings):
        settings = replace(settings, match_case=True)
    named = {label_key(text, settings.match_case) for text in sides + settings.listed_classes}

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
    labels.name = target.name
    if n_train:
        _compare_files(set(labels[:n_train]), set(labels[n_train:]), names, named, settings)
    is_rest_used = not (settings.classes or (settings.positive and settings.negative))
    is_two_class = sides or (labels.value_counts() > 2).sum() == 2
    if place and is_rest_used and is_two_class and (at := find_stray(labels, named)) is not None:
        raise UserError(
            f"The target, {where}, has the stray label {names[labels[at]]!r} in {place(at)}. Mend "
            "or delete the row. Or list the classes' labels in dataset.positive and "
            "dataset.negative, which leaves out the rows of any other."
            + " If it is a class, set dataset.classes=all."
            * (not sides)
        )

    classes = _choose(names, settings, where)
    if len(classes) > 2 and not settings.classes:
        refuse_mislabels(labels, names, f"The target, {where},", place)
    class_of = {key: number for number, its_keys in enumerate(classes) for key in its_keys}
    numbers = np.array([*(class_of.get(key, -1) for key in keys), -1], np.int64)[column.codes]
    return numbers, tuple(_class_name(its_keys, names) for its_keys in classes)


def classes_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the estimator's y: the sorted classes, and each row's position among them."""
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"y has one class, {cells.listing(classes)}; two are needed.")
    if len(classes) > 2 and (alike := _spelled_twice(classes.tolist())):
        raise UserError(
            f"y has the labels {cells.listing(alike)}, which seem to be one class. Spell them "
            "alike or, if they do differ, number the classes."
        )
    if y.dtype.kind == "f" and has_too_many_values(pd.Series(y)):
        raise UserError(
            f"y looks continuous: {len(classes):,} values from {y.min():g} to {y.max():g}. If each "
            "is a class, give them as integers or text; if not, use LDPMixtureRegressor."
        )
    if (at := find_stray(pd.Series(labels))) is not None:
        warnings.warn(
            f"y has {cells.listing([y[at]])} at position {at}, which is far rarer than the other "
            "classes. It is trained as a class; if it is a mistake, mend it.",
            stacklevel=3,
        )
    return classes, labels.astype(np.int64)


def real_labels(column: pd.Series, settings: DataSettings, is_declared: bool) -> set[str]:
    """Labels that are spelled like a gap, but are classes: `Na`, or `NA` beside `EU`."""
    if settings.missing:
        return set()
    counts = column.dropna().value_counts()
    counts = counts.groupby(list(map(cells.tidy, counts.index))).sum()
    named = {*settings.listed_classes, *settings.positive, *settings.negative}
    words = cells.real_words(pd.Series(counts.index.drop("", errors="ignore"))) | named
    others = counts[[not cells.looks_missing(label) for label in counts.index]]
    are_codes = all(label.isupper() for label in others.index)
    is_answer = not set.union(*_NO_AND_YES).isdisjoint(others.index.str.lower())
    if is_declared or (are_codes and not is_answer and any(len(c) == 2 for c in others.index)):
        return words | {"NA"}
    is_common = counts.get("NA", 0) >= others.median() / 2
    if are_codes and not is_answer and is_common and not named and others.index.str.len().max() > 1:
        if settings.classes:
            return words | {"NA"}
        raise UserError(
            f"The target, column {column.name!r}, has 'NA' in {counts['NA']:,} rows, beside "
            f"{cells.listing(others.index)}. If it is a class, set dataset.classes=all; if it "
            "means no label, set dataset.missing=NA."
        )
    return words


def keeps_case(declared: pd.Series, settings: DataSettings) -> bool:
    """Whether a source's own classes are taken as they are: two may be spelled in several ways."""
    keys = {label_key(cells.tidy(label)) for label in declared.dropna().unique()}
    return len(keys) > 2 and not settings.positive + settings.negative


def has_too_many_values(numbers: pd.Series) -> bool:
    """For classes, unless it counts them from 0 or 1 without a gap or a thin tail."""
    counts = numbers.value_counts().sort_index()
    if len(counts) <= MOST_NUMBERS:
        return False
    first = counts.index[0]
    is_count = first in (0, 1) and np.array_equal(counts.index, first + np.arange(len(counts)))
    return not (is_count and counts.min() >= max(5, counts.max() / 2))


def _compare_files(
    train: set[str], test: set[str], names: dict[str, str], named: set[str], settings: DataSettings
) -> None:
    """A label that only the test file has may be its spelling of one that it lacks."""
    new, absent = (
        [names[key] for key in names if key in own] for own in (test - train, train - test)
    )
    if new and absent and named.isdisjoint(test - train) and settings.classes != ("all",):
        shared = "do not share all their labels" if train & test & set(names) else "share no label"
        raise UserError(
            f"The files {shared}: {settings.path} has {cells.listing(absent)}, and "
            f"{settings.test_path} has {cells.listing(new)}. Spell the labels alike, or list all "
            "of each class's spellings in dataset.positive and dataset.negative."
            + " If each is a class of its own, set dataset.classes=all."
            * (len(train) > 2)
        )


def _choose(names: dict[str, str], settings: DataSettings, where: str) -> list[list[str]]:
    """The keys of each class's labels. Of two, the negative is first; an unset one is the rest."""

    def find(key: str, labels: Sequence[str]) -> list[str]:
        for label in labels:
            if label_key(label, settings.match_case) not in names:
                hint = did_you_mean(label, names.values())
                hint = hint or f" Its labels are {cells.listing(names.values(), 12)}."
                raise UserError(f"dataset.{key}: {where} has no label {label!r}.{hint}")
        chosen = {label_key(label, settings.match_case) for label in labels}
        return [key for key in names if key in chosen]

    if settings.classes:
        listed = [key for label in settings.listed_classes for key in find("classes", [label])]
        if len(set(listed)) < len(listed):
            raise UserError(
                "dataset.classes names a class twice. Labels that differ only in case are one, "
                "unless you set dataset.match_case=true."
            )
        listed = listed or sorted(names, key=cells.category_order)
        if len(listed) < 2:
            raise UserError(f"dataset.classes names one class of {where}; two are needed.")
        return [[key] for key in listed]
    negative, positive = find("negative", settings.negative), find("positive", settings.positive)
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
        return [[key] for key in sorted(names, key=cells.category_order)]
    rest = [key for key in names if key not in negative + positive]
    if not rest and not (negative and positive):
        side = "positive" if positive else "negative"
        raise UserError(f"dataset.{side} holds every label of {where}; leave some for the other.")
    return [negative or rest, positive or rest]


def _class_name(keys: list[str], names: dict[str, str]) -> str:
    shown = ", ".join(names[key] for key in keys[:6])
    return shown + (f" and {len(keys) - 6:,} more" if len(keys) > 6 else "")


def as_read_by_pandas(classes: tuple[str, ...]) -> list[Any]:
    """Labels from a file are text; a user who compares predictions with them has numbers."""
    if sorted(name.lower() for name in classes) == ["false", "true"]:
        return [name.lower() == "true" for name in classes]
    for kind in (int, float):
        with suppress(ValueError):
            numbers = [kind(name) for name in classes]
            if len(set(numbers)) == len(numbers) and np.isfinite(np.array(numbers, float)).all():
                return numbers
    return list(classes)
