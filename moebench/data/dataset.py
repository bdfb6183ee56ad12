"""A loaded data set: raw rows, their labels, any split of its own, and its preprocessing."""

import copy
import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.images import Image
from moebench.data.extent import Extent
from moebench.data.preprocessing import Preprocessor

Features: TypeAlias = pd.DataFrame | sparse.csr_array  # of float64 and categorical columns
Split = tuple[np.ndarray, np.ndarray]  # training rows, test rows
_MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Features
    labels: np.ndarray  # int64 positions in `classes`, or a regression's float64 targets
    classes: tuple[str, ...]  # of two, the negative one is first; a regression has none
    template: Preprocessor  # unfitted
    fixed_split: Split | None  # the same for every seed
    folds: tuple[Split, ...]  # one for each seed
    source_rows: np.ndarray  # each row's position in the source, some of whose rows may be left out
    caveats: tuple[str, ...] = ()  # why the rows may not be independent draws
    independence_tag: str = ""  # sets apart equal rows that differ in their caveats
    target: str = ""  # its name, if it has one
    range: tuple[float, float] | None = None  # of the target, where the user has given it
    groups: np.ndarray | None = None  # each row's, numbered from 0; no split parts one
    are_groups_named: bool = False  # by dataset.group; otherwise they are only equal rows
    repeats_ignored: int = 0  # rows that equal an earlier one, under dataset.repeats=ignore
    origins: tuple[str, ...] = ()  # names of its source that no dataset.* key changes
    image: Image = ()
    is_image_given: bool = False  # by the user; a built-in one follows from the rows
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_regression(self) -> bool:
        return not self.classes

    @property
    def has_fixed_split(self) -> bool:
        """Whether `test_size` is ignored."""
        return self.fixed_split is not None or bool(self.folds)

    @cached_property
    def extent(self) -> Extent:
        return Extent.of(self.features, self.template)

    def rows(self, indices: np.ndarray) -> Features:
        return take_rows(self.features, indices)

    def groups_among(self, rows: np.ndarray) -> np.ndarray | None:
        """Equal rows are numbered as the estimator would number them, given these rows alone."""
        if self.groups is None or self.are_groups_named:
            return None if self.groups is None else self.groups[rows]
        inputs, distinct = pd.factorize(self.groups[rows])
        return inputs if len(distinct) < len(rows) else None

    def preprocessor(self) -> Preprocessor:
        return copy.deepcopy(self.template)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a run's numbers; names, paths and formats do not."""
        digest = hashlib.sha256()

        def add(kind: str, values: np.ndarray, dtype: str) -> None:
            digest.update(f"{kind} {len(values)};".encode())
            digest.update(np.ascontiguousarray(values, dtype=dtype).data)

        scaling = (self.template.scale, float(self.template.divisor))
        shape = tuple(map(int, self.features.shape))
        tag = self.independence_tag or True
        digest.update(repr((shape, scaling, tag, len(self.folds))).encode())
        if self.is_regression:
            add("targets", self.labels, "<f8")
            add("range", np.array(self.range or ()), "<f8")
        elif len(self.classes) == 2:
            add("labels", 2 * self.labels - 1, "i1")
        else:
            add(f"labels of {len(self.classes)} classes", self.labels, "<i4")
        if self.is_image_given:
            add("image", np.array(self.image), "<i8")
        if sparse.issparse(self.features):
            add("starts", self.features.indptr, "<i8")
            add("columns", self.features.indices, "<i4")
            add("values", self.features.data, "<f8")
        else:
            for _, column in self.features.items():
                if column.dtype == "category":
                    add("categories", column.cat.codes.to_numpy(), "<i4")
                else:  # with one spelling for NaN, and one for zero
                    numbers = np.nan_to_num(column.to_numpy() + 0.0, nan=np.inf, copy=False)
                    add("numbers", numbers, "<f8")
        if self.groups is not None:
            add("groups", self.groups, "<i8")
        for train, test in [self.fixed_split] if self.fixed_split else self.folds:
            add("train", train, "<i8")
            add("test", test, "<i8")
        return digest.hexdigest()


def take_rows(features: Features | np.ndarray, indices: np.ndarray) -> Features:
    if not isinstance(features, pd.DataFrame):
        return features[indices]
    if len(indices) < _MANY_ROWS or set(features.dtypes) != {np.dtype(np.float64)}:
        return features.iloc[indices]
    numbers = np.empty((features.shape[1], len(indices)))  # one array, which nothing need join
    for taken, (_, column) in zip(numbers, features.items(), strict=True):
        taken[:] = column.to_numpy()[indices]
    return pd.DataFrame(numbers.T, features.index[indices], features.columns, copy=False)
