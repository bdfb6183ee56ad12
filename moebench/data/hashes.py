"""64 bits for each row, which are equal where the rows are."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def row_hashes(
    features: pd.DataFrame | sparse.csr_array, columns: Iterable[int] | None = None
) -> np.ndarray:
    """A sum over the columns, or over some, so that subtracting theirs sets columns aside."""
    count, width = features.shape
    positions = np.arange(width) if columns is None else np.fromiter(columns, np.int64)
    factors = np.zeros(width, np.uint64)
    factors[positions] = pd.util.hash_array(positions + 1) | np.uint64(1)
    if sparse.issparse(features):
        terms = _hashed(features.data) * factors[features.indices]  # that of 0 is 0
        return np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[features.indptr])
    hashes = np.zeros(count, np.uint64)
    for at in positions.tolist():
        column = features.iloc[:, at]
        values = column.cat.codes if column.dtype == "category" else column
        hashes += _hashed(values.to_numpy()) * factors[at]
    return hashes


def input_numbers(X: Any) -> np.ndarray:
    """A number from 0 that equal rows share, for whatever scikit-learn takes: texts too."""
    if sparse.issparse(X):
        return pd.factorize(row_hashes(sparse.csr_array(X)))[0]
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X, dtype=object if isinstance(X, list) else None)
        X = pd.DataFrame(cells.reshape(len(cells), -1))
    X = X.astype({name: str for name, kind in X.dtypes.items() if kind == np.dtype(object)})
    return pd.factorize(pd.util.hash_pandas_object(X, index=False))[0]


def _hashed(numbers: np.ndarray) -> np.ndarray:
    """With one spelling for NaN, and one for zero. Fractions count in float32, as in models."""
    numbers = np.where(numbers == numbers, numbers + np.float64(0), np.inf)
    is_fraction = (numbers != np.floor(numbers)) & (np.abs(numbers) > np.finfo(np.float32).tiny)
    numbers[is_fraction] = numbers[is_fraction].astype(np.float32)
    return pd.util.hash_array(numbers)


def repeated(hashes: np.ndarray) -> np.ndarray:
    """Whether each row equals an earlier one."""
    return pd.Series(hashes).duplicated().to_numpy()
