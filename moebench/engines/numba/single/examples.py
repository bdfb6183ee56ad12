"""Hands the kernel one example at a time: prefetched, and thinned by dropout."""

import math
from typing import Any, NamedTuple

import numpy as np

from moebench.engines import shuffle
from moebench.engines.base import Job
from moebench.engines.numba.simd import FLOATS_PER_LINE, inlined, prefetch
from moebench.settings.train import TrainSettings

_scramble = inlined(shuffle.scramble)


class Examples(NamedTuple):
    """Rows in CSR form, and room for one row after dropout."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    label_over_norm: np.ndarray
    labels: np.ndarray
    class_weights: np.ndarray
    threshold: int
    boost: float  # of the values that dropout keeps
    kept_columns: np.ndarray
    kept_values: np.ndarray


def examples_of(job: Job, recipe: TrainSettings) -> Examples:
    starts = job.rows.indptr.astype(np.int64)
    longest = np.diff(starts).max()
    return Examples(
        starts,
        np.ascontiguousarray(job.rows.indices, np.int32).view(np.uint32),
        np.ascontiguousarray(job.rows.data, np.float32),
        job.label_over_norm(),
        job.labels.astype(np.uint32),
        job.class_weights(recipe),
        shuffle.dropout_threshold(recipe.dropout),
        1 / (1 - recipe.dropout),
        np.zeros(longest, np.uint32),
        np.zeros(longest, np.float32),
    )


@inlined
def example_at(examples: Examples, order: np.ndarray, keys: np.ndarray, position: int) -> Any:
    """The columns, the values, ±1/‖x‖ and the label of the epoch's example at `position`."""
    _prefetch_ahead(examples, order, position)
    row = order[position]
    start, stop = examples.starts[row], examples.starts[row + 1]
    columns, values = examples.columns[start:stop], examples.values[start:stop]
    label = np.int64(examples.labels[row])
    if examples.threshold == 0:
        return columns, values, np.float64(examples.label_over_norm[row]), label

    key, count, square = keys[row], np.uint64(0), 0.0
    for k in range(len(columns)):  # free of branches, which would be mispredicted
        kept = _scramble(key + columns[k]) >= examples.threshold
        value = values[k] * examples.boost
        examples.kept_columns[count], examples.kept_values[count] = columns[k], value
        square += value * value * kept
        count += np.uint64(kept)
    sign = np.sign(examples.label_over_norm[row])
    label_over_norm = sign / math.sqrt(square) if square > 0 else 0.0
    return examples.kept_columns[:count], examples.kept_values[:count], label_over_norm, label


@inlined
def _prefetch_ahead(examples: Examples, order: np.ndarray, position: int) -> None:
    """Shuffling defeats the CPU's prefetcher: fetch the next row, and where the one after is."""
    last = len(order) - 1
    later = order[min(position + 2, last)]
    prefetch(examples.starts, later)
    prefetch(examples.label_over_norm, later)
    prefetch(examples.labels, later)
    row = order[min(position + 1, last)]
    stop = examples.starts[row + 1] + FLOATS_PER_LINE - 1
    for k in range(examples.starts[row], stop, FLOATS_PER_LINE):
        prefetch(examples.columns, k)
        prefetch(examples.values, k)
