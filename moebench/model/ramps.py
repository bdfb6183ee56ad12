"""Ramps: a piecewise-linear code for numeric features, after Gorishniy et al., arXiv:2203.05556."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import xlogy
from torch import Tensor, nn

MOST_FOR_A_FEATURE = 24
_ROWS_FOR_QUANTILES = 20_000
_TAIL = 0.01  # the share at either end that no ramp covers, so that outliers stretch none
_MOST_CUTS_TRIED = 512
_BINS = 8
_NARROW = 64  # features
_LEAST_WIDTH = 1e-30  # of a ramp, whose slope must stay in float32


class Ramps(nn.Module):
    """Each rises from −1 to 1 between two knots of one feature. One that is not placed is 0."""

    columns: Tensor
    centres: Tensor
    slopes: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(count, dtype=torch.int64))
        self.register_buffer("centres", torch.zeros(count))
        self.register_buffer("slopes", torch.zeros(count))

    def forward(self, x: Tensor, boost: float = 1.0, count: int | None = None) -> Tensor:
        """[..., features], dense or sparse, to [..., count]. Dropout's `boost` would move them."""
        columns = self.columns[:count]
        if x.is_sparse or x.shape[-1] > _NARROW:
            values = x.index_select(-1, columns)
            values = values.to_dense() if values.is_sparse else values
        else:  # the same numbers by a product, which is quicker than picking them one by one
            features = torch.arange(x.shape[-1], device=x.device)
            values = x @ (features[:, None] == columns).to(x.dtype)
        values = values if boost == 1 else values / boost
        return ((values - self.centres[:count]) * self.slopes[:count]).clamp(-1, 1)

    def place(
        self, rows: csr_array, labels: np.ndarray | None = None, most_each: int = MOST_FOR_A_FEATURE
    ) -> None:
        """Shares them out among the features of more than two values, if each can have two.

        The knots are quantiles or, given the labels, where a tree on that feature alone would cut.
        """
        step = -(-rows.shape[0] // _ROWS_FOR_QUANTILES)
        rows, labels = rows[::step], None if labels is None else labels[::step]
        least, most = rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()
        is_inner = (least[rows.indices] < rows.data) & (rows.data < most[rows.indices])
        has_inner_zero = (least < 0) & (most > 0) & (rows.count_nonzero(axis=0) < rows.shape[0])
        numeric = np.union1d(rows.indices[is_inner], np.flatnonzero(has_inner_zero))
        each = min(most_each, len(self.columns) // max(1, len(numeric)))
        if each < 2:
            return
        start = 0
        for column, values in zip(numeric, rows[:, numeric].toarray().T, strict=True):
            values = values.astype(np.float64)
            knots = _quantiles(values, each) if labels is None else _cuts(values, labels, each)
            some = slice(start, start := start + len(knots) - 1)
            self.columns[some] = int(column)
            self.centres[some] = torch.from_numpy((knots[:-1] + knots[1:]) / 2)
            self.slopes[some] = torch.from_numpy(2 / np.diff(knots).clip(_LEAST_WIDTH))


def _quantiles(values: np.ndarray, ramps: int) -> np.ndarray:
    """Quantiles, except that a very common value, as 0 often is, counts for only one ramp."""
    distinct, counts = np.unique(values, return_counts=True)
    totals = np.minimum(counts, max(1, (len(values) - counts.max()) / ramps)).cumsum()
    wanted = np.linspace(_TAIL, 1 - _TAIL, ramps + 1) * totals[-1]
    return np.unique(distinct[np.searchsorted(totals, wanted)])


def _cuts(values: np.ndarray, labels: np.ndarray, ramps: int) -> np.ndarray:
    """Two ends and the cuts between them, each time the one that lowers the entropy most."""
    order, least = values.argsort(kind="stable"), max(10, len(values) // 1000)
    values = values[order]
    places = np.flatnonzero(np.diff(values)) + 1
    places = np.r_[0, places[:: -(-len(places) // _MOST_CUTS_TRIED) or 1], len(values)]
    if labels.dtype.kind == "f":  # a numeric target counts by its quantiles
        labels = np.searchsorted(np.quantile(labels, np.linspace(0, 1, _BINS + 1)[1:-1]), labels)
    counts = np.zeros((len(places), labels.max() + 1))
    np.add.at(counts, (np.searchsorted(places, np.arange(len(values)), "right"), labels[order]), 1)
    before = counts.cumsum(0)  # for each place, the rows of each class that come before it

    def entropy(counts: np.ndarray) -> np.ndarray:
        return xlogy(total := counts.sum(-1), total) - xlogy(counts, counts).sum(-1)

    def best_cut(first: int, last: int) -> tuple[float, int, int, int]:
        left, right = before[first:last] - before[first], before[last] - before[first:last]
        gains = entropy(right[0]) - entropy(left) - entropy(right)
        gains[np.minimum(left.sum(1), right.sum(1)) < least] = 0
        return gains.max(), first, first + int(gains.argmax()), last

    leaves, cuts = [best_cut(0, len(places) - 1)], list[int]()
    while len(cuts) < ramps - 1 and (best := max(leaves))[0] > 1e-6:
        leaves.remove(best)
        leaves += [best_cut(*best[1:3]), best_cut(*best[2:])]
        cuts.append(places[best[2]])
    middles = [(values[place - 1] + values[place]) / 2 for place in cuts]
    return np.unique([*np.quantile(values, [_TAIL / 10, 1 - _TAIL / 10]), *middles])
