"""Feeds jobs to the compiled kernel. It releases the GIL, so runs spread over threads."""

from collections.abc import Sequence

import numpy as np

from moebench.engines.base import Engine, Job, Training
from moebench.engines.denormals import denormals_flushed
from moebench.engines.gate_form import gate_form
from moebench.engines.numba import layout
from moebench.engines.numba.batches import new_optimiser
from moebench.engines.numba.examples import examples_of
from moebench.engines.numba.kernel import Epochs, train_epochs
from moebench.engines.recipe import Recipe
from moebench.engines.shuffle import row_keys


class CompiledEngine(Engine):
    name = "numba"

    def __init__(self, jobs: Sequence[Job], recipe: Recipe, device: str) -> None:
        super().__init__(jobs, recipe, device)
        (self.job,) = jobs
        gate, rows = self.job.model.gate, self.job.rows
        sizes = layout.Sizes(rows.shape[1], gate.hidden, gate.experts, self.job.model.classes)
        self.weights = layout.zero_weights(sizes)
        layout.copy_in(self.job.model, self.weights)
        self.form = gate_form(gate)
        self.scratch = layout.new_scratch(sizes, self.form.floor)
        self.examples = examples_of(self.job, recipe)
        self.optimiser = new_optimiser(recipe, sizes)

    @staticmethod
    def refusal(training: Training, device: str) -> str | None:
        if device != "cpu":
            return "it runs on the CPU only"
        lacking = training.lacking_in_kernels
        return f"it has no {lacking[0]}" if lacking else None

    @staticmethod
    def stack_key(job: Job) -> object:
        return id(job)

    def run_epochs(self, first: int, stop: int) -> None:
        numbers = np.arange(first, stop)
        keys = row_keys(np.int64(self.job.seed), numbers[:, None], np.arange(len(self.job.labels)))
        factors = np.array([self.recipe.rate_factor(epoch) for epoch in range(first, stop)])
        warm = np.array([self.recipe.warms_up(epoch) for epoch in range(first, stop)])
        epochs = Epochs(first, keys, keys.argsort(-1), factors, warm)
        with denormals_flushed():
            train_epochs(
                self.weights, self.optimiser, self.scratch, self.form, self.examples, epochs
            )

    def write_back(self) -> None:
        layout.copy_out(self.weights, self.job.model)
