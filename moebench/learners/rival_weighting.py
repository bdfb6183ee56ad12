"""Taking `train.class_weight` to every part of a rival that has a say in its answers."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import check_scoring
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from moebench.core.errors import ComponentError
from moebench.learners.inner_splits import parts_of

_ROWS = "sample_weight"
# What would replace the weights or multiply them, in scikit-learn, XGBoost, LightGBM or CatBoost.
_OWN_WEIGHTS = (
    *("class_weight", "priors", "class_prior", "scale_pos_weight", "is_unbalance"),
    *("class_weights", "auto_class_weights"),
)


def weigh_classes(classifier: Any, weights: np.ndarray, is_balanced: bool) -> str | None:
    """Sets `class_weight` where that is enough. If not, returns the argument of `fit` for rows."""
    for part in parts_of(classifier):
        _refuse_own_weights(part)
        if _is_search(part) or isinstance(part, RFECV):
            _weigh_scoring(part, weights)
        if isinstance(part, StackingClassifier) and part.final_estimator is None:
            part.set_params(final_estimator=LogisticRegression())  # its default, within reach
    if holders := _holders(classifier, len(weights)):
        for holder in holders:
            holder.set_params(class_weight="balanced" if is_balanced else dict(enumerate(weights)))
        return None
    if argument := _row_argument(classifier):
        return argument
    raise ComponentError(
        f"{type(classifier).__name__} takes neither class_weight nor sample_weight for all that "
        "decides its answers, so train.class_weight cannot apply. Leave it out, or use estimators "
        "that all take the same one of the two."
    )


def _is_search(model: Any) -> bool:
    return {"estimator", "scoring", "error_score"} <= model.get_params(deep=False).keys()


def _members(model: Any) -> list[Any]:
    """Of a voting or stacking classifier."""
    members = [member for _, member in model.estimators if member != "drop"]
    return [*members, model.final_estimator] if isinstance(model, StackingClassifier) else members


def _holders(model: Any, classes: int) -> list[Any]:
    """The estimators whose `class_weight` together weighs all of it; empty if there are none.

    Calibration, boosting and a tuned threshold would undo their members' weights.
    """
    if not hasattr(model, "get_params"):
        return []
    if isinstance(model, Pipeline):
        members = [model[-1]]
    elif isinstance(model, VotingClassifier | StackingClassifier):
        members = _members(model)
    elif (
        _is_search(model)
        or isinstance(model, BaggingClassifier | RFE | FixedThresholdClassifier)
        or (isinstance(model, OneVsRestClassifier) and classes == 2)  # more are numbered anew
    ):
        members = [model.estimator]
    else:
        settings = model.get_params(deep=False)
        # LogisticRegressionCV, for one, scores its folds by the rows' weights alone.
        is_better_by_rows = "cv" in settings and has_fit_parameter(model, _ROWS)
        return [model] if "class_weight" in settings and not is_better_by_rows else []
    found = [_holders(member, classes) for member in members]
    return [holder for some in found for holder in some] if all(found) else []


def _row_argument(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        argument = _row_argument(model[-1])
        return argument and f"{model.steps[-1][0]}__{argument}"
    if isinstance(model, VotingClassifier | StackingClassifier):
        return _ROWS if all(_row_argument(m) == _ROWS for m in _members(model)) else None
    if isinstance(model, CalibratedClassifierCV) and model.estimator is not None:
        return _ROWS if has_fit_parameter(model.estimator, _ROWS) else None
    if isinstance(model, BaseEstimator) and _is_search(model):
        return _row_argument(model.estimator)
    return _ROWS if has_fit_parameter(model, _ROWS) else None


def _refuse_own_weights(part: Any) -> None:
    settings, name = part.get_params(deep=False), type(part).__name__
    grids = settings.get("param_grid") or settings.get("param_distributions") or []
    grids = [grids] if isinstance(grids, dict) else grids
    searched = [(key, values) for grid in grids for key, values in grid.items()]
    own = [key for key in _OWN_WEIGHTS if settings.get(key) is not None]
    own += ["fit_prior"] * (settings.get("fit_prior") is False)
    own += [key for key, _ in searched if key.rpartition("__")[2] in _OWN_WEIGHTS]
    if own:
        raise ComponentError(
            f"The rival's {name} sets {own[0]}, and train.class_weight weighs the classes too. "
            "Leave one of the two out."
        )
    for key, values in searched:
        options = values if isinstance(values, list | tuple) else ()
        if any(isinstance(each, BaseEstimator) and is_classifier(each) for each in options):
            raise ComponentError(
                f"train.class_weight cannot reach the classifiers that {name} tries as {key}. "
                "Make each a rival of its own."
            )


@dataclass(frozen=True)
class _WeightedScorer:
    scorer: Any
    weights: np.ndarray

    def __call__(self, estimator: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
        """A search may hand on the rows' weights, which are these again."""
        return self.scorer(estimator, X, y, sample_weight=self.weights[y])


def _weigh_scoring(search: Any, weights: np.ndarray) -> None:
    """Or it would choose the candidate that heeds the weights least."""
    scoring, name = search.scoring, type(search).__name__
    if isinstance(scoring, list | tuple | set | dict):  # of several, `refit` names the one to use
        if not (isinstance(search.refit, str) and search.refit in scoring):
            raise ComponentError(f"With train.class_weight, give {name} a single scoring.")
        scoring = scoring[search.refit] if isinstance(scoring, dict) else search.refit
        search.set_params(refit=True)
    scorer = check_scoring(search.estimator, scoring)
    try:
        inspect.signature(scorer).bind(None, None, None, sample_weight=None)
    except TypeError as error:
        raise ComponentError(
            f"The scoring of the rival's {name} takes no sample_weight, so train.class_weight "
            "cannot apply."
        ) from error
    search.set_params(scoring=_WeightedScorer(scorer, weights))
