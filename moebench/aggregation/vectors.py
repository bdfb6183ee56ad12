"""Predictions that give each class its probability: rows × models × classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from moebench.aggregation.losses import Floats
from moebench.aggregation.names import Names, column_names, places
from moebench.core.errors import UserError

NOT_REAL_VALUED = (
    "Theorem A covers real-valued predictions, not the probabilities of more than two classes"
)
_ROUNDING = 0.0051  # of each probability, which a file may give to two decimals


def classes_of(y: Any, classes: Any) -> Names:
    """As they are given, or else in scikit-learn's order."""
    labels = np.ravel(y)
    if pd.isna(labels).any():
        raise UserError(f"y has no label at position {pd.isna(labels).argmax()}.")
    try:
        found = np.unique(labels) if classes is None else np.ravel(np.array(classes, object))
    except TypeError as error:
        raise UserError("y mixes text and numbers. Spell its labels alike.") from error
    if len(set(found.tolist())) < len(found):
        raise UserError(f"classes must name each class once; got {classes!r}.")
    return list(found.tolist())


def stacked(predictions: Mapping[Any, Any], names: Names, classes: Names) -> list[Any]:
    """Model by model. A data frame whose columns are the classes goes by their names."""
    keys, tables = list(predictions), list(predictions.values())
    return [
        each[classes] if classes and {*(column_names(each) or ())} == {*classes} else each
        for each in (tables[at] for at in places(names, keys, "predictions"))
    ]


def sum_to_one(vectors: Floats) -> np.ndarray:
    return np.abs(vectors.sum(-1) - 1) <= _ROUNDING * vectors.shape[-1]


def flattened(vectors: Floats, classes: Names) -> Floats:
    """A row for each example and class. Of two classes, the second says it all."""
    if vectors.shape[2] != len(classes) or len(classes) < 2:
        raise UserError(
            f"predictions has {vectors.shape[2]} probabilities for each row and model, and needs "
            f"one for each of two classes or more. Those known are {classes[:10]}; if y lacks "
            "some, list them all in classes."
        )
    if not (is_whole := sum_to_one(vectors)).all():
        row, model = np.argwhere(~is_whole)[0].tolist()
        raise UserError(
            f"predictions must be rows × models × classes, and sum to 1 over the classes; "
            f"predictions[{row}, {model}] sums to {vectors[row, model].sum():g}."
        )
    if len(classes) == 2:
        return vectors[:, :, 1]
    return vectors.transpose(0, 2, 1).reshape(-1, vectors.shape[1])


def signs(y: Any, classes: Names) -> Floats:
    """The targets that go with `flattened`: 1 for a row's class, and −1 for the others."""
    labels = np.ravel(y).astype(object)
    codes = pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    if (codes < 0).any():
        raise UserError(f"The label {labels[codes.argmin()]!r} is not in {classes[:10]}.")
    told = np.arange(len(classes))[1 if len(classes) == 2 else 0 :]
    return np.where(codes[:, None] == told, 1.0, -1.0).ravel()


def unflattened(probabilities: Floats, classes: Names) -> Floats:
    if len(classes) == 2:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities.reshape(-1, len(classes))
