"""The mixture as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from moebench.core.errors import UserError
from moebench.data.labels import classes_of, positions_among
from moebench.data.training_rows import TrainingRows
from moebench.estimators.base import BaseMixture
from moebench.learners.mixture_predictor import MixturePredictor


@dataclass(eq=False, repr=False, kw_only=True)
class LDPMixtureClassifier(ClassifierMixin, BaseMixture):
    """A mixture of experts whose gate is ε-locally differentially private.

    Missing cells are imputed, text columns are one-hot encoded and numbers are scaled, from the
    rows given to `fit`. But for `epsilon`, a parameter left at None takes the preset's value.

    No column is dropped, so leave out identifiers and dates yourself. After a fit on named columns,
    a data frame's are found by name, so it may have others, in any order. ε limits how much the
    gate depends on a row, and does not make the training data private.

    Parameters
    ----------
    epsilon : float or None, default=2.0
        No expert's probability may differ by more than e^ε between two inputs. None or
        ``float("inf")`` means no limit.
    preset : str, default="tuned"
        The recipe, as the command line's key `model` names it: "tuned", "moe", "paper",
        "certified", "aggregate" or "conv".
    experts : int or "auto", optional
        The number of experts. "auto" is one for each class, up to 32; for "ranked", at least 16.
    hidden : int, optional
        The width of the gate's network.
    gate : str, class or mapping, optional
        "ranked", "frobenius", "box", "response", "softmax", "top_k", "switch", or a subclass of
        `moebench.Gate`. This and the next two take a class, its path, or a mapping such as
        ``{"_target_": "top_k", "k": 4}``. The last three of ours, like any gate that defines
        `log_weights`, have no ε and are not private.
    network : str, class or mapping, optional
        "mlp", "tabular", "conv", or a module built as ``cls(in_features, hidden)`` that gives
        [rows, hidden].
    expert : str, class or mapping, optional
        "linear", "logistic", "mlp", "constant", or a module built as ``cls(in_features, experts,
        classes)`` that gives the log-probability of each answer, [rows, experts, classes].
        The paper's bounds need "linear", or a module whose ``kl()`` gives each expert's divergence
        from a prior that saw no rows. Its ``forward`` must then be the law of the answer under that
        same posterior. Neither can be checked.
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
        The factor by which the answers are made more certain after training. It raises the KL of
        linear experts, and under "average" it makes `predict_proba` too sure.
    scale : {"auto", "standard", "maxabs", "global", "none"}, default="auto"
        How numbers are scaled. "auto" is "standard" for dense rows, "maxabs" for sparse ones, and
        "global" for images.
    delta : float, default=0.05
        The probability with which a certificate may fail.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to train. Predictions are made on the CPU.
    engine : {"auto", "numba", "triton", "torch", "eager", "compiled"}, default="auto"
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
        Raises the limit on "classes", "epochs", "experts", "hidden", "networks" or "weights".
    image : tuple, optional
        The shape of the image that each row holds: (height, width), or with channels first or last.
    shift : int, optional
        In each epoch, each image moves by up to so many pixels.
    objective : {"loss", "guided", "likelihood"} or function, optional
        What is minimised after the warm-up; a function takes a batch, and gives a value for each
        row. With any but "loss", `predict_proba` is a probability of the label.
    penalty : function, optional
        Takes a batch, and gives one value, which is added to the objective.
    run_decay : float, optional
        Weight decay that is stated for the whole run: at the full rate it would shrink a weight by
        e to this power.
    networks : int or "auto", optional
        How many networks a "ranked" gate averages; "auto" is 2.
    robust_features : bool, optional
        Whether dense rows get an indicator for each numeric column with gaps, and standardised
        columns grow only as a logarithm far from their medians.
    adam_beta2 : float, optional
        How slowly Adam forgets the squares of its gradients.
    gate_scale : float or "auto", optional
        The factor on the gate's last weights at the start. "auto" lets pilot runs choose.
    mixing : {"draw", "average"}, optional
        Whether one expert is drawn and answers, or the answer is the likeliest class of their
        weighted mean. The paper's bounds hold only for "draw".
    balance : float, optional
        The weight of the penalty on an uneven load of the experts; usually 0.01.
    entropy : float, optional
        The weight of the reward for the entropy of the gate.
    z_loss : float, optional
        The weight of the penalty on large scores of the gate; usually 0.001.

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
        The w_i of linear or logistic experts, over the preprocessed features. None for others.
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

    prior_share: float | str | None = None
    warmup: float | None = None
    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability that the label is each of `classes_`: the experts', weighed by g(x).

        A "ranked" gate is averaged over its networks' doubt about the label, within the same ε.
        The objective "loss" does not train for it. Under that one, it is that of a drawn answer.
        """
        raw = self._checked(X)
        return self._predictor.label_probabilities(raw)[:, np.argsort(self._answers)]

    def answer_proba(self, X: Any) -> np.ndarray:
        """The probability that the randomised predictor answers with each of `classes_`."""
        rows = self._rows(X)
        return self._predictor.answers_of(rows)[:, np.argsort(self._answers)]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label by `predict_proba`.

        It may differ from the likeliest by `answer_proba`, whose error is the tables' `test_error`.
        So `certificate` does not cover it, except under ``mixing="average"``.
        """
        answers = self._likeliest(X)
        return self._answers[answers]

    def predict_sampled(self, X: Any, random_state: Any = None) -> np.ndarray:
        """One draw of the randomised predictor for each row: an expert, and then its answer."""
        rows, random = self._rows(X), check_random_state(random_state)
        return self._answers[self._predictor.sample_answers(rows, random)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. A class that it was not trained on counts as an error."""
        answers = self._likeliest(X)
        return float(accuracy_score(self._labels(answers, y), answers, sample_weight=sample_weight))

    def probit_loss(self, X: Any, y: Any) -> float:
        """The randomised predictor's error rate on these rows: the tables' R_S and R_T."""
        rows = self._rows(X)
        answers = self._predictor.answers_of(rows)
        return self._predictor.scores(answers, self._labels(rows, y))["loss"]

    def _likeliest(self, X: Any) -> np.ndarray:
        raw = self._checked(X)
        return self._predictor.learner.task.predict(self._predictor.label_probabilities(raw))

    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_classification_targets(y)
        return classes_of(y)

    def _labels(self, rows: Any, y: Any) -> np.ndarray:
        y = column_or_1d(y)
        check_consistent_length(rows, y)
        return positions_among(y, self._answers.tolist())

    def _given(self, classes: np.ndarray) -> dict[str, Any]:
        given = super()._given(classes)
        if isinstance(weights := self.class_weight, Mapping):
            if unknown := [label for label in weights if label not in classes.tolist()]:
                raise UserError(f"class_weight names {unknown[0]!r}, which is not in y.")
            given["class_weight"] = [weights.get(label, 1) for label in classes.tolist()]
        return given

    def _adopt(
        self, predictor: MixturePredictor, classes: np.ndarray, rows: TrainingRows | None
    ) -> None:
        super()._adopt(predictor, classes, rows)
        linear, order = predictor.members[0].linear, np.argsort(classes)
        self.kls_, self.bound_rows_, self.priors_ = predictor.kls, predictor.bound_rows, None
        if len(predictor.members) == 1 and linear and linear.prior is not None:
            self.priors_ = linear.prior.unflatten(0, linear.shape).numpy()
        self.classes_ = classes[order]
        if len(classes) > 2:
            self.expert_weights_, self.priors_ = (
                None if means is None else means[:, order]
                for means in (self.expert_weights_, self.priors_)
            )


def classifier_of(predictor: MixturePredictor) -> LDPMixtureClassifier:
    """What a metric gets of a run's mixture."""
    return LDPMixtureClassifier._of(predictor, np.arange(predictor.learner.task.classes))
