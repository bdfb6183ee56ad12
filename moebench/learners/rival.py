"""Any scikit-learn classifier as a rival. It is deterministic, so its loss is its 0-1 error."""

import inspect
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from moebench.core.errors import ComponentError, UserError
from moebench.core.strictness import strictness
from moebench.data.preprocessing import Preprocessor
from moebench.learners.fit import Fit
from moebench.learners.inner_splits import InnerSplits, failed_search
from moebench.learners.predictor import Predictor
from moebench.learners.rival_answers import (
    RivalPipeline,
    WithAllClasses,
    answers_of,
    probabilities_of,
)
from moebench.learners.rival_weighting import weigh_classes
from moebench.tasks.base import Scores, Task
from moebench.tasks.classification import Classification

_MOST_DENSE_CELLS = 10**9


@dataclass(eq=False)
class Rival(Predictor):
    preprocessor: Preprocessor
    classifier: Any
    takes_sparse: bool
    classes: int

    @property
    def task(self) -> Task:
        return Classification(self.classes)

    def features(self, raw: Any) -> np.ndarray | sparse.csr_array:
        rows: Any = self.preprocessor.transform(raw)
        if self.takes_sparse:
            rows = self.preprocessor.canonical(rows)
            is_catboost = type(self.classifier).__module__.startswith("catboost")
            return sparse.csr_matrix(rows) if is_catboost else rows  # it refuses sparse arrays
        if sparse.issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_DENSE_CELLS:
            raise UserError(
                f"{type(self.classifier).__name__} needs dense rows, and {rows.shape[0]:,} × "
                f"{rows.shape[1]:,} cells are too many. Use model=logistic or model=mlp."
            )
        return rows.toarray() if sparse.issparse(rows) else rows

    def answers(self, raw: Any) -> np.ndarray:
        rows, name = self.features(raw), type(self.classifier).__name__
        answers = answers_of(self.classifier, rows)
        if answers.shape != rows.shape[:1] or not np.isin(answers, range(self.classes)).all():
            classes = "0 or 1" if self.classes == 2 else f"0 to {self.classes - 1}"
            raise ComponentError(
                f"{name}.predict must give each of {rows.shape[0]} rows its class, {classes}; got "
                f"shape {list(answers.shape)}, starting with {answers.ravel()[:3].tolist()}."
            )
        return np.eye(self.classes)[answers.astype(int)]

    def label_probabilities(self, raw: Any) -> np.ndarray:
        if not hasattr(self.classifier, "predict_proba"):
            return self.answers(raw)
        return probabilities_of(self.classifier, self.features(raw))

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        error = float((answers.argmax(1) != labels).mean())
        return {"loss": error, "error": error}

    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        steps = [("preprocessing", FunctionTransformer(self.features)), ("model", self.classifier)]
        return RivalPipeline(steps)


class RivalFit(Fit):
    def finish(self) -> Rival:
        data, model = self.data, self.learner.model
        seen, classes = np.unique(data.labels, return_inverse=True)
        are_named = data.are_groups_named and data.groups is not None
        splits = InnerSplits(classes, data.groups, are_named, self.seed)
        classifier = self._classifier(splits)
        preprocessor, takes_sparse = data.preprocessor.fit(data.raw), model.sparse
        if takes_sparse == "auto":
            takes_sparse = preprocessor.gives_sparse and get_tags(classifier).input_tags.sparse
        rival = Rival(preprocessor, classifier, bool(takes_sparse), self.learner.task.classes)
        rows = rival.features(data.raw)

        # Limits on iterations are part of the settings. Not `catch_warnings`: threads would race.
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        started = time.perf_counter()
        try:
            self._fit(classifier, rows, splits, seen)
        except Exception as error:
            if type(error).__name__ == "InvalidParameterError":  # scikit-learn exports no class
                raise ComponentError(f"{model.estimator}: {error}") from error
            raise
        self.seconds = time.perf_counter() - started

        _check_probabilities(classifier, rows[:7], len(seen))
        if len(seen) < rival.classes:
            rival.classifier = WithAllClasses(classifier, seen, rival.classes)
        rival.certificate = strictness(data.caveats)  # the holdout bound alone applies
        rival.training_scores = rival.scores(rival.answers(data.raw), data.labels)
        return rival

    def _fit(self, classifier: Any, rows: Any, splits: InnerSplits, seen: np.ndarray) -> None:
        labels, asked = splits.labels, self.learner.train.class_weight
        weights, argument, given = np.ones(len(seen)), None, dict[str, Any]()
        if asked:
            balanced = len(labels) / (len(seen) * np.bincount(labels))
            weights = balanced if asked == "balanced" else np.array(asked, float)[seen]
            argument = weigh_classes(classifier, weights, asked == "balanced")
        is_lacking = splits.tell_folds(classifier)
        if split := splits.stopping_rows(classifier):
            fitted, held = split
            given = {"X_val": rows[held], "y_val": labels[held]}
            given |= {"sample_weight_val": weights[labels[held]]} if asked else {}
            rows, labels = rows[fitted], labels[fitted]
        given |= {argument: weights[labels]} if argument else {}
        try:
            classifier.fit(rows, labels, **given)
        except ValueError as error:
            if not is_lacking:
                raise
            raise UserError(f"The rival's search failed. {splits.lack()} ({error})") from error
        if (search := failed_search(classifier)) is not None:
            cause = "Its scoring may be undefined on a fold that lacks a class; lower its cv."
            raise UserError(
                f"No candidate of the rival's {type(search).__name__} got a score. "
                + (splits.lack() if is_lacking else cause)
            )

    def _classifier(self, splits: InnerSplits) -> Any:
        component = self.learner.model.estimator
        classifier = component.build()
        needed = ("fit", "predict", "get_params", "__sklearn_tags__")
        lacking = [name for name in needed if not hasattr(classifier, name)]
        if lacking and not isinstance(classifier, StackingClassifier):  # no predict until fitted
            raise ComponentError(
                f"{component} must be a scikit-learn classifier, but has no {lacking[0]}. Derive "
                "it from ClassifierMixin and BaseEstimator."
            )
        unset = [name for name, value in classifier.get_params().items() if value is None]
        unseeded = [name for name in unset if name.rpartition("__")[2] == "random_state"]
        # CatBoost lists only the parameters that are set, and has two names for this one.
        is_listed = {"random_state", "random_seed"} & classifier.get_params().keys()
        if not is_listed and "random_state" in inspect.signature(type(classifier)).parameters:
            unseeded.append("random_state")
        classifier.set_params(**dict.fromkeys(unseeded, self.seed))
        if not splits.labels.any():  # a lone class
            return DummyClassifier()
        is_preset = self.learner.model.name == "logistic" and hasattr(classifier, "param_grid")
        folds = classifier.cv if is_preset else None
        if isinstance(folds, int) and folds > 1 and not splits.has_sound_folds(folds):
            return classifier.estimator  # plain logistic regression
        return classifier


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
