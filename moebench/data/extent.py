"""How wide and how long rows will be once they are preprocessed, known before any split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from moebench.data.preprocessing import Preprocessor


@dataclass(frozen=True)
class Extent:
    width: int  # of the features, with an indicator for each category
    nonzeros: float  # in a row; exact for sparse rows, and otherwise at most this
    # A row's size is its largest absolute value. Rows of zeros do not count.
    smallest_row: float = 1.0
    largest_row: float = 1.0

    @classmethod
    def of(cls, raw: Any, preprocessor: Preprocessor) -> "Extent":
        table = preprocessor.select(raw)
        categories = sum(table.iloc[:, at].nunique(dropna=False) for at in preprocessor.categorical)
        width = preprocessor.n_columns - len(preprocessor.categorical) + categories
        nonzeros = table.nnz / table.shape[0] if sparse.issparse(table) else table.shape[1]
        if preprocessor.scale != "none" or preprocessor.divisor != 1:
            return cls(width, nonzeros)
        if sparse.issparse(table):
            sizes = abs(preprocessor.sparse_numbers(table)).max(axis=1).toarray().ravel()
        else:
            indicator = float(categories > 0)
            sizes = np.fmax.reduce(np.abs(preprocessor.numbers(table)), axis=1, initial=indicator)
        sizes = sizes[sizes > 0]
        return cls(
            width, nonzeros, *((float(sizes.min()), float(sizes.max())) if len(sizes) else ())
        )
