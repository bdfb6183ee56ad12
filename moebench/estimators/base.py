"""What the mixture's estimators share, whatever they predict."""

import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from threadpoolctl import threadpool_limits

from moebench.core import checks
from moebench.core.components import TARGET, Component
from moebench.core.errors import UserError
from moebench.core.images import check_pixels, image_shape
from moebench.core.strictness import with_caveat
from moebench.data.dataset import take_rows
from moebench.data.extent import Extent
from moebench.data.features import INTERCEPT, Feature, features_of, in_own_units, linear_ranges
from moebench.data.preprocessing import Preprocessor
from moebench.data.robust import NOT_ROBUST
from moebench.data.training_rows import TrainingRows, judge_test_rows
from moebench.engines.selection import candidates, first_that_agrees, in_its_form
from moebench.evaluation.unseen_rows import holdout
from moebench.learners import saved
from moebench.learners.feasibility import check_feasible
from moebench.learners.fit import TrainingData
from moebench.learners.kinds import prepare_mixture
from moebench.learners.mixture_predictor import MixturePredictor
from moebench.learners.notes import routing_notes
from moebench.learners.timing import repays_compiling
from moebench.learners.training import train_together
from moebench.model.float32 import full_float32
from moebench.settings.data import REPEATS
from moebench.settings.learner import LearnerSettings
from moebench.settings.limits import Limits
from moebench.settings.presets import mixture_preset


@dataclass(eq=False, repr=False)
class BaseMixture(BaseEstimator, ABC):
    """The parameters, the fit and the files. A subclass encodes its targets, and predicts."""

    epsilon: float | None = 2.0
    _: KW_ONLY
    preset: str = "tuned"
    experts: int | str | None = None
    hidden: int | None = None
    gate: Any = None
    network: Any = None
    expert: Any = None
    intercept: bool | None = None
    epochs: int | str | None = None
    lr: float | None = None
    batch_size: int | None = None
    optimizer: str | None = None
    gate_lr_ratio: float | None = None
    schedule: str | None = None
    weight_decay: float | None = None
    dropout: float | str | None = None
    sharpen: float | None = None
    scale: str = "auto"
    delta: float = 0.05
    device: str = "auto"
    engine: str = "auto"
    random_state: Any = 0
    repeats: str = "unknown"
    limits: Mapping[str, int] | None = None
    image: tuple[int, ...] | None = None
    shift: int | None = None
    objective: Any = None
    penalty: Any = None
    run_decay: float | None = None
    networks: int | str | None = None
    robust_features: bool | None = None
    adam_beta2: float | None = None
    gate_scale: float | str | None = None
    mixing: str | None = None
    balance: float | None = None
    entropy: float | None = None
    z_loss: float | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Train on an array, a sparse matrix or a data frame, and its labels."""
        self._forget()
        try:
            self._fit(X, y)
        except BaseException:
            self._forget()
            raise
        return self

    @full_float32()
    def _fit(self, X: Any, y: Any) -> None:
        X, y = validate_data(self, self._table(X), y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        classes, labels = self._encode(y)
        learner, seed = self._learner(classes), self._seed()
        ranked = candidates(learner, self.engine, self.device, 0)
        policy = checks.one_of(REPEATS)("repeats", self.repeats)
        preprocessor = Preprocessor.for_table(X, self.scale, learner.image)
        if self.robust_features and not preprocessor.can_be_robust:
            warnings.warn(f"robust_features {NOT_ROBUST}", stacklevel=4)
        check_pixels("image", learner.image, X.shape[1], len(preprocessor.categorical))
        rows = TrainingRows.of(X, labels, preprocessor, policy)
        if len(kept := rows.repeats.kept) < len(labels):
            X, labels = take_rows(X, kept), labels[kept]
        check_feasible(
            learner, len(labels), Extent.of(X, preprocessor), Limits.parse(self.limits or {})
        )
        data = TrainingData(X, labels, preprocessor, kept, rows.caveats, policy, rows.groups)
        with threadpool_limits(1):  # sums in the command line's order, so with its bits
            fit = prepare_mixture(learner, data, seed)
            choice = first_that_agrees(ranked, learner, warnings.warn)
            is_long = repays_compiling(learner, len(labels))
            train_together([fit], in_its_form(choice, self.engine, is_long))
            self._adopt(fit.finish(), classes, rows)

    def gate_proba(self, X: Any) -> np.ndarray:
        """g(x): each row's probability of being sent to each expert."""
        rows = self._rows(X)
        return self._predictor.gate_probabilities(rows)

    def expert_losses(self, X: Any, y: Any) -> np.ndarray:
        """Each expert's chance of a wrong answer, or its squared error: [rows, experts]."""
        rows = self._rows(X)
        return self._predictor.losses_by_expert(rows, self._labels(rows, y))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the preprocessed features: the columns of `expert_weights_`."""
        check_is_fitted(self)
        fitted = self._predictor.preprocessor
        columns = fitted.names if input_features is None else list(map(str, input_features))
        own = list(getattr(self, "feature_names_in_", columns or ()))
        if columns is not None and (len(columns) != fitted.n_columns or columns != own):
            raise UserError(
                f"input_features must name the {fitted.n_columns} columns of fit, in their order."
            )
        names = [feature.name(columns) for feature in features_of(fitted)]
        return np.array(names + [INTERCEPT] * self._predictor.learner.has_constant_feature, object)

    def expert_coefficients(self) -> pd.DataFrame:
        """Each linear expert as a function of the data in its own units, with the intercept last.

        It gives a regression's mean; of two classes, a score that is positive for the second; of
        more, a score for each expert and class. A gap counts as its column's median.

        Robust features are linear only within `attrs["linear_range"][name]`. With m its middle and
        r half its width, a value x beyond it counts as m ± r (1 + ln(|x − m| / r)).
        """
        check_is_fitted(self)
        predictor, fitted = self._predictor, self._predictor.preprocessor
        if (affine := predictor.affine_experts()) is None:
            raise UserError(
                f"Only linear or logistic experts have coefficients, and these are "
                f"{predictor.learner.model.expert.name}."
            )
        table, order = in_own_units(fitted, affine), np.argsort(self._answers)
        index: pd.Index = pd.RangeIndex(len(table), name="expert")
        if table.ndim == 3:
            table = table[:, order].reshape(-1, table.shape[-1])
            index = pd.MultiIndex.from_product(
                [index, self._answers[order]], names=["expert", "class"]
            )
        elif order.tolist() == [1, 0]:  # the command line may make either class the positive one
            table = -table
        names = [*self.get_feature_names_out()[: fitted.n_features], INTERCEPT]
        frame = pd.DataFrame(table, index, names)
        frame.attrs["linear_range"] = {
            Feature(at).name(fitted.names): ends for at, ends in linear_ranges(fitted).items()
        }
        return frame

    def certificate(self, X_test: Any = None, y_test: Any = None) -> dict[str, Any]:
        """The bounds that apply, named as in runs.csv; with unseen rows, `bound_holdout` too.

        They concern the answers of `predict_sampled`, which are those of `predict` only under
        ``mixing="average"``. A regression's hold once answers and targets are clipped to
        [`range_low`, `range_high`]; a lone mixture does not clip its answers for you.

        Where `bounds_strict` is False, `not_strict_because` gives the reasons. That verdict knows
        only what this estimator did, and nothing of an earlier step of a pipeline or of a search
        over its settings. A loaded or pickled model cannot tell that test rows are new, so with
        them its certificate is never strict.
        """
        check_is_fitted(self)
        found = {k: v for k, v in self._predictor.certificate.items() if k != "generic_floor"}
        if X_test is None:
            return found
        answers, learner = self._predictor.answers_of(self._rows(X_test)), self._predictor.learner
        labels = self._labels(answers, y_test)
        kept, caveat = judge_test_rows(
            self._training_rows,
            self._table(X_test),
            labels,
            self._predictor.preprocessor,
            self._predictor.repeats,
        )
        margin = self._predictor.answer_error
        found |= holdout(learner.task, answers[kept], labels[kept], learner.delta, margin)
        return with_caveat(found, caveat) if caveat else found

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.json and weights.safetensors into `folder`, preprocessing included.

        It replaces an earlier model there unless you have edited it, and touches no other file.
        """
        check_is_fitted(self)
        saved.save(self._predictor, Path(folder).expanduser(), self._answers.tolist())

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Self:
        """A model from `save`, or from the command line's `save_models=true`.

        One that names a class or a function from outside moebench loads only if `trusted` lists
        it, or its dotted path. The bounds are no longer strict if that code or model.json has been
        edited since, or if the format is older than 3.
        """
        trusted = [trusted] if isinstance(trusted, str) or callable(trusted) else trusted
        predictor, classes = saved.load(Path(folder).expanduser(), trusted)
        if predictor.task.is_regression != is_regressor(cls()):
            kind = "Regressor" if predictor.task.is_regression else "Classifier"
            raise UserError(
                f"The model in {folder} is for a {predictor.task}. Use LDPMixture{kind}.load."
            )
        return cls._of(predictor, np.array(classes))

    @classmethod
    def _of(cls, predictor: MixturePredictor, classes: np.ndarray) -> Self:
        """A fitted estimator whose parameters would train the predictor again."""
        learner, preprocessor, model = predictor.learner, predictor.preprocessor, cls()
        settings = {key.rpartition(".")[2]: value for key, value in learner.applicable().items()}
        settings |= {
            key: getattr(learner.model, key) for key in ("gate", "network", "expert", "hidden")
        }
        settings |= {"preset": _preset_of(learner), "experts": learner.experts}
        settings |= {"scale": preprocessor.scale, "repeats": predictor.repeats}
        settings |= {"image": learner.image or None}
        settings |= {"target_range": getattr(learner.task, "given_range", None)}
        if not preprocessor.can_be_robust:
            del settings["robust_features"]
        if learner.has_one_gate:
            settings["epsilon"] = learner.epsilon
        known = {
            name: _parameter(settings[name]) for name in model.get_params() if name in settings
        }
        model.set_params(**known, random_state=predictor.seed)
        model._adopt(predictor, classes, None)
        model.n_features_in_ = preprocessor.n_columns
        if preprocessor.names and preprocessor.are_names_text:
            model.feature_names_in_ = np.array(preprocessor.names, dtype=object)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a saved model, holds none of the training rows."""
        state = super().__getstate__()
        return state | dict.fromkeys(state.keys() & {"_training_rows"})

    def _forget(self) -> None:
        private = ("_predictor", "_answers", "_training_rows")
        for name in [name for name in vars(self) if name.endswith("_") or name in private]:
            delattr(self, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the labels stand for, and the labels, of the targets given to `fit`."""

    @abstractmethod
    def _labels(self, rows: Any, y: Any) -> np.ndarray:
        """The labels of further targets, one for each of `rows`."""

    def _given(self, classes: np.ndarray) -> dict[str, Any]:
        """The parameters that override the preset."""
        return {k: value for k, value in self.get_params(deep=False).items() if value is not None}

    def _learner(self, classes: np.ndarray) -> LearnerSettings:
        given, values = self._given(classes), mixture_preset(self.preset)
        values = {key: given.get(key.rpartition(".")[2], value) for key, value in values.items()}
        learner = LearnerSettings.parse(
            values | {"epsilon": self.epsilon, "bounds.delta": self.delta}, is_regressor(self)
        )
        if "prior_share" in given and not learner.is_certified:
            warnings.warn(f"prior_share does not apply to preset={self.preset!r}.", stacklevel=4)
        read = {key.rpartition(".")[2] for key in learner.applicable()}
        for name in (
            given.keys() & {"networks", "sharpen", "mean_error", "calibration_share"} - read
        ):
            parts = f"{learner.model.gate} with {learner.train.objective}"
            warnings.warn(f"{name} does not apply to {parts}.", stacklevel=4)
        if self.adam_beta2 is not None and learner.train.optimizer == "sgd":
            warnings.warn("adam_beta2 does not apply to optimizer='sgd'.", stacklevel=4)
        is_asked = self.epsilon not in (None, math.inf)
        if is_asked and learner.has_one_gate and learner.epsilon is None:
            text = f"epsilon does not apply to {learner.model.gate}, which is not private."
            warnings.warn(f"{text} Pass epsilon=None.", stacklevel=4)
        if is_asked and is_regressor(self) and not learner.has_one_gate:  # its default is None
            warnings.warn(f"epsilon does not apply to preset={self.preset!r}.", stacklevel=4)
        for note in routing_notes(learner):
            warnings.warn(note, stacklevel=4)
        image = () if self.image is None else image_shape("image", self.image)
        return learner.for_data(len(classes), image, given.get("target_range"))

    def _seed(self) -> int:
        random = check_random_state(self.random_state)  # which also checks an integer's range
        is_seed = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if is_seed else random.randint(2**31))

    def _adopt(
        self, predictor: MixturePredictor, classes: np.ndarray, rows: TrainingRows | None
    ) -> None:
        """`classes` are in the predictor's order, which need not be the sorted one."""
        self._predictor, self._answers, self._training_rows = predictor, classes, rows
        lone = predictor.members[0] if len(predictor.members) == 1 else None
        self.gate_, self.experts_ = lone and lone.gate, lone and lone.experts
        self.expert_weights_ = predictor.linear_weights()
        self.expert_losses_ = predictor.expert_losses

    def _table(self, X: Any) -> Any:
        """Data frames keep their text columns; all else becomes an array or a CSR matrix."""
        if isinstance(X, pd.DataFrame) and X.size:
            return X
        if _has_words(X):
            return pd.DataFrame(X).infer_objects()
        X = check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan", estimator=self)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _rows(self, X: Any) -> sparse.csr_array:
        raw = self._checked(X)
        return self._predictor.features(raw)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._table(X)
        # Named columns are found by name, so a frame may have others, and in any order.
        preprocessor = self._predictor.preprocessor
        names = preprocessor.names or []
        are_made_up = all(name.startswith("column_") for name in names)  # the data came without any
        is_matched = isinstance(X, pd.DataFrame) and names != list(map(str, range(len(names))))
        if not (names and (is_matched or are_made_up)):
            validate_data(self, X, reset=False, skip_check_array=True)
        return X


def _preset_of(learner: LearnerSettings) -> str:
    """The preset from which these settings can be reached."""
    if learner.model.kind in ("certified", "aggregate"):
        return str(learner.model.kind)
    return learner.model.name if learner.model.name in ("paper", "conv", "moe") else "tuned"


def _parameter(setting: Any) -> Any:
    """A user's component as the class itself, which its path may not lead back to."""
    if not isinstance(setting, Component):
        return setting
    if setting.is_built_in:
        return setting.value
    return (
        setting.value | {TARGET: setting.target}
        if isinstance(setting.value, dict)
        else setting.target
    )


def _has_words(X: Any) -> bool:
    """Whether X is an array or a list of rows, and has text among its cells."""
    if not isinstance(X, np.ndarray | list) or np.asarray(X).dtype.kind not in "OU":
        return False
    table = np.asarray(X, dtype=object)
    return table.ndim == 2 and any(isinstance(cell, str) for cell in table.flat)
