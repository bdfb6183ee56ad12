"""The compiled loop over epochs, batches and examples, cached on disk."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from moebench.core.digests import PACKAGE, digest, python_files
from moebench.engines.gate_form import FROBENIUS, GateForm
from moebench.engines.numba.batches import Optimiser, apply_batch, list_features
from moebench.engines.numba.examples import Examples, example_at
from moebench.engines.numba.layout import Scratch, Weights
from moebench.engines.numba.step import (
    settle_w3,
    squared_norm,
    train_example,
)

_SETTLE_EVERY = 128  # steps; keeps the running ‖W3‖² within rounding of the true one
_LARGEST_PENDING = 0.25  # the stored W3 must stay near the true one in size, and of its sign


class Epochs(NamedTuple):
    """Consecutive epochs; each array has a row for each."""

    first: int
    keys: np.ndarray
    orders: np.ndarray
    rate_factors: np.ndarray
    warm: np.ndarray


def _compile(source: str) -> Callable[..., Any]:
    def train_epochs(
        weights: Weights,
        optimiser: Optimiser,
        scratch: Scratch,
        form: GateForm,
        examples: Examples,
        epochs: Epochs,
    ) -> None:
        _ = source  # numba's cache sees edits to this file alone, but is keyed on the closure too
        in_place, rows = optimiser.in_place, epochs.orders.shape[1]
        target = weights if in_place else optimiser.gradient
        group = _SETTLE_EVERY if in_place else optimiser.batch_size
        step = epochs.first * math.ceil(rows / group)
        for epoch in range(len(epochs.orders)):
            order, keys, warm = epochs.orders[epoch], epochs.keys[epoch], epochs.warm[epoch]
            factor, position = epochs.rate_factors[epoch], 0
            while position < rows:
                end, listed = min(position + group, rows), 0
                rate = -optimiser.gate_rate * factor if in_place else 1 / (end - position)
                w3_state = (squared_norm(weights.w3) if form.kind == FROBENIUS else 0.0, 0.0)
                while position < end and not (in_place and abs(w3_state[1]) > _LARGEST_PENDING):
                    example = example_at(examples, order, keys, position)
                    its_rate = rate * examples.class_weights[example[3]]
                    w3_state = train_example(
                        weights, target, scratch, form, example, its_rate, warm, w3_state, in_place
                    )
                    if optimiser.lazy:
                        listed = list_features(optimiser, example[0], listed)
                    position += 1
                if form.kind == FROBENIUS:
                    settle_w3(weights, target, w3_state[1])
                if not in_place:
                    step += 1
                    apply_batch(weights, optimiser, listed, step, factor)

    options = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(cache=True, **options)(train_epochs)
    except RuntimeError:  # there is no folder that numba can write to
        return njit(**options)(train_epochs)


_SOURCES = (
    "engines/numba",
    "engines/gate_form.py",
    "engines/recipe.py",
    "engines/shuffle.py",
    "model/argmax.py",
    "model/gates.py",
)
_FILES = python_files(PACKAGE / name for name in _SOURCES)
train_epochs = _compile(digest([file.read_text("utf-8") for file in _FILES]))
