"""Which rows a run is fitted on, validated on and tested on, and with which labels."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.core.streams import Stream
from moebench.data.dataset import Dataset, Split
from moebench.data.hashes import repeated

_STRATIFIED = "The split is stratified, so its rows are not independent draws."
_NOISY = "With label_noise, the training rows do not follow the test rows' distribution."


class SplitRows(NamedTuple):
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Splitting:
    test_size: float = 0.25
    val_size: float = 0.0  # of the rows that are not tested on
    folds: int | None = None
    stratify: bool = False
    train_size: int | None = None  # how many of those rows are kept, validation rows included
    label_noise: float = 0.0  # the chance that a kept row gets the label of another class
    test_seed: int | None = None  # draws the test rows of every run, in place of its own seed

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Splitting":
        folds, kept = values.get("folds"), values.get("train_size")
        shared = values.get("test_seed")
        if shared is not None and folds is not None:
            raise UserError("test_seed gives all runs the same test rows, and folds does not.")
        test_size = checks.share("test_size", values["test_size"])
        if not test_size and folds is not None:
            raise UserError("test_size=0 fits once on all rows, and folds does not. Use either.")
        return cls(
            test_size,
            checks.share("val_size", values.get("val_size") or 0),
            None if folds is None else checks.whole(2)("folds", folds),
            checks.switch("stratify", values.get("stratify", False)),
            None if kept is None else checks.whole(2)("train_size", kept),
            checks.share("label_noise", values.get("label_noise") or 0),
            None if shared is None else checks.whole(0, 2**32 - 1)("test_seed", shared),
        )

    def settings(self, is_fixed: bool) -> dict[str, Any]:
        """The keys that have an effect, given whether the data comes with its own test rows."""
        tested = {"folds": self.folds} if self.folds else {"test_size": self.test_size}
        is_drawn = bool(self.test_size) and not is_fixed
        is_stratified = self.stratify and bool(self.val_size or self.train_size or is_drawn)
        settings = {
            "val_size": self.val_size,
            "stratify": is_stratified,
            "train_size": self.train_size,
            "label_noise": self.label_noise,
        }
        shared = {"test_seed": self.test_seed} if is_drawn and self.test_seed is not None else {}
        return ({} if is_fixed else tested) | {k: v for k, v in settings.items() if v} | shared

    def caveats(self, data: Dataset) -> list[str]:
        """Why a run's rows may not be independent draws from one distribution."""
        reasons = {"stratify": _STRATIFIED, "label_noise": _NOISY}
        applied = self.settings(data.has_fixed_split)
        return [*data.caveats, *(reason for key, reason in reasons.items() if key in applied)]

    def labels(self, data: Dataset, rows: SplitRows, seed: int) -> np.ndarray:
        """Every row's label, as the run sees it. Those of the test rows are never changed.

        The train and validation losses are measured against these, so under noise they can exceed
        the test loss.
        """
        if not self.label_noise:
            return data.labels
        random, classes = Stream.LABEL_NOISE.generator(seed), len(data.classes)
        is_changed = random.random(len(data.labels)) < self.label_noise
        is_changed[rows.test] = False
        return (data.labels + is_changed * random.integers(1, classes, len(is_changed))) % classes

    def split(self, data: Dataset, seed: int) -> SplitRows:
        for key in ("stratify", "label_noise"):
            if data.is_regression and getattr(self, key):
                raise UserError(f"{key} is for classes, and this is a regression. Leave it out.")
        if data.has_fixed_split and not self.test_size:
            raise UserError(
                "test_size=0 fits on all rows, but this data brings its own test rows. Put all "
                "rows in one file, or save a fit on its training rows: runs=1 save_models=true."
            )
        if data.has_fixed_split:
            train, test = _given_split(data, seed)
        elif not self.test_size:
            train, test = np.arange(len(data.labels)), np.arange(0)
        else:
            drawn_by = seed if self.test_seed is None else self.test_seed
            train, test = _with_copies(self._test, data, np.arange(len(data.labels)), drawn_by)
        if self.train_size:
            train = self._sample(data, train, self.train_size, seed)
        if not self.val_size:
            return SplitRows(train, train[:0], test)
        return SplitRows(*_with_copies(self._validation, data, train, seed), test)

    def _test(self, data: Dataset, rows: np.ndarray, seed: int) -> Split:
        if self.folds:
            return self._fold(data, rows, self.folds, *divmod(seed, self.folds), "folds")
        if self.stratify or data.are_groups_named:
            return self._held_out(data, rows, "test_size", seed)
        n_test = math.ceil(self.test_size * len(rows))
        if not 0 < n_test < len(rows):
            raise UserError(
                f"test_size={self.test_size} leaves none of the {len(rows):,} rows for "
                f"{'training' if n_test > 0 else 'testing'}; 0.25 would do."
            )
        order = rows[Stream.TEST_ROWS.generator(seed).permutation(len(rows))]
        return order[n_test:], order[:n_test]

    def _sample(self, data: Dataset, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Unless it is stratified, a seed's larger sample holds its smaller ones."""
        if count > len(rows):
            raise UserError(f"train_size={count}, but there are only {len(rows):,} training rows.")
        random = Stream.SAMPLE.generator(seed)
        if not self.stratify or count == len(rows):
            return random.permutation(rows)[:count]
        from sklearn.model_selection import StratifiedShuffleSplit

        splitter = StratifiedShuffleSplit(1, train_size=count, random_state=random.integers(2**32))
        ungrouped = replace(data, are_groups_named=False)
        return self._apply_splitter(splitter, ungrouped, rows, 0, "train_size")[0]

    def _validation(self, data: Dataset, rows: np.ndarray, seed: int) -> Split:
        """The rows that are fitted on, and the validation rows.

        Without strata or groups they are drawn and counted as the two parts of `certified` are, so
        that the validation bound and the split bound can be had on the same rows.
        """
        fitted = min(round(round(1 - self.val_size, 12) * len(rows)), len(rows) - 1)
        if fitted < 1:
            raise UserError(
                f"val_size={self.val_size} leaves none of the {len(rows):,} rows for training."
            )
        random = Stream.PARTS.generator(seed)
        if self.stratify or data.are_groups_named:
            return self._held_out(data, rows, "val_size", int(random.integers(2**32)))
        first, rest = random_parts(len(rows), [fitted], random, None)
        return rows[first], rows[rest]

    def _held_out(self, data: Dataset, rows: np.ndarray, key: str, seed: int) -> Split:
        """The rest of `rows`, and the share of them that `key` gives: by class or by group."""
        share = getattr(self, key)
        if math.ceil(share * len(rows)) >= len(rows):
            raise UserError(f"{key}={share} leaves none of the {len(rows):,} rows for training.")
        if data.are_groups_named and self.stratify:  # scikit-learn has this for folds alone
            rest, part = self._fold(data, rows, round(1 / min(share, 1 - share)), seed, 0, key)
            return (rest, part) if share <= 0.5 else (part, rest)
        from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

        kind = StratifiedShuffleSplit if self.stratify else GroupShuffleSplit
        return self._apply_splitter(kind(1, test_size=share, random_state=seed), data, rows, 0, key)

    def _fold(
        self, data: Dataset, rows: np.ndarray, folds: int, seed: int, fold: int, key: str
    ) -> Split:
        from sklearn import model_selection

        kind = f"{'Stratified' * self.stratify}{'Group' * data.are_groups_named}KFold"
        splitter = getattr(model_selection, kind)(folds, shuffle=True, random_state=seed)
        return self._apply_splitter(splitter, data, rows, fold, key)

    def _apply_splitter(
        self, splitter: Any, data: Dataset, rows: np.ndarray, number: int, key: str
    ) -> Split:
        groups = data.groups[rows] if data.groups is not None and data.are_groups_named else None
        try:
            rest, part = list(splitter.split(rows, data.labels[rows], groups))[number]
            if not (len(rest) and len(part)):
                raise ValueError("One side would be empty.")
        except ValueError as error:
            among = "" if groups is None else f" in {len(np.unique(groups)):,} groups"
            raise UserError(
                f"{key}={getattr(self, key)} cannot split {len(rows):,} rows{among}. {error}"
            ) from error
        return rows[rest], rows[part]


def _with_copies(
    divide: Callable[[Dataset, np.ndarray, int], Split], data: Dataset, rows: np.ndarray, seed: int
) -> Split:
    """Divides the different rows as a table without repeats would be. Their equals follow them."""
    if data.groups is None or data.are_groups_named:
        return divide(data, rows, seed)
    inputs = data.groups[rows]
    is_held_out = np.isin(inputs, data.groups[divide(data, rows[~repeated(inputs)], seed)[1]])
    return rows[~is_held_out], rows[is_held_out]


def _given_split(data: Dataset, seed: int) -> Split:
    if data.fixed_split is not None:
        return data.fixed_split
    if not 0 <= seed < len(data.folds):
        raise UserError(
            f"This task has {len(data.folds)} folds, and a run's seed picks its fold, so "
            f"there is none for seed {seed}. Keep seed + runs at most {len(data.folds)}."
        )
    return data.folds[seed]


def random_parts(
    count: int, sizes: Sequence[int], random: np.random.Generator, groups: np.ndarray | None
) -> list[np.ndarray]:
    """The positions of `count` rows in parts of these sizes, and then the rest.

    A group stays whole, so that with groups the sizes are met only roughly.
    """
    order, cuts = random.permutation(count), np.cumsum(sizes)
    if groups is not None:
        places = random.permutation(groups.max() + 1)[groups]
        order = order[np.argsort(places[order], kind="stable")]
        starts = np.flatnonzero(np.diff(places[order])) + 1
        if len(starts):
            nearest = starts[np.abs(starts[:, None] - cuts).argmin(0)]
            cuts = np.where(cuts < count, nearest, cuts)
    return np.split(order, cuts)
