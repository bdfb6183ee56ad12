"""From a target column to two classes."""

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, did_you_mean
from moebench.data import cells
from moebench.data.settings import DataSettings

_MOST_CLASSES = 20  # a numeric target with more values than this is taken for a measurement


def label_key(label: str, match_case: bool = False) -> str:
    """Labels are one class if they differ only in case, spaces or a final dot, as in Adult."""
    text = cells.spelling(label)
    text = cells.spelling(text.removesuffix(".") or text).replace(" ", "")
    return text if match_case else text.casefold()


def to_signs(target: pd.Series, settings: DataSettings) -> tuple[np.ndarray, tuple[str, str]]:
    """-1 or +1 for each row, 0 where it has no label or is in neither class; the classes' names."""
    where = f"column {target.name!r}"
    if settings.target is None and settings.source == "file":
        where += " (the last one; dataset.target=COLUMN names another)"
    if cells.holds_numbers(target.dtype) and not settings.positive + settings.negative:
        _refuse_continuous(target, where)

    column = cells.to_categories(target, missing=(), match_case=settings.match_case)
    keys = [label_key(text, settings.match_case) for text in column.categories]
    names: dict[str, str] = {}
    for key, text in zip(keys, column.categories, strict=True):
        names.setdefault(key, text)
    if len(names) < 2:
        found = f"only the class {cells.listing(names.values())}" if names else "no labels"
        raise UserError(f"The target, {where}, has {found}; two classes are needed.")

    negative, positive = _choose(names, settings, where)
    sign_of = {**dict.fromkeys(negative, -1), **dict.fromkeys(positive, 1)}
    signs = np.array([*(sign_of.get(key, 0) for key in keys), 0], dtype=np.int8)[column.codes]
    return signs, (_class_name(negative, names), _class_name(positive, names))


def _refuse_continuous(target: pd.Series, where: str) -> None:
    values = target.dropna().unique()
    if len(values) > _MOST_CLASSES or (len(values) > 2 and (values % 1 != 0).any()):
        raise UserError(
            f"The target, {where}, looks continuous: {len(values):,} values from "
            f"{values.min():g} to {values.max():g}. moebench needs two classes: name a column of "
            "labels with dataset.target, or list one class's values in dataset.positive."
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
