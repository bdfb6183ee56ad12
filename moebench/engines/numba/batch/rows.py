"""The rows, split into dense and sparse features, and their way into a block."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from moebench.engines import shuffle
from moebench.engines.base import Job
from moebench.engines.numba.batch.dropout import dropped
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes
from moebench.engines.numba.batch.products import transpose
from moebench.engines.numba.simd import (
    FLOATS_PER_LINE,
    WIDE_LANES,
    inlined,
    load_wide,
    prefetch,
    splat_wide,
    square_root,
    store,
    where_positive,
)
from moebench.settings.train import TrainSettings

_DENSE_FROM = 0.3  # the share of non-zeros from which a product is quicker than picking weights
_NARROW = 64  # features; picking weights has fixed costs that so few do not repay
_ROWS_AT_ONCE = 2**14
_scramble = inlined(shuffle.scramble)


class Rows(NamedTuple):
    dense: np.ndarray  # [rows, dense features]
    # The sparse features in CSR form. A column is a row of `Weights.first`.
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    over_norm: np.ndarray
    labels: np.ndarray
    estimates: np.ndarray  # [rows, classes], a regression's [rows, 1], or no rows
    class_weights: np.ndarray
    inputs: np.ndarray  # the feature in each row of `Weights.first`, or −1 for a ramp
    ramp_numbers: np.ndarray  # in the model
    ramp_sources: np.ndarray  # among the dense features
    ramp_lines: np.ndarray  # [ramps, 2] centre and slope
    threshold: int
    boost: float  # of the values that dropout keeps
    # The block's sparse features after dropout, in CSR form.
    kept_starts: np.ndarray
    kept_columns: np.ndarray
    kept_values: np.ndarray


def rows_of(job: Job, recipe: TrainSettings) -> tuple[Rows, int]:
    """And the number of dense features."""
    (count, width), ramps = job.rows.shape, job.model.tabular and job.model.tabular.ramps
    sources, lines = np.zeros(0, np.int64), np.zeros((0, 2), np.float32)
    if ramps:
        sources = ramps.columns.numpy()
        lines = np.stack([ramps.centres.numpy(), ramps.slopes.numpy()], axis=1)
    used = np.flatnonzero(lines[:, 1])  # the others are 0 on every row
    is_dense = np.ones(width, bool)
    if width > _NARROW:
        is_dense = job.rows.count_nonzero(axis=0) >= _DENSE_FROM * count
    is_dense[sources[used]] = True
    dense, sparse = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)

    over_norm, labels, estimates, class_weights = _about_labels(job, recipe)
    rest = job.rows[:, sparse]
    room = int(np.sort(np.diff(rest.indptr))[-BLOCK:].sum()) + 1
    return Rows(
        _dense_table(job.rows, dense),
        rest.indptr.astype(np.int64),
        rest.indices.astype(np.uint32) + np.uint32(len(dense) + len(used)),
        np.ascontiguousarray(rest.data, np.float32),
        over_norm,
        labels,
        estimates,
        class_weights,
        np.concatenate([dense, np.full(len(used), -1), sparse]),
        used,
        np.searchsorted(dense, sources[used]),
        lines[used],
        shuffle.dropout_threshold(recipe.dropout),
        1 / (1 - recipe.dropout),
        np.zeros(BLOCK + 1, np.int64),
        np.zeros(room, np.uint32),
        np.zeros(room, np.float32),
    ), len(dense)


def _dense_table(rows: csr_array, features: np.ndarray) -> np.ndarray:
    count, width = rows.shape
    if rows.nnz == count * width:  # with no zero left out, it is there already
        return np.require(rows.data, np.float32, ["C", "W"]).reshape(count, width)
    table = np.empty((count, len(features)), np.float32)
    for start in range(0, count, _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        part = part if len(features) == width else part[:, features]
        table[start : start + _ROWS_AT_ONCE] = part.toarray()
    return table


def _about_labels(job: Job, recipe: TrainSettings) -> tuple[np.ndarray, ...]:
    """A regression has one class, whose estimate is the target."""
    if job.model.gaussian:
        ones, targets = (
            np.ones_like(job.labels),
            job.labels if job.estimates is None else job.estimates,
        )
        return ones, np.zeros(len(ones), np.uint32), targets.reshape(-1, 1).copy(), np.ones(1)
    estimates = np.zeros((0, 0), np.float32) if job.estimates is None else job.estimates
    return job.label_over_norm(), job.labels.astype(np.uint32), estimates, job.class_weights(recipe)


@inlined
def gather(
    rows: Rows, sizes: Sizes, b: Block, chosen: np.ndarray, keys: np.ndarray, share: float
) -> None:
    """Fills the block's inputs with the chosen rows, and the rest of a vector with zeros."""
    count, length = len(chosen), rows.dense.shape[1]
    width, whole = -(-count // WIDE_LANES) * WIDE_LANES, length - length % WIDE_LANES
    for k in range(sizes.classes):
        for at in range(0, width, WIDE_LANES):
            store(b.is_label, k * BLOCK + at, splat_wide(0))
    for at in range(width):
        row, is_real = chosen[min(at, count - 1)], at < count
        label = rows.labels[row]
        b.is_label[label, at], b.keys[at] = 1, keys[row]
        for k in range(rows.estimates.shape[1]):
            b.is_label[k, at] = rows.estimates[row, k]
        b.over_norm[at] = rows.over_norm[row] * is_real
        b.shares[at] = share * rows.class_weights[label] * is_real
        for j in range(0, whole, WIDE_LANES):
            values = load_wide(rows.dense, row * length + j) * is_real
            store(b.by_row, at * b.by_row.shape[1] + j, values)
        if whole < length:
            store(b.by_row, at * b.by_row.shape[1] + whole, splat_wide(0))
        for j in range(whole, length):
            b.by_row[at, j] = rows.dense[row, j] * is_real
    transpose(b.x, b.by_row, width, length)
    if sizes.sparse:
        _gather_sparse(rows, chosen, keys)
    if rows.threshold:
        _drop_features(rows, sizes, b, count)


@inlined
def _gather_sparse(rows: Rows, chosen: np.ndarray, keys: np.ndarray) -> None:
    kept = np.uint64(0)
    for at in range(len(chosen)):
        row = chosen[at]
        for k in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            column = rows.columns[k]  # free of branches, which would be mispredicted
            rows.kept_columns[kept], rows.kept_values[kept] = column, rows.values[k] * rows.boost
            draw = _scramble(keys[row] + rows.inputs[column]) if rows.threshold else 0
            kept += np.uint64(draw >= rows.threshold)
        rows.kept_starts[at + 1] = kept


@inlined
def _drop_features(rows: Rows, sizes: Sizes, b: Block, count: int) -> None:
    """Drops dense features, and takes the norm anew: in units of the old, to stay in float32."""
    for at in range(BLOCK):
        square = 0.0
        if sizes.sparse and at < count:
            for k in range(np.uint64(rows.kept_starts[at]), np.uint64(rows.kept_starts[at + 1])):
                square += np.float64(rows.kept_values[k]) ** 2
        b.squares[at] = square * np.float64(b.over_norm[at]) ** 2
    for at in range(0, count, WIDE_LANES):
        over_norm, squares = load_wide(b.over_norm, at), load_wide(b.squares, at)
        for k in range(sizes.dense):
            value = load_wide(b.x, k * BLOCK + at) * rows.boost
            value = dropped(value, b.keys, at, rows.inputs[k], rows.threshold)
            store(b.x, k * BLOCK + at, value)
            squares += (value * over_norm) * (value * over_norm)
        if sizes.classes:
            store(b.over_norm, at, where_positive(squares, over_norm / square_root(squares)))


@inlined
def prefetch_rows(rows: Rows, chosen: np.ndarray, keys: np.ndarray) -> None:
    """Shuffling defeats the CPU's prefetcher, until it has seen the start of a row."""
    length = rows.dense.shape[1]
    for row in chosen:
        prefetch(rows.over_norm, row)
        prefetch(rows.labels, row)
        prefetch(keys, row)
        for j in range(0, min(length, 4 * FLOATS_PER_LINE), FLOATS_PER_LINE):
            prefetch(rows.dense, row * length + j)
        prefetch(rows.starts, row)
    for row in chosen[: len(chosen) if len(rows.columns) else 0]:
        prefetch(rows.columns, rows.starts[row])
        prefetch(rows.values, rows.starts[row])
