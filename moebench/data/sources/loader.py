"""Rows from a user's function, which returns (X, y) or a scikit-learn Bunch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import ComponentError, described
from moebench.core.images import Image
from moebench.data.examples import Examples
from moebench.data.readers.raw import RawTable, Reading, SparseTable, column_names
from moebench.data.sources.tables import from_table
from moebench.settings.data import DataSettings, DataUnavailableError

_TARGET = "(label)"


def from_loader(settings: DataSettings) -> Examples:
    """From here on the rows are treated as a file's are."""
    loader = settings.loader
    assert loader is not None
    try:
        returned = loader.build()
    except ComponentError:
        raise
    except (Exception, SystemExit) as error:
        raise DataUnavailableError(f"{loader} failed. {described(error)}") from error
    X, labels, names, image = _parts(returned, str(loader))
    reading = Reading(loader.name, replace(settings, target=_TARGET, image=settings.image or image))
    reading.check_size(X.nnz if sparse.issparse(X) else X.size)
    columns = column_names([""] * X.shape[1] if names is None else list(names), reading)
    reading.unnamed.clear()  # a first column without a name is no saved index here
    if sparse.issparse(X):
        codes, classes = pd.factorize(labels)
        target = sparse.csr_array(np.where(codes < 0, np.nan, codes)[:, None])
        matrix = sparse.hstack([sparse.csr_array(X, dtype=np.float64), target], format="csr")
        matrix.sum_duplicates()
        nominal = {X.shape[1]: [str(label) for label in classes]}
        examples = from_table(SparseTable(matrix, [*columns, _TARGET], nominal), reading)
        # As in a dense table, y may hold measurements or mistakes.
        examples.place = lambda row: f"row {row} of the data of {loader.name}, from 0"
        if labels.dtype.kind in "iuf":
            examples.target = labels.rename(_TARGET)
        return examples
    frame = pd.DataFrame(X).infer_objects().set_axis(columns, axis=1).reset_index(drop=True)
    declared = set(frame.select_dtypes("category"))
    rows = [(f"the data of {loader.name}, from 0", np.arange(len(frame)))]
    return from_table(
        RawTable(frame.assign(**{_TARGET: labels}), rows, names is not None, ".", declared), reading
    )


def _parts(returned: Any, subject: str) -> tuple[Any, pd.Series, Any, Image]:
    """The rows, their labels, the columns' names if they have any, and the shape of images."""
    names = None
    if isinstance(returned, Mapping) and {"data", "target"} <= returned.keys():
        names = returned.get("feature_names")
        returned = returned["data"], returned["target"]
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise ComponentError(
            f"{subject} must return (X, y), or a Bunch with data and target; got a "
            f"{type(returned).__name__}."
        )
    X, y = returned
    try:
        X = X if sparse.issparse(X) or isinstance(X, pd.DataFrame) else np.asarray(X)
        y = np.asarray(y)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ComponentError(f"{subject} must return X and y as arrays ({error}).") from error
    if X.ndim not in (2, 3, 4) or y.shape not in ((X.shape[0],), (X.shape[0], 1)) or not len(y):
        raise ComponentError(
            f"{subject} must return X of shape [rows, columns], or of images, and y of shape "
            f"[rows]; got {list(X.shape)} and {list(y.shape)}."
        )
    image = X.shape[1:] if X.ndim > 2 else ()
    X = X.reshape(len(X), -1) if image else X
    if isinstance(X, pd.DataFrame) and not isinstance(X.columns, pd.RangeIndex):
        names = X.columns
    is_named = names is not None and len(names) == X.shape[1]
    return X, pd.Series(y.ravel()), names if is_named else None, image
