"""Fits any scikit-learn classifier or regressor as a rival."""

import inspect
import time
import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from moebench.core.errors import ComponentError, UserError
from moebench.core.strictness import strictness
from moebench.data.preprocessing import Preprocessor
from moebench.learners.fit import Fit
from moebench.learners.inner_splits import InnerSplits, failed_search
from moebench.learners.rival_answers import InUnits, WithAllClasses
from moebench.learners.rival_predictor import ClassifierRival, RegressorRival, Rival
from moebench.learners.rival_scaling import scales_target
from moebench.learners.rival_weighting import weigh_classes
from moebench.tasks.regression import Regression


class RivalFit(Fit):
    def finish(self) -> Rival:
        data = self.data
        task = self.learner.task.fitted_to(data.labels)
        rival = self._regressor(task) if isinstance(task, Regression) else self._classifier()
        rival.certificate = strictness(data.caveats)  # the holdout bound alone applies
        rival.training_scores = rival.scores(rival.answers(data.raw), data.labels)
        return rival

    def _classifier(self) -> Rival:
        seen, labels = np.unique(self.data.labels, return_inverse=True)
        splits = self._splits(labels)
        classifier = self._estimator(splits)
        if len(seen) == 1:
            classifier = DummyClassifier()
        rival = ClassifierRival(*self._parts(classifier), self.learner.task.classes)
        rows, asked = rival.features(self.data.raw), self.learner.train.class_weight
        weights, argument = None, None
        if asked:
            balanced = len(labels) / (len(seen) * np.bincount(labels))
            by_class = balanced if asked == "balanced" else np.array(asked, float)[seen]
            argument = weigh_classes(classifier, by_class, asked == "balanced")
            weights = by_class[labels]
        self._fit(classifier, rows, labels, splits, weights, argument)
        _check_probabilities(classifier, rows[:7], len(seen))
        if len(seen) < rival.classes:
            rival.estimator = WithAllClasses(classifier, seen, rival.classes)
        return rival

    def _regressor(self, task: Regression) -> Rival:
        targets, is_scaled = self.data.labels, scales_target(self.learner.model)
        splits = self._splits(np.zeros(len(targets), int))
        regressor = self._estimator(splits)
        rival = RegressorRival(*self._parts(regressor), task)
        # Rounded by `encode`, so that other units break a tree's ties alike.
        targets = (task.encode(targets) if is_scaled else targets).astype(np.float64)
        self._fit(regressor, rival.features(self.data.raw), targets, splits)
        if is_scaled:
            rival.estimator = InUnits(regressor, task)
        return rival

    def _splits(self, labels: np.ndarray) -> InnerSplits:
        data = self.data
        are_named = data.are_groups_named and data.groups is not None
        shuffles = self.learner.task.is_regression and bool((np.diff(data.positions) > 0).all())
        return InnerSplits(labels, data.groups, are_named, self.seed, shuffles)

    def _parts(self, estimator: Any) -> tuple[Preprocessor, Any, bool]:
        """Of a `Rival`."""
        preprocessor = self.data.preprocessor.fit(self.data.raw)
        takes_sparse = self.learner.model.sparse
        if takes_sparse == "auto":
            takes_sparse = preprocessor.gives_sparse and get_tags(estimator).input_tags.sparse
        return preprocessor, estimator, bool(takes_sparse)

    def _fit(
        self,
        estimator: Any,
        rows: Any,
        y: np.ndarray,
        splits: InnerSplits,
        weights: np.ndarray | None = None,
        argument: str | None = None,
    ) -> None:
        """`argument` is that of its `fit` for the rows' weights, if it needs them."""
        # Limits on iterations are part of the settings. Not `catch_warnings`: threads would race.
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        started, given = time.perf_counter(), dict[str, Any]()
        is_lacking = splits.tell_folds(estimator)
        if split := splits.stopping_rows(estimator):
            fitted, held = split
            given, rows, y = {"X_val": rows[held], "y_val": y[held]}, rows[fitted], y[fitted]
            if weights is not None:
                given["sample_weight_val"], weights = weights[held], weights[fitted]
        given |= {argument: weights} if argument else {}
        try:
            estimator.fit(rows, y, **given)
        except ValueError as error:
            is_invalid = type(error).__name__ == "InvalidParameterError"  # which is not exported
            if is_invalid or str(error).startswith("Invalid parameter "):
                raise ComponentError(f"{self.learner.model.estimator}: {error}") from error
            if not is_lacking:
                raise
            raise UserError(f"The rival's search failed. {splits.lack()} ({error})") from error
        if (search := failed_search(estimator)) is not None:
            fold = "so few rows" if self.learner.task.is_regression else "a fold that lacks a class"
            cause = f"Its scoring may be undefined on {fold}; lower its cv."
            raise UserError(
                f"No candidate of the rival's {type(search).__name__} got a score. "
                + (splits.lack() if is_lacking else cause)
            )
        self.seconds = time.perf_counter() - started

    def _estimator(self, splits: InnerSplits) -> Any:
        model = self.learner.model
        estimator = model.estimator.build()
        _check_estimator(estimator, str(model.estimator), self.learner.task.is_regression)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        unseeded = [name for name in unset if name.rpartition("__")[2] == "random_state"]
        # CatBoost lists only the parameters that are set, and has two names for this one.
        is_listed = {"random_state", "random_seed"} & estimator.get_params().keys()
        if not is_listed and "random_state" in inspect.signature(type(estimator)).parameters:
            unseeded.append("random_state")
        estimator.set_params(**dict.fromkeys(unseeded, self.seed))
        is_preset = model.name == "logistic" and hasattr(estimator, "param_grid")
        folds = estimator.cv if is_preset else None
        if isinstance(folds, int) and folds > 1 and not splits.has_sound_folds(folds):
            return estimator.estimator  # with its default penalty
        return estimator


def _check_estimator(estimator: Any, name: str, is_regression: bool) -> None:
    kind, other = ("regressor", "classifier") if is_regression else ("classifier", "regressor")
    needed = ("fit", "predict", "get_params", "__sklearn_tags__")
    lacking = [each for each in needed if not hasattr(estimator, each)]
    # Stacking has no predict until it is fitted.
    if lacking and not isinstance(estimator, StackingClassifier | StackingRegressor):
        raise ComponentError(
            f"{name} must be a scikit-learn {kind}, but has no {lacking[0]}. Derive it from "
            f"{kind.title()}Mixin and BaseEstimator."
        )
    if get_tags(estimator).estimator_type == other:
        target = "is a regression's" if is_regression else "was read as classes"
        raise ComponentError(
            f"{name} is a {other}, but the target {target}. Name a {kind}, or both as "
            "by_task(CLASSIFIER,REGRESSOR); or state the task in dataset.problem."
        )


def _check_probabilities(classifier: Any, rows: Any, classes: int) -> None:
    """No loss needs them, but a metric may."""
    if hasattr(classifier, "predict_proba"):
        found = np.asarray(classifier.predict_proba(rows))
        is_table = found.shape == (rows.shape[0], classes)
        if not (is_table and np.allclose(found.sum(1), 1, atol=1e-4)):
            raise ComponentError(
                f"{type(classifier).__name__}.predict_proba must give [rows, classes] that sum to "
                f"1 in each row; got shape {list(found.shape)}, starting with {found[:1].tolist()}."
            )
