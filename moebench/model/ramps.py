"""Ramps: a piecewise-linear code for numeric features, after Gorishniy et al., arXiv:2203.05556."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

_MOST_FOR_A_FEATURE = 24
_ROWS_FOR_QUANTILES = 20_000
_TAIL = 0.01  # the share at either end that no ramp covers, so that outliers stretch none
_LEAST_WIDTH = 1e-30  # of a ramp, whose slope must stay in float32


class Ramps(nn.Module):
    """Each rises from −1 to 1 between two quantiles of one feature. One that is not placed is 0."""

    columns: Tensor
    centres: Tensor
    slopes: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(count, dtype=torch.int64))
        self.register_buffer("centres", torch.zeros(count))
        self.register_buffer("slopes", torch.zeros(count))

    def forward(self, x: Tensor, boost: float = 1.0) -> Tensor:
        """[..., features], dense or sparse, to [..., count]. Dropout's `boost` would move them."""
        values = x.index_select(-1, self.columns)
        values = values.to_dense() if values.is_sparse else values
        values = values if boost == 1 else values / boost
        return ((values - self.centres) * self.slopes).clamp(-1, 1)

    def place(self, rows: csr_array) -> None:
        """Shares them out among the features of more than two values, if each can have two."""
        rows = rows[:: -(-rows.shape[0] // _ROWS_FOR_QUANTILES)]
        least, most = rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()
        is_inner = (least[rows.indices] < rows.data) & (rows.data < most[rows.indices])
        has_inner_zero = (least < 0) & (most > 0) & (rows.count_nonzero(axis=0) < rows.shape[0])
        numeric = np.union1d(rows.indices[is_inner], np.flatnonzero(has_inner_zero))
        each = min(_MOST_FOR_A_FEATURE, len(self.columns) // max(1, len(numeric)))
        if each < 2:
            return
        start = 0
        for column, values in zip(numeric, rows[:, numeric].toarray().T, strict=True):
            knots = _knots(values.astype(np.float64), each)
            some = slice(start, start := start + len(knots) - 1)
            self.columns[some] = int(column)
            self.centres[some] = torch.from_numpy((knots[:-1] + knots[1:]) / 2)
            self.slopes[some] = torch.from_numpy(2 / np.diff(knots).clip(_LEAST_WIDTH))


def _knots(values: np.ndarray, ramps: int) -> np.ndarray:
    """Quantiles, except that a very common value, as 0 often is, counts for only one ramp."""
    distinct, counts = np.unique(values, return_counts=True)
    totals = np.minimum(counts, max(1, (len(values) - counts.max()) / ramps)).cumsum()
    wanted = np.linspace(_TAIL, 1 - _TAIL, ramps + 1) * totals[-1]
    return np.unique(distinct[np.searchsorted(totals, wanted)])
