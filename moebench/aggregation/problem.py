"""From what a user passes to a checked aggregation problem."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from moebench.aggregation import vectors
from moebench.aggregation.losses import LOSSES, Floats, Loss
from moebench.aggregation.names import Names, column_names, columns_named, places
from moebench.core import checks
from moebench.core.errors import UserError

# Logits of probabilities are clipped here unless `bound` is given: p stays in [0.0067, 0.9933].
LOGIT_BOUND = 5.0
_LARGEST = 1e100  # sums of squares stay finite
_ROUNDING = 1e-6  # float32 probabilities overshoot 1 by less
_CACHED_CELLS = 2**15
Prior = ArrayLike | Mapping[Any, float]
Bound = float | tuple[float, float]
Predictions = ArrayLike | Mapping[Any, ArrayLike]


@dataclass(frozen=True)
class Scale:
    """How predictions become the scores f that are averaged, and back."""

    loss: str
    probabilities: bool
    bound: float
    classes: Names = field(default_factory=list)  # if each has a probability of its own

    def scores(self, predictions: Floats) -> Floats:
        if predictions.ndim != (3 if self.classes else 2):
            shape = "rows × models" + " × classes" * bool(self.classes)
            raise UserError(f"predictions must be {shape}; got the shape {predictions.shape}.")
        if not self.probabilities:
            return predictions
        is_chance = np.abs(predictions - 0.5) <= 0.5 + _ROUNDING
        _refuse("predictions", predictions, is_chance, "probabilities, from 0 to 1")
        flat = vectors.flattened(predictions, self.classes) if self.classes else predictions
        positive = np.clip(flat, 0, 1)
        if self.loss == "squared":
            return 2 * positive - 1
        return np.clip(logit(positive), -self.bound, self.bound)

    def combined(self, predictions: Floats, weights: Floats) -> Floats:
        """In the form of one model's predictions."""
        scores = self.scores(predictions)[:, weights > 0] @ weights[weights > 0]
        if not self.probabilities:
            return scores
        found = np.clip((scores + 1) / 2, 0, 1) if self.loss == "squared" else expit(scores)
        return vectors.unflattened(found, self.classes) if self.classes else found


@dataclass(frozen=True)
class Problem:
    scores: Floats  # rows × models; with more than two classes, an example has a row for each
    y: Floats
    model_risks: Floats
    prior: Floats
    scale: Scale
    caveats: tuple[str, ...]  # why Theorem A does not apply, whatever ν and β
    names: Names | None  # of the models, if the predictions had any

    @property
    def loss(self) -> Loss:
        return LOSSES[self.scale.loss]

    @property
    def rows(self) -> int:
        classes = len(self.scale.classes)
        return len(self.y) // (classes if classes > 2 else 1)

    def risk(self, weights: Floats) -> float:
        return float(self.loss.value(self.y, self.scores @ weights).mean())


def pose(
    predictions: Predictions,
    y: ArrayLike,
    loss: str,
    prior: Prior | None,
    bound: Bound | None,
    probabilities: bool | None,
    classes: ArrayLike | None = None,
) -> Problem:
    checks.one_of(LOSSES)("loss", loss)
    names = list(predictions) if isinstance(predictions, Mapping) else column_names(predictions)
    if names is not None:
        places(names, names, "predictions")  # refuses a name that comes twice
    scores, labels = table(predictions), []
    if scores.ndim == 3:
        labels = vectors.classes_of(y, classes)
        if probabilities is False or (loss != "squared" and len(labels) > 2):
            raise UserError(
                "Predictions for each class must be probabilities, and those of more than two "
                "classes take only squared loss."
            )
        scores, probabilities = table(predictions, classes=labels), True
        targets = vectors.signs(_column(y, len(scores)), labels)
    elif classes is not None:
        raise UserError("classes is for predictions of the shape rows × models × classes.")
    else:
        targets = _targets(y, len(scores), two_classes=probabilities or loss == "logistic")
    prior_weights = _prior(prior, scores.shape[1], names)
    if bound is None and probabilities:
        bound = 1.0 if loss == "squared" else LOGIT_BOUND
    low, high = (-math.inf, math.inf) if bound is None else interval("bound", bound)
    if low != -high and (probabilities or loss == "logistic"):
        raise UserError(
            f"The interval [{low:g}, {high:g}] is a bound for a regression. Probabilities need "
            "none, and logits take one number b, for [−b, b]."
        )
    # Squared loss sees only differences, so an interval is as good as [−b, b] of the same width.
    scale = Scale(loss, bool(probabilities), (high - low) / 2, labels)
    scores = scale.scores(scores)
    risks, lows, highs = _risks_and_ranges(scores, targets, LOSSES[loss])
    if loss == "logistic" and probabilities is None and 0 < highs.max() <= 1 and lows.min() >= 0:
        raise UserError(
            "The predictions all lie in [0, 1], and logistic loss takes logits. Pass "
            "probabilities=True if they are probabilities, or probabilities=False if not."
        )

    least = float(min(lows[prior_weights > 0].min(), targets.min()))
    most = float(max(highs[prior_weights > 0].max(), targets.max()))
    caveats = [vectors.NOT_REAL_VALUED] * (len(labels) > 2)
    if bound is None:
        scale = replace(scale, bound=max(abs(least), abs(most)))
        caveats += [f"b = {scale.bound:.6g} was taken from the data; give a bound known beforehand"]
    elif least < low or most > high:
        worst = least if low - least > most - high else most
        caveats += [f"the value {worst!r} lies outside the bound [{low:g}, {high:g}]"]
    return Problem(scores, targets, risks, prior_weights, scale, tuple(caveats), names)


def interval(key: str, bound: Any) -> tuple[float, float]:
    """Of a pair, or of the b in [−b, b]."""
    if not isinstance(bound, list | tuple) and np.ndim(bound) == 0:
        size = checks.number(lambda b: 0 < b < _LARGEST, "above 0 and under 1e100")(key, bound)
        return -size, size
    ends = [
        checks.number(lambda e: abs(e) < _LARGEST, "under 1e100 in size")(key, e) for e in bound
    ]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise UserError(f"{key} must be a number, or [low, high] with low < high; got {bound!r}.")
    return ends[0], ends[1]


def table(
    predictions: Predictions, names: Names | None = None, classes: Names | None = None
) -> Floats:
    """With the models in the order of `names`, if both have any."""
    if isinstance(predictions, Mapping):
        tables = vectors.stacked(predictions, names or list(predictions), classes or [])
        numbers = _numbers("predictions", tables)
        numbers = numbers.swapaxes(0, 1) if numbers.ndim > 1 else numbers
    else:
        numbers = _numbers("predictions", columns_named(predictions, names))
    if numbers.ndim not in (2, 3) or numbers.size == 0:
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


def _column(y: ArrayLike, rows: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise UserError(f"y needs one value for each of the {rows} rows; got {labels.shape}.")
    return labels.reshape(rows)


def _targets(y: ArrayLike, rows: int, two_classes: bool) -> Floats:
    labels = _column(y, rows)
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
        f"{', '.join(map(repr, classes[:5].tolist()))}{', …' if len(classes) > 5 else ''}. For "
        "more, give each class its probability, as rows × models × classes."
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


def _risks_and_ranges(scores: Floats, y: Floats, loss: Loss) -> tuple[Floats, Floats, Floats]:
    """Each model's mean loss, least and greatest score, in blocks that stay in the cache."""
    rows, models = scores.shape
    by_columns = scores.flags.f_contiguous  # as pandas hands tables over
    height = min(rows, _CACHED_CELLS) if by_columns else max(1, _CACHED_CELLS // models)
    width = max(1, _CACHED_CELLS // height)
    totals, lows, highs = np.zeros(models), np.full(models, np.inf), np.full(models, -np.inf)
    for left in range(0, models, width):
        for top in range(0, rows, height):
            down, across = slice(top, top + height), slice(left, left + width)
            block = scores[down, across]
            lows[across] = np.minimum(lows[across], block.min(axis=0))
            highs[across] = np.maximum(highs[across], block.max(axis=0))
            if not -_LARGEST < lows[across].min() <= highs[across].max() < _LARGEST:
                allowed = np.abs(scores) < _LARGEST
                _refuse("predictions", scores, allowed, "finite numbers under 1e100")
            totals[across] += loss.value(y[down, None], block).sum(axis=0)
    return totals / rows, lows, highs
