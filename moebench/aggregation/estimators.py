"""Q-aggregation of scikit-learn estimators."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, _safe_indexing, check_array, column_or_1d, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from moebench.aggregation.losses import Floats
from moebench.aggregation.names import column_names, refuse_other_columns
from moebench.aggregation.problem import Bound, Prior, interval
from moebench.aggregation.q import q_aggregate
from moebench.core import checks
from moebench.core.errors import UserError
from moebench.data.hashes import input_numbers, repeated
from moebench.data.repeats import crowding

_REPEATS = "rows repeat, and may be copies; repeats='coincide' says that they are separate records"


@dataclass(eq=False, repr=False)
class _QAggregation(BaseEstimator):
    estimators: Sequence[Any]
    _: KW_ONLY
    nu: float = 0.5
    prior: Prior | None = None
    beta: float | None = None
    bound: Bound | None = None
    steps: int | None = None
    holdout: float = 0.25
    prefit: bool = False
    random_state: Any = None
    repeats: str = "unknown"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, member in self._named().items() if deep else ():
            params[name] = member
            params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & (named := self._named()).keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in named.items()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepted = [get_tags(member).input_tags for member in self._named().values()]
        tags.input_tags.allow_nan = all(inputs.allow_nan for inputs in accepted)
        tags.input_tags.sparse = all(inputs.sparse for inputs in accepted)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _forget(self) -> None:
        """So that a fit that fails leaves no earlier one to predict with."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _named(self) -> dict[str, Any]:
        """The members that are well formed, by name; `fit` complains of the others."""
        items = self.estimators if isinstance(self.estimators, list | tuple) else []
        pairs = [
            item if isinstance(item, list | tuple) else (f"model{at}", item)
            for at, item in enumerate(items)
        ]
        own = super().get_params(deep=False)
        return {
            pair[0]: pair[1]
            for pair in pairs
            if len(pair) == 2 and isinstance(pair[0], str) and "__" not in pair[0]
            if pair[0] not in own and isinstance(pair[1], BaseEstimator)
        }

    def _fit(self, X: Any, y: np.ndarray, **options: Any) -> Self:
        members = self._named()
        if not members or len(members) != len(self.estimators):
            raise UserError(
                "estimators must be a list of estimators or of (name, estimator) pairs. Names must "
                "differ from each other and the parameters', and hold no '__'; got "
                f"{self.estimators!r}."
            )
        # X goes to the members as it came: only they know what they can read.
        X, y = indexable(X, y)
        is_told = checks.one_of(("unknown", "coincide"))("repeats", self.repeats) == "coincide"
        inputs = np.arange(len(y)) if is_told else input_numbers(X)
        if checks.switch("prefit", self.prefit):
            for member in members.values():
                check_is_fitted(member)
        else:
            X_fit, X, y_fit, y = self._split(X, y, inputs)
            members = {name: clone(member).fit(X_fit, y_fit) for name, member in members.items()}
        validate_data(self, X, skip_check_array=True)
        self._columns = column_names(X)
        self.result_ = q_aggregate(
            {name: self._member_prediction(member, X) for name, member in members.items()},
            self._targets(y),
            nu=self.nu,
            prior=self.prior,
            beta=self.beta,
            bound=self.bound,
            steps=self.steps,
            **options,
        )
        if repeated(inputs).any():
            self.result_ = replace(self.result_, caveats=(*self.result_.caveats, _REPEATS))
        self.weights_ = self.result_.weights
        self.named_estimators_ = members
        self.estimators_ = list(members.values())
        return self

    def _split(self, X: Any, y: np.ndarray, inputs: np.ndarray) -> list[Any]:
        """Unstratified, so that the held-out rows stay independent draws.

        Rows that share their number in `inputs` stay together, if that can be fair.
        """
        inputs = np.arange(len(y)) if crowding(inputs) else inputs
        distinct = np.arange(inputs.max() + 1)
        held_out = math.ceil(checks.fraction("holdout", self.holdout) * len(distinct))
        if held_out >= len(distinct):
            raise UserError(f"holdout={self.holdout} leaves none of {len(y)} sample(s) to fit on.")
        drawn = train_test_split(distinct, test_size=held_out, random_state=self.random_state)
        places = np.argsort(np.concatenate(drawn))[inputs]
        sides = np.split(np.argsort(places, kind="stable"), [(places < len(drawn[0])).sum()])
        return [_safe_indexing(data, side) for data in (X, y) for side in sides]

    def _combine(self, X: Any) -> Floats:
        check_is_fitted(self)
        refuse_other_columns(X, self._columns)  # scikit-learn compares only names that are text
        used = np.flatnonzero(self.weights_)
        columns = {at: self._member_prediction(self.estimators_[at], X) for at in used.tolist()}
        validate_data(self, X, reset=False, skip_check_array=True)
        # A member of weight 0 is not asked: any other's predictions may stand in its place.
        every = [columns.get(at, columns[used[0]]) for at in range(len(self.weights_))]
        return self.result_.predict(np.stack(every, axis=1))

    def _member_prediction(self, member: Any, X: Any) -> Floats:
        raise NotImplementedError

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y


class QAggregationRegressor(RegressorMixin, _QAggregation):
    """A convex combination of regressors, weighted by Q-aggregation under squared loss.

    Args:
        estimators: Regressors, or (name, regressor) pairs.
        nu, prior, beta, steps: As in `q_aggregate`. A prior may go by the members' names.
        bound: A b, known beforehand, with |y| ≤ b, or an interval (low, high) that holds y. The
            members' predictions are clipped to it.
        holdout: The share of the rows kept for the weights. The members are fitted on the rest and
            never refitted, which would void the guarantee.
        prefit: The members are already fitted, on other rows; all rows go to the weights. Cloning,
            as in cross-validation, would forget their fit, so wrap them in
            `sklearn.frozen.FrozenEstimator` there.
        random_state: Seeds the split.
        repeats: Equal rows stay on one side of the split, and void the guarantee, unless this is
            "coincide", which says that they are separate records.

    Attributes:
        weights_, estimators_, named_estimators_: One for each member.
        result_: What `q_aggregate` returned, with the guarantee.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._forget()
        if self.bound is not None:
            interval("bound", self.bound)
        return self._fit(X, _column(y, np.float64))

    def predict(self, X: Any) -> Floats:
        return self._combine(X)

    def _member_prediction(self, member: Any, X: Any) -> Floats:
        predictions = column_or_1d(member.predict(X), dtype=np.float64)
        if self.bound is None:
            return predictions
        return predictions.clip(*interval("bound", self.bound))


@dataclass(eq=False, repr=False, kw_only=True)
class QAggregationClassifier(ClassifierMixin, _QAggregation):
    """Classifiers, combined by Q-aggregation.

    `loss="squared"` averages probabilities; `loss="logistic"`, for two classes, averages their
    logits, clipped to ±`bound`. A member without `predict_proba` gives the sigmoid or softmax of
    its `decision_function`, or else 0 and 1. With more than two classes `result_` claims no margin.
    The other arguments and the attributes are `QAggregationRegressor`'s.
    """

    loss: str = "squared"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "logistic"
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        self._forget()
        y = _column(y, None)
        check_classification_targets(y)
        # Fitted members know all the classes, even if these few rows lack one.
        known = [getattr(m, "classes_", y) for m in self._named().values() if self.prefit]
        # As a set, since an array would turn 1 into "1" beside a member that spells it so.
        labels = {label for found in (y, *known) for label in np.unique(found).tolist()}
        found = f"{len(labels)} class(es) in y{' and the members' if known else ''}"
        found += f": {sorted(labels, key=str)[:5]}."
        if len(labels) < 2 or len({isinstance(label, str) for label in labels}) != 1:
            raise UserError(
                f"Two classes or more are needed, all text or all numbers. Found {found}"
            )
        if known and len(labels) > max(2, *(len(np.unique(some)) for some in known)):
            raise UserError(f"No member knows all the labels. Spell them alike. Found {found}")
        if len(labels) > 2 and self.loss == "logistic":
            raise UserError(
                f"Only binary classification is supported with loss='logistic'. Found {found}"
            )
        self.classes_ = np.unique(np.concatenate([y, *known]))
        if len(labels) > 2:
            return self._fit(X, y, loss=self.loss, classes=self.classes_)
        return self._fit(X, y, loss=self.loss, probabilities=True)

    def predict_proba(self, X: Any) -> Floats:
        probabilities = self._combine(X)
        if len(self.classes_) > 2:
            return probabilities
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _split(self, X: Any, y: np.ndarray, inputs: np.ndarray) -> list[Any]:
        parts = super()._split(X, y, inputs)
        if len(np.unique(parts[2])) < 2:
            raise UserError(
                f"holdout={self.holdout} leaves only one class to fit the members on. Hold out "
                "less, or bring more rows of the rare class."
            )
        return parts

    def _member_prediction(self, member: Any, X: Any) -> Floats:
        """The probability of the second of two classes; of more, that of each class."""
        found = self._probabilities(member, X)
        return found[:, 1] if len(self.classes_) == 2 else found

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y == self.classes_[1] if len(self.classes_) == 2 else y

    def _probabilities(self, member: Any, X: Any) -> Floats:
        known = np.asarray(getattr(member, "classes_", self.classes_))
        places = known[:, None] == self.classes_
        if hasattr(member, "predict_proba"):
            return np.asarray(member.predict_proba(X)) @ places
        if not hasattr(member, "decision_function"):
            answers = np.asarray(member.predict(X)).reshape(-1, 1)
            if others := set(answers.ravel().tolist()) - set(self.classes_.tolist()):
                raise UserError(f"The label {others.pop()!r} is not in {self.classes_.tolist()}.")
            return (answers == self.classes_).astype(np.float64)
        scores = np.asarray(member.decision_function(X))
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores])) @ places
        parameters = member.get_params().values() if hasattr(member, "get_params") else ()
        if scores.shape[1] != len(known) or "ovo" in map(str, parameters):
            raise UserError(f"{member!r} must give one score for each class, not for each pair.")
        return softmax(scores, axis=1) @ places


def _column(y: Any, dtype: type | None) -> np.ndarray:
    if y is None:
        raise UserError("Q-aggregation requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
