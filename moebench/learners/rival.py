"""Any scikit-learn classifier as a rival. It is deterministic, so its loss is its 0-1 error."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from moebench.core.errors import ComponentError, UserError
from moebench.data.extent import Extent
from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.strictness import strictness
from moebench.learners.base import Fit, Learner, Predictor, Scores, TrainingData
from moebench.learners.settings import CHECKS, DEFAULTS
from moebench.results.upgrade import FIRST_RIVALS

_MOST_DENSE_CELLS = 10**9


@dataclass(frozen=True)
class RivalLearner(Learner):
    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        values = dict(values)
        if values.get("model.estimator") is None:  # a preset of 0.1 names its rival by the kind
            values |= FIRST_RIVALS.get(values["model.kind"], {})
        if values["model.name"] == DEFAULTS["model.name"]:  # its file gave it none
            estimator = CHECKS["model.estimator"]("model.estimator", values["model.estimator"])
            values["model.name"] = estimator.name.rpartition(".")[2]
        return super().parse(values)

    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        return *super().keys(values), "model.estimator", "model.sparse", "train.class_weight"

    def seconds(self, rows: int, extent: Extent, engine: str) -> float:
        return 0.3 + rows * (extent.nonzeros + 100) * 2e-6

    def prepare(self, data: TrainingData, seed: int) -> Fit:
        return _RivalFit(self, data, seed)

    def _implied(self) -> list[tuple[str, Any]]:
        return [*super()._implied(), *FIRST_RIVALS.get(self.model.kind, {}).items()]


@dataclass(eq=False)
class Rival(Predictor):
    preprocessor: Preprocessor
    classifier: Any
    takes_sparse: bool
    classes: int

    def features(self, raw: Any) -> np.ndarray | sparse.csr_array:
        rows: Any = self.preprocessor.transform(raw)
        if self.takes_sparse:
            return self.preprocessor.canonical(rows)
        if sparse.issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_DENSE_CELLS:
            raise UserError(
                f"{type(self.classifier).__name__} needs dense rows, and {rows.shape[0]:,} × "
                f"{rows.shape[1]:,} cells are too many. Use model=logistic or model=mlp."
            )
        return rows.toarray() if sparse.issparse(rows) else rows

    def probabilities(self, raw: Any) -> np.ndarray:
        rows, name = self.features(raw), type(self.classifier).__name__
        answers = np.asarray(self.classifier.predict(rows))
        if answers.shape != rows.shape[:1] or not np.isin(answers, range(self.classes)).all():
            classes = "0 or 1" if self.classes == 2 else f"0 to {self.classes - 1}"
            raise ComponentError(
                f"{name}.predict must give each of {rows.shape[0]} rows its class, {classes}; got "
                f"shape {list(answers.shape)}, starting with {answers.ravel()[:3].tolist()}."
            )
        return np.eye(self.classes)[answers.astype(int)]

    def beliefs(self, raw: Any) -> np.ndarray:
        if not hasattr(self.classifier, "predict_proba"):
            return self.probabilities(raw)
        found = np.asarray(self.classifier.predict_proba(self.features(raw)), float)
        return found / found.sum(1, keepdims=True)  # those of float32 add up less exactly

    def scores(self, raw: Any, labels: np.ndarray) -> Scores:
        error = float((self.probabilities(raw).argmax(1) != labels).mean())
        return {"loss": error, "error": error}

    def as_estimator(self, classifier_of: Callable[[Any], Any]) -> Any:
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer

        steps = [("preprocessing", FunctionTransformer(self.features)), ("model", self.classifier)]
        return Pipeline(steps)


@dataclass
class _RivalFit(Fit):
    learner: RivalLearner
    data: TrainingData
    seed: int

    def finish(self) -> Rival:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.utils import get_tags

        from moebench.learners.absent_classes import WithAllClasses

        data, model = self.data, self.learner.model
        seen, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
        classifier = self._classifier(int(sizes.min()) if len(seen) > 1 else 0)
        preprocessor, takes_sparse = data.preprocessor.fit(data.raw), model.sparse
        if takes_sparse == "auto":
            takes_sparse = preprocessor.gives_sparse and get_tags(classifier).input_tags.sparse
        rival = Rival(preprocessor, classifier, bool(takes_sparse), self.learner.classes)
        rows = rival.features(data.raw)

        # Limits on iterations are part of the settings. Not `catch_warnings`: threads would race.
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        started = time.perf_counter()
        try:
            self._fit(classifier, rows, classes, seen)
        except Exception as error:
            if type(error).__name__ == "InvalidParameterError":  # scikit-learn exports no class
                raise ComponentError(f"{model.estimator}: {error}") from error
            raise
        self.seconds = time.perf_counter() - started

        _check_probabilities(classifier, rows[:7], len(seen))
        if len(seen) < rival.classes:
            rival.classifier = WithAllClasses(classifier, seen, rival.classes)
        rival.certificate = strictness(data.doubts)  # the holdout bound alone applies
        rival.training_scores = rival.scores(data.raw, data.labels)
        return rival

    def _fit(self, classifier: Any, rows: Any, classes: np.ndarray, seen: np.ndarray) -> None:
        from sklearn.utils.class_weight import compute_sample_weight
        from sklearn.utils.validation import has_fit_parameter

        given: dict[str, Any] = {}
        if weights := self.learner.train.class_weight:
            weights = (
                weights if weights == "balanced" else dict(enumerate(weights[at] for at in seen))
            )
            if names := _parameters(classifier, "class_weight"):
                classifier.set_params(**dict.fromkeys(names, weights))
            elif has_fit_parameter(classifier, "sample_weight"):
                given["sample_weight"] = compute_sample_weight(weights, classes)
            else:
                raise ComponentError(
                    f"{self.learner.model.estimator} takes neither class_weight nor sample_weight, "
                    "so train.class_weight cannot apply."
                )
        if self.data.groups is not None:
            _keep_groups_whole(classifier, classes, self.data.groups, self.seed)
        classifier.fit(rows, classes, **given)

    def _classifier(self, rarest: int) -> Any:
        """`rarest` is the number of training rows in the smallest class, or 0 for a lone one."""
        from sklearn.dummy import DummyClassifier

        component = self.learner.model.estimator
        classifier = component.build()
        needed = ("fit", "predict", "get_params", "__sklearn_tags__")
        if lacking := [name for name in needed if not hasattr(classifier, name)]:
            raise ComponentError(
                f"{component} must be a scikit-learn classifier, but has no {lacking[0]}. Derive "
                "it from ClassifierMixin and BaseEstimator."
            )
        seeds = _parameters(classifier, "random_state")
        unseeded = [name for name, value in seeds.items() if value is None]
        classifier.set_params(**dict.fromkeys(unseeded, self.seed))
        if rarest == 0:
            return DummyClassifier()
        folds = getattr(classifier, "cv", None)
        if self.learner.model.kind == "logistic" and isinstance(folds, int) and rarest < folds:
            return classifier.estimator  # too few rows for the preset's search
        return classifier


def _parameters(classifier: Any, name: str) -> dict[str, Any]:
    """Those of this name, at any depth."""
    return {k: v for k, v in classifier.get_params().items() if k.rpartition("__")[2] == name}


def _keep_groups_whole(classifier: Any, classes: np.ndarray, groups: np.ndarray, seed: int) -> None:
    """In the splits that it makes itself. Those that cannot be told of groups are not made."""
    from sklearn.model_selection import StratifiedGroupKFold

    for name, folds in _parameters(classifier, "cv").items():
        if "__" in name or not isinstance(folds, int | None):
            raise ComponentError(
                f"dataset.group cannot hold for the rival's {name}. Only a number of folds, in "
                "the outermost estimator, can be given the groups."
            )
        splitter = StratifiedGroupKFold(folds or 5, shuffle=True, random_state=seed)
        classifier.set_params(cv=list(splitter.split(classes, classes, groups)))
    for name, stops in _parameters(classifier, "early_stopping").items():
        if stops is True:
            raise ComponentError(
                f"The rival's {name}=true would split the rows of a dataset.group. Turn it off."
            )
        classifier.set_params(**{name: False})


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
