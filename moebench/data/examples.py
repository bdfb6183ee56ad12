"""What a source yields: its rows and target, and what it knows about them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from moebench.core.images import Image
from moebench.data.dataset import Features, Split


@dataclass
class Examples:
    features: Features
    target: pd.Series
    stored_target: pd.Series | None = None  # a table's own cells, before they were read as labels
    problem: str = "auto"  # unless the source states it
    is_target_guessed: bool = False  # as the last column
    names: list[str] | None = None  # of sparse columns
    n_train: int | None = None  # the rows after these are the test rows of every run
    folds: tuple[Split, ...] = ()
    split_caveat: str = ""  # why its own split does not give independent draws
    divisor: float | None = None  # a scale known beforehand, used unless another is asked for
    decimal: str = "."
    place: Callable[[int], str] | None = None  # of a row in a user's file, to name a bad label
    groups: pd.Series | None = None
    chosen: Collection[str] = ()  # the columns whose kind the user has stated
    categorical: Collection[str] = ()  # those of them in dataset.categorical
    dropped: pd.DataFrame | None = None  # the columns of dataset.drop
    per_cent: Collection[str] = ()  # the columns whose signs were dropped
    dates: Collection[str] = ()  # the columns of dates that were made numbers
    layout: dict[str, Any] = field(default_factory=dict)  # of a user's table; see `Schema`
    image: Image = ()  # as the source or dataset.image states it
    origins: tuple[str, ...] = ()  # as a Dataset has them
    is_users: bool = False  # and not built in
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
