"""scikit-learn's scorers: where each is defined, and which must be told of all the classes."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

_AREAS = ("roc_auc", "roc_auc_ovr", "roc_auc_ovo", "roc_auc_ovo_weighted")
_NEED_EVERY_CLASS = (*_AREAS, "balanced_accuracy", "recall_macro")
_NEED_TWO_CLASSES = (
    "roc_auc_ovr_weighted",
    "d2_log_loss_score",
    "d2_brier_score",
    "homogeneity_score",
)
_FOR_REGRESSION = re.compile(r"r2|explained_variance|\w+_(error|error_score|deviance)")
# Whether a regression's scorer is defined, from the targets and the predictions.
_BY_NUMBERS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    **dict.fromkeys(
        ("r2", "explained_variance", "d2_absolute_error_score"), lambda y, said: np.ptp(y)
    ),
    **dict.fromkeys(
        ("neg_mean_squared_log_error", "neg_root_mean_squared_log_error"),
        lambda y, said: min(y.min(), said.min()) > -1,
    ),
    "neg_mean_absolute_percentage_error": lambda y, said: y.all(),
    "neg_mean_poisson_deviance": lambda y, said: y.min() >= 0 and said.min() > 0,
    "neg_mean_gamma_deviance": lambda y, said: min(y.min(), said.min()) > 0,
}
# Whether no denominator is 0, from each class's rows, its answers and the right ones among those.
_BY_ANSWERS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], Any]] = {
    "precision": lambda rows, said, right: said[1],
    "precision_macro": lambda rows, said, right: said.all(),
    "precision_weighted": lambda rows, said, right: said[rows > 0].all(),
    **dict.fromkeys(("f1", "jaccard"), lambda rows, said, right: rows[1] + said[1]),
    **dict.fromkeys(("f1_macro", "jaccard_macro"), lambda rows, said, right: (rows + said).all()),
    "matthews_corrcoef": lambda rows, said, right: _varies(rows) and _varies(said),
    "positive_likelihood_ratio": lambda rows, said, right: rows[1] and said[1] > right[1],
    "neg_negative_likelihood_ratio": lambda rows, said, right: rows[1] and right[0],
    "completeness_score": lambda rows, said, right: _varies(said),
    "fowlkes_mallows_score": lambda rows, said, right: rows.max() > 1 and said.max() > 1,
    **dict.fromkeys(
        (
            *("adjusted_rand_score", "v_measure_score"),
            *("adjusted_mutual_info_score", "normalized_mutual_info_score"),
        ),
        lambda rows, said, right: _varies(rows) or _varies(said),
    ),
}


@functools.cache
def scorers() -> dict[str, Any]:
    from sklearn.metrics import get_scorer, get_scorer_names

    return {name: get_scorer(name) for name in get_scorer_names()}


def is_for_regression(name: str) -> bool:
    return bool(_FOR_REGRESSION.fullmatch(name))


def is_defined(name: str, y: np.ndarray, predict: Callable[[], np.ndarray], classes: int) -> bool:
    """Where it is not, scikit-learn raises, or gives 0, 1, NaN or a mean over fewer classes."""
    if not classes:
        return name not in _BY_NUMBERS or bool(_BY_NUMBERS[name](y, predict()))
    rows = np.bincount(y, minlength=classes)
    if name in _BY_ANSWERS:
        answers = predict()
        said, right = (np.bincount(x, minlength=classes) for x in (answers, y[answers == y]))
        return bool(_BY_ANSWERS[name](rows, said, right))
    if name in ("recall", "average_precision") and classes == 2:
        return bool(rows[1])
    if name in (*_NEED_EVERY_CLASS, "average_precision"):
        return bool(rows.all())
    return name not in _NEED_TWO_CLASSES or _varies(rows)


def told_the_classes(name: str, classes: int) -> Any:
    """In place of a scorer that learns them from the rows, or that passes over `predict_proba`.

    The saved predictions hold the probabilities, so a metric reads those wherever there are any.
    """
    from sklearn import metrics

    labels = np.arange(classes)
    of_probabilities = functools.partial(metrics.make_scorer, response_method="predict_proba")
    of_scores = functools.partial(
        metrics.make_scorer, response_method=("predict_proba", "decision_function")
    )
    losses = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}
    if name in losses:
        return of_probabilities(losses[name], greater_is_better=False, labels=labels)
    if name in ("d2_log_loss_score", "d2_brier_score"):
        return of_probabilities(getattr(metrics, name), labels=labels)
    if name in ("roc_auc", "average_precision"):
        return of_scores(getattr(metrics, f"{name}_score"))
    if name == "top_k_accuracy":
        return of_scores(metrics.top_k_accuracy_score, labels=labels)
    if name == "recall_weighted":  # a class without rows has no weight
        return metrics.make_scorer(metrics.recall_score, average="weighted", zero_division=0)
    return (
        of_probabilities(_against_rest) if name == "roc_auc_ovr_weighted" and classes > 2 else None
    )


def _against_rest(y: np.ndarray, probabilities: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    present = np.unique(y)
    return roc_auc_score(y[:, None] == present, probabilities[:, present], average="weighted")


def _varies(counts: np.ndarray) -> bool:
    return bool(np.count_nonzero(counts) > 1)
