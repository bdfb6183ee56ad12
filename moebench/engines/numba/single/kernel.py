"""The compiled loop over epochs and examples."""

from collections.abc import Callable
from typing import Any

from moebench.engines.base import Job
from moebench.engines.gate_form import FROBENIUS, GateForm, gate_form
from moebench.engines.numba.compiling import SOURCE, Epochs, compiled
from moebench.engines.numba.single import layout
from moebench.engines.numba.single.examples import Examples, example_at, examples_of
from moebench.engines.numba.single.layout import Scratch, Weights
from moebench.engines.numba.single.step import settle_w3, squared_norm, train_example
from moebench.settings.train import TrainSettings

_SETTLE_EVERY = 128  # steps; keeps the running ‖W3‖² within rounding of the true one
_LARGEST_PENDING = 0.25  # the stored W3 must stay near the true one in size, and of its sign


class ExampleKernel:
    def __init__(self, job: Job, recipe: TrainSettings) -> None:
        self.model, self.rate, gate = job.model, float(recipe.lr), job.model.gate
        margins, features = next(job.model.experts.parameters()).shape
        sizes = layout.Sizes(features, gate.hidden, gate.experts, job.model.task.classes, margins)
        self.weights, self.form = layout.zero_weights(sizes), gate_form(gate)
        layout.copy_in(job.model, self.weights)
        self.scratch = layout.new_scratch(sizes, self.form.floor)
        self.examples = examples_of(job, recipe)

    def train(self, epochs: Epochs) -> None:
        _train(self.weights, self.rate, self.scratch, self.form, self.examples, epochs)

    def write_back(self) -> None:
        layout.copy_out(self.weights, self.model)


def _loop(source: str) -> Callable[..., Any]:
    def train(
        weights: Weights,
        rate: float,
        scratch: Scratch,
        form: GateForm,
        examples: Examples,
        epochs: Epochs,
    ) -> None:
        _ = source
        rows = epochs.orders.shape[1]
        for epoch in range(len(epochs.orders)):
            order, keys, warm = epochs.orders[epoch], epochs.keys[epoch], epochs.warm[epoch]
            step, position = -rate * epochs.rate_factors[epoch, 0], 0
            while position < rows:
                end = min(position + _SETTLE_EVERY, rows)
                w3_state = (squared_norm(weights.w3) if form.kind == FROBENIUS else 0.0, 0.0)
                while position < end and not abs(w3_state[1]) > _LARGEST_PENDING:
                    example = example_at(examples, order, keys, position)
                    its_step = step * examples.class_weights[example[3]]
                    w3_state = train_example(
                        weights, scratch, form, example, its_step, warm, w3_state
                    )
                    position += 1
                if form.kind == FROBENIUS:
                    settle_w3(weights, w3_state[1])

    return train


_train = compiled(_loop(SOURCE))
