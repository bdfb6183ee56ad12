"""Matching models and columns by their names, which may be of any hashable kind."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import pandas as pd

from moebench.core.errors import UserError

Names = list[Hashable]


def column_names(table: Any) -> Names | None:
    """None for an array."""
    return list(table.columns) if hasattr(table, "columns") else None


def places(wanted: Names, present: Names, subject: str) -> list[int]:
    """Where each of `wanted` stands in `present`, which must have it once."""
    found = defaultdict(list)
    for place, name in enumerate(present):
        found[_key(name)].append(place)
    for name in wanted:
        if (count := len(found[_key(name)])) != 1:
            raise UserError(
                f"{subject} goes by name, and has {name!r} {count} times among {present[:10]}. "
                "Name each model once, or pass an array to go by position."
            )
    return [found[_key(name)][0] for name in wanted]


def columns_named(table: Any, names: Names | None) -> Any:
    present = column_names(table)
    if names is None or present is None:
        return table
    return getattr(table, "iloc", table)[:, places(names, present, "predictions")]


def refuse_other_columns(table: Any, names: Names | None) -> None:
    present = column_names(table)
    if names is not None and present is not None and [*map(_key, names)] != [*map(_key, present)]:
        raise UserError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"{names[:10]}; got {present[:10]}."
        )


def _key(name: Any) -> Hashable:
    """NaN does not equal itself."""
    if isinstance(name, tuple):
        return tuple(map(_key, name))
    return None if pd.isna(name) is True else name
