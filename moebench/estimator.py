"""The scikit-learn face of the mixture. It trains through the command line's own path."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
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

from moebench.core import checks
from moebench.core.components import TARGET, Component
from moebench.core.errors import UserError
from moebench.core.images import check_pixels, image_shape
from moebench.core.strictness import with_caveat
from moebench.data.dataset import take_rows
from moebench.data.extent import Extent
from moebench.data.labels import classes_of, positions_among
from moebench.data.preprocessing import Preprocessor
from moebench.data.training_rows import TrainingRows, judge_test_rows
from moebench.engines.selection import candidates, first_that_agrees
from moebench.evaluation.losses import likeliest, score
from moebench.evaluation.unseen_rows import holdout
from moebench.learners import saved
from moebench.learners.base import TrainingData
from moebench.learners.ensemble import Ensemble
from moebench.learners.kinds import parse_mixture
from moebench.learners.mixture import MixtureLearner
from moebench.learners.training import train_together
from moebench.model.float32 import full_float32
from moebench.settings.data import REPEATS
from moebench.settings.limits import Limits
from moebench.settings.presets import mixture_preset


class LDPMixtureClassifier(ClassifierMixin, BaseEstimator):
    """A mixture of experts whose gate is ε-locally differentially private.

    Missing cells are imputed, text columns are one-hot encoded and numbers are scaled, from the
    rows given to `fit`. But for `epsilon`, a parameter left at None takes the preset's value.

    Parameters
    ----------
    epsilon : float or None, default=2.0
        No expert's probability may differ by more than e^ε between two inputs. None or
        ``float("inf")`` means no limit.
    preset : str, default="tuned"
        The recipe, as the command line's key `model` names it: "tuned", "paper", "certified",
        "aggregate" or "conv".
    experts : int or "auto", optional
        The number of experts. "auto" is one for each class, up to 32.
    hidden : int, optional
        The width of the gate's network.
    gate : str, class or mapping, optional
        "frobenius", "box", "response", or a subclass of `moebench.Gate`. This and the next two
        take a class, its dotted path, or ``{"_target_": class, "argument": value}``.
    network : str, class or mapping, optional
        "mlp", "tabular", "conv", or a module built as ``cls(in_features, hidden)`` that gives
        [rows, hidden].
    expert : str, class or mapping, optional
        "linear", "mlp", "constant", or a module built as ``cls(in_features, experts, classes)``
        that gives the log-probability of each answer, [rows, experts, classes].
    intercept : bool, optional
        Whether to add a constant feature, as the last.
    prior_share : float or "auto", optional
        For "certified", the share of the rows that fit the preprocessing, the gate and the priors.
    epochs : int or "auto", optional
        Passes over the rows. "auto" lets their number and a pilot run choose.
    lr : float, optional
        The experts' learning rate.
    batch_size : int, optional
        Rows in a step.
    optimizer : {"sgd", "adam", "lazy_adam"}, optional
        "lazy_adam" leaves a feature's weights alone in a batch without it.
    gate_lr_ratio : float, optional
        The gate's learning rate over the experts'.
    schedule : {"constant", "cosine", "one_cycle"}, optional
        "cosine" lowers the rates towards 0, epoch by epoch. "one_cycle" raises them from 0 in the
        first tenth of the steps, and lowers them to 0 in the rest.
    weight_decay : float, optional
        Decoupled, as in AdamW, and not on biases.
    warmup : float, optional
        The share of the epochs that minimise −ln(1.01 − loss) in place of the loss.
    dropout : float or "auto", optional
        The share of a row's features hidden in each epoch. "auto" lets pilot runs choose.
    sharpen : float, optional
        The factor by which the answers are made more certain after training.
    scale : {"auto", "standard", "maxabs", "global", "none"}, default="auto"
        How numbers are scaled. "auto" is "standard" for dense rows, "maxabs" for sparse ones, and
        "global" for images.
    delta : float, default=0.05
        The probability with which a certificate may fail.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to train. Predictions are made on the CPU.
    engine : {"auto", "numba", "triton", "torch"}, default="auto"
        What trains. "auto" takes the fastest that supports the settings.
    random_state : int, RandomState or None, default=0
        Decides the starting weights, the order of the rows and every split of them.
    repeats : {"unknown", "coincide", "copies", "ignore"}, default="unknown"
        Your word on rows with equal features: "coincide" keeps them as separate records, and
        "copies" keeps one of each. Otherwise no bound is strict if any row repeats, and equal rows
        stay together in the model's own splits, unless you say "ignore".
    class_weight : "balanced" or mapping, optional
        The weight of each class's rows in training; "balanced" gives all classes the same total.
        Losses and bounds stay unweighted.
    limits : mapping, optional
        Raises the limit on "classes", "epochs", "experts", "hidden" or "weights".
    image : tuple, optional
        The shape of the image that each row holds: (height, width), or with channels first or last.
    shift : int, optional
        In each epoch, each image moves by up to so many pixels.
    objective : {"loss", "guided"}, optional
        What is minimised after the warm-up: the probit loss, or an objective that also teaches the
        gate the labels, and makes `predict_proba` a probability of the label.
    run_decay : float, optional
        Weight decay that is stated for the whole run: at the full rate it would shrink a weight by
        e to this power.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    gate_ : Gate or None
        The trained gate, which takes preprocessed rows. None for "aggregate", which has several.
    experts_ : torch.nn.Module or None
        The trained experts, likewise.
    expert_weights_ : ndarray of shape (experts, features) or None
        The means w_i of linear experts, over the preprocessed features. None for other experts.
        With more than two classes this and `priors_` are (experts, classes, features).
    priors_ : ndarray of shape (experts, features) or None
        The prior means v_i that "certified" learned for linear experts. Otherwise None: they are 0.
    kls_ : ndarray of shape (experts,) or None
        Each expert's KL divergence from its prior. None for experts without one, and "aggregate".
    expert_losses_ : ndarray of shape (experts,) or None
        Each expert's mean loss on the rows of the bounds, not weighted by the gate. None for
        "aggregate".
    bound_rows_ : ndarray or None
        For "certified", the positions of the rows of the bounds. Otherwise None: they are all.
    """

    def __init__(
        self,
        epsilon: float | None = 2.0,
        *,
        preset: str = "tuned",
        experts: int | str | None = None,
        hidden: int | None = None,
        gate: Any = None,
        network: Any = None,
        expert: Any = None,
        intercept: bool | None = None,
        prior_share: float | str | None = None,
        epochs: int | str | None = None,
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
        class_weight: Any = None,
        limits: Mapping[str, int] | None = None,
        image: tuple[int, ...] | None = None,
        shift: int | None = None,
        objective: str | None = None,
        run_decay: float | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.preset = preset
        self.experts = experts
        self.hidden = hidden
        self.gate = gate
        self.network = network
        self.expert = expert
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
        self.class_weight = class_weight
        self.limits = limits
        self.image = image
        self.shift = shift
        self.objective = objective
        self.run_decay = run_decay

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
        check_classification_targets(y)
        classes, labels = classes_of(y)
        learner, seed = self._learner(classes), self._seed()
        ranked = candidates(learner.training, self.engine, self.device, 0)
        policy = checks.one_of(REPEATS)("repeats", self.repeats)
        preprocessor = Preprocessor.for_table(X, self.scale, learner.image)
        check_pixels("image", learner.image, X.shape[1], len(preprocessor.categorical))
        rows = TrainingRows.of(X, labels, preprocessor, policy)
        if len(kept := rows.repeats.kept) < len(labels):
            X, labels = take_rows(X, kept), labels[kept]
        learner.check(len(labels), Extent.of(X, preprocessor), Limits.parse(self.limits or {}))
        data = TrainingData(X, labels, preprocessor, kept, rows.caveats, policy, rows.groups)
        with threadpool_limits(1):  # sums in the command line's order, so with its bits
            fit = learner.prepare(data, seed)
            train_together([fit], first_that_agrees(ranked, learner.training, warnings.warn))
            self._adopt(fit.finish(), classes.tolist(), rows)
        self.classes_ = classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability that the label is each of `classes_`: the experts', weighed by g(x).

        Only the guided objective trains for it. Under the other, it is `answer_proba`.
        """
        return self._beliefs(X)[:, np.argsort(self._answers)]

    def answer_proba(self, X: Any) -> np.ndarray:
        """The chance that the randomised predictor answers with each of `classes_`."""
        return self._chances(X)[:, np.argsort(self._answers)]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label by `predict_proba`."""
        return self._named(likeliest(self._beliefs(X)))

    def predict_sampled(self, X: Any, random_state: Any = None) -> np.ndarray:
        """One draw of the randomised predictor for each row: an expert, and then its answer."""
        rows, random = self._rows(X), check_random_state(random_state)
        return self._named(self._predictor.sample_answers(rows, random))

    def gate_proba(self, X: Any) -> np.ndarray:
        """g(x): each row's chance of being sent to each expert."""
        rows = self._rows(X)
        return self._predictor.gate_probabilities(rows)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. A class that it was not trained on counts as an error."""
        answers = likeliest(self._beliefs(X))
        return float(accuracy_score(self._labels(answers, y), answers, sample_weight=sample_weight))

    def probit_loss(self, X: Any, y: Any) -> float:
        """The randomised predictor's error rate on these rows: the tables' R_S and R_T."""
        return score(chances := self._chances(X), self._labels(chances, y)).loss

    def expert_losses(self, X: Any, y: Any) -> np.ndarray:
        """Each expert's chance of a wrong answer on each row, [rows, experts]."""
        rows = self._rows(X)
        return self._predictor.losses_by_expert(rows, self._labels(rows, y))

    def certificate(self, X_test: Any = None, y_test: Any = None) -> dict[str, Any]:
        """The bounds that apply, named as in runs.csv; with unseen rows, `bound_holdout` too."""
        check_is_fitted(self)
        found = {k: v for k, v in self._predictor.certificate.items() if k != "generic_floor"}
        if X_test is None:
            return found
        chances = self._chances(X_test)
        labels = self._labels(chances, y_test)
        kept, caveat = judge_test_rows(
            self._training_rows,
            self._table(X_test),
            labels,
            self._predictor.preprocessor,
            self._predictor.repeats,
        )
        loss, delta = score(chances[kept], labels[kept]).loss, self._predictor.learner.delta
        found |= holdout(loss, len(kept), delta, self._predictor.loss_error)
        return with_caveat(found, caveat) if caveat else found

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.json and weights.safetensors into `folder`."""
        check_is_fitted(self)
        saved.save(self._predictor, Path(folder).expanduser(), self._answers.tolist())

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Self:
        """A model from `save`, or from the command line's `save_models=true`.

        One that needs a gate, network or expert from outside moebench loads only if `trusted`
        lists that class, or its dotted path.
        """
        trusted = [trusted] if isinstance(trusted, str | type) else trusted
        return cls._of(*saved.load(Path(folder).expanduser(), trusted))

    @classmethod
    def _of(cls, ensemble: Ensemble, answers: list[Any]) -> Self:
        """A fitted classifier whose parameters would train the ensemble again."""
        learner, preprocessor, model = ensemble.learner, ensemble.preprocessor, cls()
        settings = {key.rpartition(".")[2]: value for key, value in learner.settings().items()}
        settings |= vars(learner.architecture) | {"preset": learner.preset}
        settings |= {"scale": preprocessor.scale, "repeats": ensemble.repeats}
        settings["image"] = learner.image or None
        known = {
            name: _parameter(settings[name]) for name in model.get_params() if name in settings
        }
        model.set_params(**known, random_state=ensemble.seed)
        model._adopt(ensemble, answers, None)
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

    def _learner(self, classes: np.ndarray) -> MixtureLearner:
        values = mixture_preset(self.preset) | {"bounds.delta": self.delta}
        given = {
            name: value for name, value in self.get_params(deep=False).items() if value is not None
        }
        if isinstance(weights := self.class_weight, Mapping):
            if unknown := [label for label in weights if label not in classes.tolist()]:
                raise UserError(f"class_weight names {unknown[0]!r}, which is not in y.")
            given["class_weight"] = [weights.get(label, 1) for label in classes.tolist()]
        values = {key: given.get(key.rpartition(".")[2], value) for key, value in values.items()}
        learner = parse_mixture(values | {"epsilon": self.epsilon})
        if self.prior_share is not None and "model.prior_share" not in learner.settings():
            warnings.warn(f"prior_share does not apply to preset={self.preset!r}.", stacklevel=3)
        return learner.for_data(
            len(classes), () if self.image is None else image_shape("image", self.image)
        )

    def _seed(self) -> int:
        random = check_random_state(self.random_state)  # which also checks an integer's range
        is_seed = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if is_seed else random.randint(2**31))

    def _adopt(self, predictor: Ensemble, answers: list[Any], rows: TrainingRows | None) -> None:
        """`answers` are the classes in the predictor's order, which need not be the sorted one."""
        self._predictor, self._answers, self._training_rows = predictor, np.array(answers), rows
        self.classes_ = np.sort(self._answers)
        lone = predictor.members[0] if len(predictor.members) == 1 else None
        self.gate_, self.experts_ = lone and lone.gate, lone and lone.experts
        self.expert_weights_, self.priors_ = predictor.linear_weights(), None
        if lone and lone.linear and lone.linear.prior is not None:
            self.priors_ = lone.linear.prior.unflatten(0, lone.linear.shape).numpy()
        if len(answers) > 2:
            self.expert_weights_, self.priors_ = (
                None if means is None else means[:, np.argsort(self._answers)]
                for means in (self.expert_weights_, self.priors_)
            )
        self.kls_ = predictor.kls
        self.expert_losses_, self.bound_rows_ = predictor.expert_losses, predictor.bound_rows

    def _named(self, answers: np.ndarray) -> np.ndarray:
        return self.classes_[np.argsort(self._answers).argsort()[answers]]

    def _table(self, X: Any) -> Any:
        """Data frames keep their text columns; all else becomes an array or a CSR matrix."""
        if isinstance(X, pd.DataFrame) and X.size:
            return X
        if _has_words(X):
            return pd.DataFrame(X).infer_objects()
        X = check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan", estimator=self)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _rows(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self)
        X = self._table(X)
        # Named columns are found by name, so a frame may have others, and in any order.
        preprocessor = self._predictor.preprocessor
        names = preprocessor.names or []
        are_made_up = all(name.startswith("column_") for name in names)  # the data came without any
        is_matched = isinstance(X, pd.DataFrame) and names != list(map(str, range(len(names))))
        if not (names and (is_matched or are_made_up)):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._predictor.features(X)

    def _chances(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self._predictor.probabilities_of_features(rows)

    def _beliefs(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self._predictor.beliefs_of_features(rows)

    def _labels(self, rows: Any, y: Any) -> np.ndarray:
        y = column_or_1d(y)
        check_consistent_length(rows, y)
        return positions_among(y, self._answers.tolist())


def classifier_of(ensemble: Ensemble) -> LDPMixtureClassifier:
    """What a metric gets of a run's mixture."""
    return LDPMixtureClassifier._of(ensemble, list(range(ensemble.learner.classes)))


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
