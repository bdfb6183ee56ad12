"""From what a user passes to a checked aggregation problem."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from moebench.aggregation.losses import LOSSES, Floats, Loss
from moebench.aggregation.names import Names, column_names, places
from moebench.core import checks
from moebench.core.errors import UserError

# Logits of probabilities are clipped here unless `bound` is given: p stays in [0.0067, 0.9933].
LOGIT_BOUND = 5.0
_LARGEST = 1e100  # sums of squares stay finite
_ROUNDING = 1e-6  # float32 probabilities overshoot 1 by less
_CACHED_CELLS = 2**15
Prior = ArrayLike | Mapping[Any, float]


@dataclass(frozen=True)
class Scale:
    """How predictions become the scores f that are averaged, and back."""

    loss: str
    probabilities: bool
    bound: float

    def scores(self, predictions: Floats) -> Floats:
        if not self.probabilities:
            return predictions
        is_chance = np.abs(predictions - 0.5) <= 0.5 + _ROUNDING
        _refuse("predictions", predictions, is_chance, "probabilities, from 0 to 1")
        positive = np.clip(predictions, 0, 1)
        if self.loss == "squared":
            return 2 * positive - 1
        return np.clip(logit(positive), -self.bound, self.bound)

    def predictions(self, scores: Floats) -> Floats:
        if not self.probabilities:
            return scores
        return np.clip((scores + 1) / 2, 0, 1) if self.loss == "squared" else expit(scores)


@dataclass(frozen=True)
class Problem:
    scores: Floats  # rows × models
    y: Floats
    model_risks: Floats
    prior: Floats
    scale: Scale
    caveats: tuple[str, ...]  # why ±b is not known to hold every value
    names: Names | None  # of the models, if the predictions had any

    @property
    def loss(self) -> Loss:
        return LOSSES[self.scale.loss]

    def risk(self, weights: Floats) -> float:
        return float(self.loss.value(self.y, self.scores @ weights).mean())


def pose(
    predictions: ArrayLike,
    y: ArrayLike,
    loss: str,
    prior: Prior | None,
    bound: float | None,
    probabilities: bool | None,
) -> Problem:
    checks.one_of(LOSSES)("loss", loss)
    if bound is not None:
        bound = checks.number(lambda b: 0 < b < _LARGEST, "above 0 and under 1e100")("bound", bound)
    elif probabilities:
        bound = 1.0 if loss == "squared" else LOGIT_BOUND
    scores, names = table(predictions), column_names(predictions)
    if names is not None:
        places(names, names, "predictions")  # refuses a name that comes twice
    targets = _targets(y, len(scores), two_classes=probabilities or loss == "logistic")
    prior_weights = _prior(prior, scores.shape[1], names)
    if probabilities:
        scores = Scale(loss, True, bound or 0).scores(scores)
    risks, sizes = _risks_and_sizes(scores, targets, LOSSES[loss])
    if loss == "logistic" and probabilities is None and 0 < sizes.max() <= 1 and scores.min() >= 0:
        raise UserError(
            "The predictions all lie in [0, 1], and logistic loss takes logits. Pass "
            "probabilities=True if they are probabilities, or probabilities=False if not."
        )

    largest = float(max(sizes[prior_weights > 0].max(), np.abs(targets).max()))
    caveats: tuple[str, ...] = ()
    if bound is None:
        bound = largest
        caveats = (f"b = {largest:.6g} was taken from the data; give a bound known beforehand",)
    elif largest > bound:
        caveats = (f"a value of size {largest!r} lies outside ±b = ±{bound:g}",)
    scale = Scale(loss, bool(probabilities), bound)
    return Problem(scores, targets, risks, prior_weights, scale, caveats, names)


def table(predictions: ArrayLike) -> Floats:
    numbers = _numbers("predictions", predictions)
    if numbers.ndim != 2 or numbers.size == 0:
        raise UserError(
            "predictions needs a row for each example and a column for each model; "
            f"got the shape {numbers.shape}."
        )
    return numbers


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, np.exceptions.ComplexWarning) as error:
        raise UserError(f"{name} must be an array of real numbers: {error}.") from error


def _refuse(name: str, values: Floats, allowed: np.ndarray, wanted: str) -> None:
    if not allowed.all():
        at = np.argwhere(~allowed)[0].tolist()
        raise UserError(f"{name} must hold {wanted}; {name}{at} is {values[tuple(at)]}.")


def _targets(y: ArrayLike, rows: int, two_classes: bool) -> Floats:
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise UserError(f"y needs one value for each of the {rows} rows; got {labels.shape}.")
    labels = labels.reshape(rows)
    is_text = two_classes and all(isinstance(label, str) for label in labels)
    if not is_text:
        labels = _numbers("y", labels)
        _refuse("y", labels, np.abs(labels) < _LARGEST, "finite numbers under 1e100")
    if not two_classes:
        return labels
    classes = np.unique(labels)
    if len(classes) == 2:
        return np.where(labels == classes[1], 1.0, -1.0)
    if len(classes) == 1 and classes[0] in (-1, 0, 1):
        return np.where(labels == 1, 1.0, -1.0)
    raise UserError(
        f"y must hold two classes, such as 0 and 1; it holds {len(classes)}: "
        f"{', '.join(map(repr, classes[:5].tolist()))}{', …' if len(classes) > 5 else ''}."
    )


def _prior(prior: Any, models: int, names: Names | None) -> Floats:
    if prior is None:
        return np.full(models, 1 / models)
    if isinstance(prior, Mapping | pd.Series):
        keys, values = list(prior.keys()), [share for _, share in prior.items()]
        order = places(list(range(models)) if names is None else names, keys, "prior")
        if unknown := [keys[at] for at in sorted({*range(len(keys))} - {*order})]:
            raise UserError(f"prior has a share for {unknown[0]!r}, which is none of the models.")
        prior = [values[at] for at in order]
    shares = _numbers("prior", prior)
    if shares.shape != (models,):
        raise UserError(f"prior needs one number for each of {models} models; got {shares.shape}.")
    _refuse("prior", shares, (shares >= 0) & (shares < math.inf), "finite numbers ≥ 0")
    if not shares.any():
        raise UserError("prior is 0 for every model; at least one needs more.")
    shares = shares / shares.max()
    return shares / shares.sum()


def _risks_and_sizes(scores: Floats, y: Floats, loss: Loss) -> tuple[Floats, Floats]:
    """Each model's mean loss and largest |score|, a block at a time so as to stay in the cache."""
    rows, models = scores.shape
    by_columns = scores.flags.f_contiguous  # as pandas hands tables over
    height = min(rows, _CACHED_CELLS) if by_columns else max(1, _CACHED_CELLS // models)
    width = max(1, _CACHED_CELLS // height)
    totals, sizes = np.zeros(models), np.zeros(models)
    for left in range(0, models, width):
        for top in range(0, rows, height):
            down, across = slice(top, top + height), slice(left, left + width)
            block = scores[down, across]
            size = np.abs(block).max(axis=0)
            if not size.max() < _LARGEST:
                allowed = np.abs(scores) < _LARGEST
                _refuse("predictions", scores, allowed, "finite numbers under 1e100")
            sizes[across] = np.maximum(sizes[across], size)
            totals[across] += loss.value(y[down, None], block).sum(axis=0)
    return totals / rows, sizes
