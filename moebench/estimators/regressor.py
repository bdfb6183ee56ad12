"""The mixture as a scikit-learn regressor."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.estimators.base import BaseMixture
from moebench.evaluation.densities import USUAL_LEVEL, Density
from moebench.learners.mixture_predictor import MixturePredictor, refuse_nan
from moebench.model.float32 import full_float32
from moebench.settings.data import check_range


@dataclass(eq=False, repr=False)
class LDPMixtureRegressor(RegressorMixin, BaseMixture):
    """A mixture of regressions, whose gate may be ε-locally differentially private.

    Expert i says y ~ N(μ_i(x), σ_i²). It takes the parameters of `LDPMixtureClassifier`, but for
    `class_weight`, `prior_share` and `warmup`. Only those that differ are listed here.

    Parameters
    ----------
    epsilon : float or None, default=None
        No expert's probability may differ by more than e^ε between two inputs. It applies to a
        gate with an ε, such as that of "tuned". None is no LDP. Only the choice of the expert is
        private, since its answer is a function of the row.
    preset : {"moe", "tuned", "aggregate"}, default="moe"
        "moe" gives a density, and so intervals. "tuned" gives the lowest RMSE of a drawn answer.
    experts : int or "auto", optional
        Of each network; for "ranked", of the whole gate. "auto" is 16, and for "ranked" 64.
    expert : str, class or mapping, optional
        "linear", "mlp", "constant", or a module built as ``cls(in_features, experts)`` that gives
        the means of the standardised target, [rows, experts].
    networks : int or "auto", optional
        How many networks are trained apart. One is drawn first, and then one of its experts. A
        "ranked" gate ranks its experts by their distance from the networks' mean instead.
        "auto" is 6, or 3 on over 25,000 rows.
    mixing : {"draw", "average"}, optional
        Whether one expert is drawn and answers with its mean, or the answer is their weighted mean.
    mean_error : float, optional
        The weight of ln of the squared error of the mixture's mean, beside the objective.
    calibration_share : float, optional
        The share of the rows that each half of the networks leaves out, to calibrate the density
        on. With 0, or if that share is under 5 rows, the density is the mixture's own. A lone
        network never learns from the rows that it leaves out.
    target_range : (low, high), optional
        The range to which `certificate` clips answers and targets; by default that of `fit`'s.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    gate_ : Gate or None
        The trained gate, which takes preprocessed rows. None for "aggregate", which has several.
    experts_ : torch.nn.Module or None
        The trained experts, likewise. ``means(x)`` and ``sigmas()`` are of the standardised target.
    expert_weights_ : ndarray of shape (experts, features) or None
        The slopes of linear experts, from preprocessed features to the standardised target.
    expert_losses_ : ndarray of shape (experts,) or None
        Each expert's RMSE on the training rows, not weighted by the gate. None for "aggregate".
    """

    epsilon: float | None = None
    _: KW_ONLY
    preset: str = "moe"
    mean_error: float | None = None
    calibration_share: float | None = None
    target_range: tuple[float, float] | None = None

    def predict(self, X: Any) -> np.ndarray:
        """The mean Σ_i g_i(x) μ_i(x)."""
        rows = self._rows(X)
        return self._predictor.task.predict(self._predictor.answers_of(rows))

    def predict_sampled(self, X: Any, random_state: Any = None) -> np.ndarray:
        """Each row's answer: a drawn expert's mean or, under "average", `predict`'s."""
        rows = self._rows(X)
        return self._predictor.sample_answers(rows, check_random_state(random_state))

    @full_float32()
    def predict_interval(self, X: Any, level: float = USUAL_LEVEL) -> np.ndarray:
        """The low and the high end for each row, [rows, 2].

        They leave equal tails of the density. Nothing guarantees their coverage.
        """
        return refuse_nan(self._density(X).intervals(checks.fraction("level", level)))

    @full_float32()
    def log_density(self, X: Any, y: Any) -> np.ndarray:
        """ln of each row's density at its target."""
        density = self._density(X)
        return refuse_nan(density.at(self._labels(density.rows, y))[0])

    def _density(self, X: Any) -> Density:
        raw = self._checked(X)
        if density := self._predictor.density(raw):
            return density
        raise UserError(
            "This model has no density, since its objective trains no σ. Use preset='moe', or "
            "objective='likelihood'."
        )

    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(0), self._labels(y, y)

    def _labels(self, rows: Any, y: Any) -> np.ndarray:
        y = column_or_1d(
            check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        )
        check_consistent_length(rows, y)
        return y

    def _given(self, classes: np.ndarray) -> dict[str, Any]:
        given = super()._given(classes)
        if self.target_range is not None:
            given["target_range"] = check_range(
                "target_range", np.asarray(self.target_range).tolist()
            )
        return given


def regressor_of(predictor: MixturePredictor) -> LDPMixtureRegressor:
    """What a metric gets of a run's mixture."""
    return LDPMixtureRegressor._of(predictor, np.zeros(0))
