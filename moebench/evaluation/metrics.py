"""The key `metrics`: scikit-learn's scorers by name, and functions (estimator, X, y)."""

import functools
import inspect
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from moebench.core.components import TARGET, Component, check_call
from moebench.core.errors import ComponentError, UserError
from moebench.evaluation.scorers import is_defined, is_for_regression, scorers, told_the_classes

_NAME = "_name_"
_TAKEN = ("loss", "error", "errors", "squared_loss", "size")
_TAKEN_IN_REGRESSION = ("clipped_loss", "nll", "coverage")
_BY_TASK = "keep it from a regression: metrics='by_task([NAME],[])'"
_FOR_MORE_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
    **dict.fromkeys(
        ("positive_likelihood_ratio", "neg_negative_likelihood_ratio"), "balanced_accuracy"
    ),
}


@dataclass(frozen=True)
class Metric:
    name: str  # of its columns, after `train_` and `test_`
    component: Component

    @property
    def value(self) -> list[Any]:
        return [self.name, self.component.value]

    def serves(self, is_regression: bool) -> bool:
        """A user's function is taken to serve either task."""
        name = self.component.name
        return name not in scorers() or is_for_regression(name) == is_regression

    def check(self, classes: int) -> None:
        if not classes and self.name in _TAKEN_IN_REGRESSION:
            raise _taken(self)
        if classes > 2 and (other := _FOR_MORE_CLASSES.get(self.component.name)):
            raise UserError(
                f"metrics: {self.component.name} takes two classes, and there are {classes}. Use "
                f"{other}, or make two of them with dataset.positive."
            )

    def measure(self, estimator: Any, X: Any, y: np.ndarray) -> float | None:
        """None where it is undefined, which a user's function says with NaN."""
        name, classes = self.component.name, len(getattr(estimator, "classes_", ()))
        function: Any = self.component.factory()
        if inspect.isclass(function.func):
            function = self.component.build()
        if not is_defined(name, y, lambda: estimator.predict(X), classes):
            return None
        if scorer := told_the_classes(name, classes):
            function = functools.partial(scorer, **function.keywords)
        check_call(str(self.component), function, "estimator", "X", "y")
        try:
            found = function(estimator, X, y)
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            remedy = "let the model give probabilities" if classes else _BY_TASK
            raise ComponentError(
                f"{self.component} needs predict_proba, which this model lacks. Choose another "
                f"metric, or {remedy}."
            ) from error
        found = found.item() if getattr(found, "shape", None) == () else found
        if not isinstance(found, numbers.Real):
            shape = f" of shape {list(found.shape)}" if hasattr(found, "shape") else ""
            raise ComponentError(
                f"{self.component} must return one number; got a {type(found).__name__}{shape}."
            )
        if math.isinf(found):
            raise UserError(
                f"The metric {self.name} is {found}. It must be finite, or NaN where undefined."
            )
        return None if math.isnan(found) else float(found)


def parse_metrics(value: Any) -> tuple[Metric, ...]:
    """Sorted by name, so that their order makes no other run."""
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    metrics: dict[str, Metric] = {}
    for metric in map(_parse, items):
        if metric.name in _TAKEN or metrics.setdefault(metric.name, metric) != metric:
            raise _taken(metric)
    return tuple(metrics[name] for name in sorted(metrics))


def _taken(metric: Metric) -> UserError:
    return UserError(
        f"metrics: the column test_{metric.name} is taken. Give it another name, as in "
        f"{{{TARGET}:{metric.component.name},{_NAME}:NAME}}."
    )


def _parse(value: Any) -> Metric:
    name = None
    if isinstance(value, Mapping):
        value = dict(value)
        name = value.pop(_NAME, None)
    component = Component.parse("metrics", value, scorers())
    return Metric(str(name or component.name.rpartition(".")[2]), component)
