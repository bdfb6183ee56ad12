"""What a mixture's record keeps of its experts. See `moebench.results.record`."""

from typing import Any

import numpy as np
import pandas as pd

from moebench.data import cells
from moebench.data.dataset import Dataset
from moebench.data.features import Feature, features_of, in_own_units
from moebench.evaluation import pictures
from moebench.evaluation.routing import DESCRIBED, routing
from moebench.learners.mixture_predictor import MixturePredictor
from moebench.learners.predictor import Predictor
from moebench.tasks.classification import Classification

_MOST_ROWS = 20_000  # a figure needs no more
_MOST_COEFFICIENTS = 5  # of an expert


def expert_details(
    data: Dataset, rows: np.ndarray, labels: np.ndarray, predictor: Predictor
) -> dict[str, Any]:
    """On these rows. `labels` has those of all the data's."""
    if not (isinstance(predictor, MixturePredictor) and predictor.learner.has_one_gate):
        return {}
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    raw, labels = data.rows(rows), labels[rows]
    features = predictor.features(raw)
    details: dict[str, Any] = {"routing": routing(predictor.members[0], features, labels)}
    if (affine := predictor.affine_experts()) is not None:
        wide = features.astype(np.float64)[:, : affine.shape[-1] - 1]
        spreads = np.sqrt(np.maximum(wide.power(2).mean(0) - wide.mean(0) ** 2, 0))
        details["coefficients"] = _largest(data, predictor, affine, spreads, details["routing"])
    if isinstance(raw, pd.DataFrame) and list(raw.dtypes) == [np.float64] * 2:
        details |= _plane(raw, labels, predictor)
    return details


def _largest(
    data: Dataset,
    predictor: MixturePredictor,
    affine: np.ndarray,
    spreads: np.ndarray,
    routed: dict[str, Any],
) -> list[dict[str, Any]]:
    """The heaviest experts' coefficients that move them most, whatever the features' units."""
    features, found = features_of(predictor.preprocessor), []
    for place, expert in enumerate(routed["experts"][:DESCRIBED]):
        own, favoured = affine[expert], None if data.is_regression else 1
        if own.ndim == 2:  # only the differences between the classes' scores mean anything
            favoured = int(np.argmax([shares[place] or 0 for shares in routed["shares"]]))
            own = own[favoured] - np.delete(own, favoured, 0).mean(0)
        effects, slopes = np.abs(own[:-1]) * spreads, in_own_units(predictor.preprocessor, own)
        largest = np.argsort(-effects, kind="stable")[:_MOST_COEFFICIENTS]
        terms = [
            [*_by_position(data, features[at]), float(f"{slopes[at]:.4g}")]
            for at in largest
            if effects[at] and slopes[at]
        ]
        found.append({"class": favoured, "terms": terms})
    return found


def _by_position(data: Dataset, feature: Feature) -> tuple[int, int | None, bool]:
    """A stored run may be reused for the same data under other names."""
    if feature.category is None:
        return feature.column, None, feature.is_gap
    known = map(cells.tidy, data.features.iloc[:, feature.column].cat.categories)
    return feature.column, list(known).index(feature.category), False


def _plane(raw: pd.DataFrame, labels: np.ndarray, predictor: MixturePredictor) -> dict[str, Any]:
    is_known = raw.notna().all(axis=1).to_numpy()
    points = raw.to_numpy()[is_known]
    if predictor.members[0].gate.experts < 2 or not (len(points) and np.ptp(points, axis=0).all()):
        return {}
    margin = 0.04 * np.ptp(points, axis=0)
    xs, ys = np.linspace(points.min(0) - margin, points.max(0) + margin, pictures.PLANE).T
    grid = pd.DataFrame(np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2), columns=raw.columns)
    plane: dict[str, Any] = {
        "x": pictures.listed(xs[[0, -1]]),
        "y": pictures.listed(ys[[0, -1]]),
        "data": pictures.scatter(x=points[:, 0], y=points[:, 1], label=labels[is_known]),
    }
    rows = predictor.features(grid)
    if isinstance(task := predictor.task, Classification):
        plane["answers"] = pictures.answer_regions(task.predict(predictor.answers_of(rows)))
    return {"plane": plane | pictures.regions(predictor.members[0], rows)}
