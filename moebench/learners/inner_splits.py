"""The splits that a rival makes of its training rows: its `cv`, and its early stopping."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from moebench.core.errors import ComponentError, UserError
from moebench.data.dataset import Split
from moebench.learners.group_splits import group_folds, group_holdout, groups_per_class

_USUAL_FOLDS = 5  # what scikit-learn takes cv=None for
_STOPS_EARLY_ABOVE = 10_000  # rows; HistGradientBoosting's rule for early_stopping="auto"
_DUE_ROWS = 5  # a class that should have so many validation rows must have one
_HISTOGRAM_BOOSTING = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
_EXACT_BOOSTING = (GradientBoostingClassifier, GradientBoostingRegressor)
_STACKING = (StackingClassifier, StackingRegressor)


@dataclass(frozen=True)
class InnerSplits:
    """Named groups stay whole, or the run stops. Equal rows do so where the rival can be told."""

    labels: np.ndarray  # from 0, without a gap; all 0 in a regression
    groups: np.ndarray | None
    are_named: bool
    seed: int
    shuffles: bool = False  # where scikit-learn's folds would be stretches of a sorted file

    def has_sound_folds(self, count: int) -> bool:
        """Whether both sides of each of so many folds have every class."""
        if self.are_named:
            return self._covers([test for _, test in self._group_folds(count)])
        return np.bincount(self.labels).min() >= count

    def tell_folds(self, estimator: Any) -> bool:
        """Returns whether a search is left with folds that lack a class, which it may survive."""
        told = [part for part in _on_all_rows(estimator) if self._takes_folds(part)]
        for part in parts_of(estimator) if self.are_named else ():
            if "cv" in part.get_params(deep=False) and not any(part is each for each in told):
                raise ComponentError(
                    f"dataset.group cannot hold for the cv of the rival's {type(part).__name__}. "
                    "Only a number of folds, in an estimator that gets all the training rows, can "
                    "be given the groups."
                )
        are_sound = [self._tell(part) for part in told]
        return not all(are_sound)

    def stopping_rows(self, estimator: Any) -> Split | None:
        """The rows to fit on and to stop by, where they are ours to draw."""
        split = None
        if isinstance(estimator, _HISTOGRAM_BOOSTING):
            split = self._holdout(estimator)
        if split:
            estimator.set_params(early_stopping=True)  # "auto" would count the fewer rows
        elif self.are_named:
            for part in parts_of(estimator):
                _stop_splitting(part)
        return split

    def lack(self) -> str:
        """Why folds lack a class, and what to do."""
        least, unit = np.bincount(self.labels).min(), "training rows"
        if self.are_named and self.groups is not None:
            least, unit = groups_per_class(self.labels, self.groups).min(), "training groups"
        if not self.labels.any():
            return f"It has more inner folds than {unit}, which are {least:,}. Lower its cv."
        return (
            f"Some of its inner folds lack a class: the rarest is in {least:,} of the {unit}. "
            f"{'Lower its cv, or leave' if least > 1 else 'Leave'} that class out with "
            "dataset.classes, or use a rival without a cv."
        )

    def _takes_folds(self, part: Any) -> bool:
        folds = part.get_params(deep=False).get("cv", "")
        if isinstance(part, TargetEncoder) or not isinstance(folds, int | None):
            return False
        # Others may read a number in a way of their own; for ridge, None is leave-one-out.
        is_usual = type(part).__module__.startswith("sklearn.")
        is_leave_one_out = folds is None and isinstance(part, RidgeClassifierCV | RidgeCV)
        return self.are_named or (is_usual and not is_leave_one_out)

    def _tell(self, part: Any) -> bool:
        count = _USUAL_FOLDS if part.cv is None else part.cv
        if count < 2:
            return True  # scikit-learn refuses it
        if self.groups is not None or self.shuffles:
            folds = self._group_folds(count)
            if self._covers([test for _, test in folds]):
                part.set_params(cv=folds)
                return True
        if self.has_sound_folds(count):
            return True
        if self.are_named:
            folds = [fold for fold in folds if len(fold[1])]
            part.set_params(cv=folds)
        elif np.bincount(self.labels).max() >= count:
            folds = list(StratifiedKFold(count).split(self.labels, self.labels))
        else:
            folds = []
        if len(folds) > 1 and hasattr(part, "error_score"):
            if part.error_score != part.error_score:  # NaN, with which the first candidate wins
                part.set_params(error_score="raise")
            return False
        # Stacking scores nothing on a fold.
        if folds and isinstance(part, _STACKING) and self._covers([f[0] for f in folds]):
            return True
        raise UserError(f"The rival's {type(part).__name__} cannot be fitted. {self.lack()}")

    def _group_folds(self, count: int) -> list[Split]:
        groups = np.arange(len(self.labels)) if self.groups is None else self.groups
        if not self.are_named:  # a class of few distinct rows is spread, or folds would lack it
            is_scarce = (groups_per_class(self.labels, groups) < count)[self.labels]
            groups = np.where(is_scarce, -1 - np.arange(len(groups)), groups)
        return group_folds(self.labels, groups, count, self.seed)

    def _covers(self, sides: list[np.ndarray]) -> bool:
        classes = self.labels.max() + 1
        return all(np.bincount(self.labels[side], minlength=classes).all() for side in sides)

    def _holdout(self, boosting: Any) -> Split | None:
        rows, sizes = len(self.labels), np.bincount(self.labels)
        stops, share = boosting.early_stopping, boosting.validation_fraction
        if not (stops is True or (stops == "auto" and rows > _STOPS_EARLY_ABOVE)) or not share:
            return None
        if self.groups is None and sizes.min() > 1:  # its own split fails on a class of one row
            return None
        share = share / rows if isinstance(share, int) else share
        groups = np.arange(rows) if self.groups is None else self.groups
        fitted, held = group_holdout(self.labels, groups, share, self.seed)
        found = np.bincount(self.labels[held], minlength=len(sizes))
        is_fair = len(held) and found[share * sizes >= _DUE_ROWS].all()
        return (fitted, held) if is_fair and self._covers([fitted]) else None


def parts_of(estimator: Any) -> list[Any]:
    """It, and the estimators among its parameters at any depth."""
    parts = [estimator, *estimator.get_params().values()]
    return [p for p in parts if hasattr(p, "get_params") and not isinstance(p, type)]


def failed_search(fitted: Any) -> Any:
    """A search, at any depth, in which no candidate had a score; None if there is none."""
    waiting, seen = [fitted], set()
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, list | tuple):
            waiting += each
        elif hasattr(each, "fit") or hasattr(each, "predict_proba"):
            attributes = getattr(each, "__dict__", {})
            if "best_score_" in attributes and _had_no_score(each):
                return each
            waiting += attributes.values()
    return None


def _had_no_score(search: Any) -> bool:
    results = getattr(search, "cv_results_", {})
    if "iter" in results:  # successive halving, which drops candidates in each round
        scored = results["iter"][~np.isnan(results["mean_test_score"])]
        return len(set(scored)) < search.n_iterations_
    return isinstance(search.best_score_, float) and bool(np.isnan(search.best_score_))


def _on_all_rows(model: Any) -> Iterator[Any]:
    """The estimators that get every training row, in order, so that folds can name the rows."""
    yield model
    members = []
    if type(model) is Pipeline:  # a subclass may resample
        members = [step for _, step in model.steps]
    elif isinstance(model, VotingClassifier | VotingRegressor):
        members = [member for _, member in model.estimators]
    elif isinstance(model, _STACKING):
        members = [model.final_estimator]
    elif isinstance(model, TransformedTargetRegressor):
        members = [model.regressor]
    for member in members:
        if hasattr(member, "get_params"):
            yield from _on_all_rows(member)


def _stop_splitting(part: Any) -> None:
    settings = part.get_params(deep=False)
    key = "n_iter_no_change" if isinstance(part, _EXACT_BOOSTING) else "early_stopping"
    if settings.get("validation_fraction", 1) is None:  # it stops by the training loss
        return
    if settings.get(key) == "auto":
        part.set_params(early_stopping=False)
    elif settings.get(key):
        # With too few groups, boosting's fault may be that of a rehearsal's few rows.
        kind = UserError if isinstance(part, _HISTOGRAM_BOOSTING) else ComponentError
        raise kind(
            f"The {key} of the rival's {type(part).__name__} would split the rows of a "
            "dataset.group. Turn it off."
        )
