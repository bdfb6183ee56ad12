"""The scikit-learn face of the mixture. It trains through the command line's own path."""

import os
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from threadpoolctl import threadpool_limits

from moebench import bounds
from moebench.core import checks
from moebench.core.errors import UserError
from moebench.core.limits import Limits
from moebench.data.dataset import Features
from moebench.data.extent import Extent
from moebench.data.preprocessing import Preprocessor
from moebench.data.repeats import Repeats, settle_repeats, settle_test_rows
from moebench.data.settings import REPEATS
from moebench.engines.loop import train
from moebench.evaluation.certificates import divergences, strictness
from moebench.evaluation.losses import says_positive, score
from moebench.learners.feasibility import check_feasible
from moebench.learners.mixture import Fit
from moebench.learners.predictor import Predictor
from moebench.learners.presets import mixture_preset
from moebench.learners.routing import gate_probabilities, sample_answers
from moebench.learners.selection import candidates, first_sound
from moebench.learners.settings import Method


class LDPMixtureClassifier(ClassifierMixin, BaseEstimator):
    """A mixture of linear experts whose gate is ε-LDP, for two classes.

    Parameters are named as the config keys (docs/configuration.md): `preset` is the key `model`
    ("tuned", "paper", "certified" or "aggregate"), `scale` and `repeats` are `dataset.*` keys,
    `limits` maps names to `limits.*`, and `random_state` is the run's seed. A setting left at None
    takes the preset's value, but for `epsilon`, where None means no LDP. Missing cells are imputed,
    text columns are one-hot encoded and numbers are scaled, from the rows given to `fit`.
    """

    def __init__(
        self,
        epsilon: float | None = 2.0,
        *,
        preset: str = "tuned",
        experts: int | None = None,
        hidden: int | None = None,
        gate: str | None = None,
        intercept: bool | None = None,
        prior_share: float | str | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        optimizer: str | None = None,
        gate_lr_ratio: float | None = None,
        schedule: str | None = None,
        weight_decay: float | None = None,
        warmup: float | None = None,
        dropout: float | str | None = None,
        sharpen: float | None = None,
        scale: str = "auto",
        delta: float = 0.05,
        device: str = "auto",
        engine: str = "auto",
        random_state: Any = 0,
        repeats: str = "unknown",
        limits: Mapping[str, int] | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.preset = preset
        self.experts = experts
        self.hidden = hidden
        self.gate = gate
        self.intercept = intercept
        self.prior_share = prior_share
        self.epochs = epochs
        self.lr = lr
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.gate_lr_ratio = gate_lr_ratio
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.warmup = warmup
        self.dropout = dropout
        self.sharpen = sharpen
        self.scale = scale
        self.delta = delta
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.repeats = repeats
        self.limits = limits

    def fit(self, X: Any, y: Any) -> Self:
        method, seed = self._method(), self._seed()
        ranked = candidates(method, self.engine, self.device, 0)
        X, y = validate_data(self, self._table(X), y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise UserError(f"Only binary classification is supported, but y has {count}.")

        labels = np.where(y == classes[1], 1, -1).astype(np.int8)
        word = checks.one_of(REPEATS)("repeats", self.repeats)
        repeats = settle_repeats(_as_features(X), labels, word, "repeats")
        if len(repeats.kept) < len(labels):
            X, labels = getattr(X, "iloc", X)[repeats.kept], labels[repeats.kept]
        preprocessor = Preprocessor.for_table(X, self.scale)
        check_feasible(method, Extent.of(X, preprocessor), Limits.parse(self.limits or {}))
        with threadpool_limits(1):  # sums in the command line's order, so with its bits
            choice = first_sound(ranked, method, warnings.warn)
            fit = Fit(method, preprocessor, X, labels, seed)
            trainer = partial(train, engine=choice[0], device=choice[1])
            trainer(fit.jobs, fit.recipe(trainer))
            fit.complete()
            fit.certify([repeats.doubt] if repeats.doubt else [], repeats.kept)
        fit.predictor.repeats = word
        self._adopt(fit.predictor, classes.tolist(), repeats)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance that the randomised predictor answers with each of `classes_`."""
        chances = self._chances(X)
        columns = [1 - chances, chances]
        return np.stack(columns if self._is_sorted() else columns[::-1], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likelier answer. Its true error is at most twice the certificates."""
        return self._named(says_positive(self._chances(X)))

    def predict_sampled(self, X: Any, random_state: Any = None) -> np.ndarray:
        """One draw of the randomised predictor for each row; only the drawn expert is evaluated."""
        rows, random = self._rows(X), check_random_state(random_state)
        return self._named(sample_answers(self._predictor, rows, random))

    def gate_proba(self, X: Any) -> np.ndarray:
        """g(x): each row's chance of being sent to each expert."""
        rows = self._rows(X)
        return gate_probabilities(self._predictor, rows)

    def probit_loss(self, X: Any, y: Any) -> float:
        """The randomised predictor's error rate on these rows: the tables' R_S and R_T."""
        return score(*self._chances_and_labels(X, y)).loss

    def certificate(self, X_test: Any = None, y_test: Any = None) -> dict[str, Any]:
        """The bounds that apply, named as in runs.csv; with unseen rows, `bound_holdout` too."""
        check_is_fitted(self)
        found = {k: v for k, v in self._predictor.certificate.items() if k != "generic_floor"}
        if X_test is None:
            return found
        chances, labels = self._chances_and_labels(X_test, y_test)
        table = _as_features(self._predictor.preprocessor.select(self._table(X_test)))
        word = self._predictor.repeats
        kept, doubt = settle_test_rows(table, labels, self._repeats, word, "repeats")
        risk, delta = score(chances[kept], labels[kept]).loss, self._predictor.method.delta
        found["bound_holdout"] = bounds.holdout_bound(risk, rows=len(kept), delta=delta)
        if doubt and doubt not in (reason := found.get("not_strict_because", "")):
            found |= strictness([doubt, reason] if reason else [doubt])
        return found

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.json and weights.safetensors into `folder`."""
        check_is_fitted(self)
        self._predictor.save(Path(folder).expanduser(), self._answers.tolist())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """A model from `save`, or from the command line's `save_models=true`."""
        predictor, answers = Predictor.load(Path(folder).expanduser())
        values, known = predictor.method.values(), cls._get_param_names()
        settings = {key.rpartition(".")[2]: value for key, value in values.items()}
        model = cls(**{name: value for name, value in settings.items() if name in known})
        # A preset may have been copied under any name. All of its values are set above.
        kind, name = settings["kind"], settings["name"]
        is_plain = kind not in ("certified", "aggregate")
        preset = ("paper" if name == "paper" else "tuned") if is_plain else kind
        model.set_params(preset=preset, repeats=predictor.repeats, random_state=predictor.seed)
        model.set_params(
            epsilon=float(values.get("epsilon", 2)), scale=predictor.preprocessor.scale
        )
        model._adopt(predictor, answers, None)
        model.n_features_in_ = predictor.preprocessor.n_columns
        if predictor.preprocessor.names:
            model.feature_names_in_ = np.array(predictor.preprocessor.names, dtype=object)
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _method(self) -> Method:
        values = mixture_preset(self.preset) | {"bounds.delta": self.delta}
        given = {name: value for name, value in self.get_params().items() if value is not None}
        values = {key: given.get(key.rpartition(".")[2], value) for key, value in values.items()}
        method = Method.parse(values | {"epsilon": self.epsilon})
        if self.prior_share is not None and not method.learns_priors:
            warnings.warn(f"prior_share does not apply to preset={self.preset!r}.", stacklevel=3)
        return method

    def _seed(self) -> int:
        random = check_random_state(self.random_state)  # which also checks an integer's range
        is_seed = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if is_seed else random.randint(2**31))

    def _adopt(self, predictor: Predictor, answers: list[Any], repeats: Repeats | None) -> None:
        """`answers` are the negative and the positive class, which need not be in order."""
        self._predictor, self._answers, self._repeats = predictor, np.array(answers), repeats
        self.classes_ = np.sort(self._answers)
        self.priors_, self.bound_rows_ = predictor.priors, predictor.bound_rows
        is_known = predictor.priors is not None or not predictor.method.learns_priors
        kls = [divergences(member, predictor.priors) for member in predictor.members]
        self.kls_ = np.concatenate(kls) if is_known else None

    def _is_sorted(self) -> bool:
        return bool(self._answers[0] == self.classes_[0])

    def _named(self, is_positive: np.ndarray) -> np.ndarray:
        return self.classes_[(is_positive == self._is_sorted()).astype(int)]

    def _table(self, X: Any) -> Any:
        """Data frames keep their text columns; all else becomes an array or a CSR matrix."""
        if isinstance(X, pd.DataFrame) and X.size:
            return X
        X = check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan", estimator=self)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _rows(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self)
        X = self._table(X)
        # Named columns are found by name, so a frame may have others, and in any order.
        if not (isinstance(X, pd.DataFrame) and self._predictor.preprocessor.names):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._predictor.features(X)

    def _chances(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self._predictor.chances(rows)

    def _chances_and_labels(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        chances, y = self._chances(X), column_or_1d(y)
        check_consistent_length(chances, y)
        if not (known := np.isin(y, self.classes_)).all():
            raise UserError(f"y holds {y[~known][0]!r}, which is not in {self.classes_.tolist()}.")
        return chances, np.where(y == self._answers[1], 1, -1)


def _as_features(X: Any) -> Features:
    return X if sparse.issparse(X) else pd.DataFrame(X)
