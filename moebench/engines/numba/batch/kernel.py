"""The compiled loop over epochs, batches and blocks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from moebench.engines.base import Job
from moebench.engines.gate_form import FROBENIUS, KNAPSACK, GateForm, gate_form
from moebench.engines.numba.batch import gaussian, layout, likelihood, ranked
from moebench.engines.numba.batch.experts import argmax_losses, softmax_losses, two_class_losses
from moebench.engines.numba.batch.gate import (
    name_alone,
    name_experts,
    pass_to_scores,
    place_logits,
    weigh_losses,
)
from moebench.engines.numba.batch.layout import BLOCK, Block, Sizes, Weights
from moebench.engines.numba.batch.network import UnitDropout, backward, forward
from moebench.engines.numba.batch.optimiser import (
    Optimiser,
    apply_gradient,
    list_features,
    new_optimiser,
)
from moebench.engines.numba.batch.rows import Rows, gather, prefetch_rows, rows_of
from moebench.engines.numba.compiling import SOURCE, Epochs, compiled
from moebench.engines.numba.simd import WIDE_LANES, load_wide, store, sum_of_lanes
from moebench.engines.shuffle import dropout_threshold
from moebench.model.objectives import FADING, GuidedObjective, objective_of
from moebench.model.penalties import LEAST_ERROR
from moebench.settings.train import WARMUP_SOFTENING, TrainSettings


class Settings(NamedTuple):
    sizes: Sizes
    form: GateForm
    dropout: UnitDropout
    batch_size: int
    is_guided: bool
    routing: likelihood.Routing
    least_sigma: float


class BatchKernel:
    def __init__(self, job: Job, recipe: TrainSettings) -> None:
        self.model = job.model
        self.rows, dense = rows_of(job, recipe)
        sizes = layout.sizes_of(job.model, dense, len(self.rows.ramp_sources))
        self.weights = layout.zero_weights(sizes)
        self.inputs = self.rows.inputs, self.rows.ramp_numbers
        layout.copy_weights(self.model, self.weights, *self.inputs, into_model=False)
        self.block = layout.new_block(sizes)
        self.optimiser = new_optimiser(recipe, sizes, len(job.labels))
        share = job.model.tabular.dropout if job.model.tabular else 0.0
        dropout = UnitDropout(dropout_threshold(share), 1 / (1 - share))
        form = gate_form(job.model.gate)
        is_guided = isinstance(objective_of(recipe), GuidedObjective)
        routing = likelihood.routing_of(job.model, recipe)
        least_sigma = getattr(job.model.task, "least_sigma", 0.0)
        self.settings = Settings(
            sizes, form, dropout, recipe.batch_size, is_guided, routing, least_sigma
        )

    def train(self, epochs: Epochs) -> None:
        train = _train_regression if self.model.gaussian else _train
        train(self.weights, self.optimiser, self.block, self.rows, self.settings, epochs)

    def write_back(self) -> None:
        layout.copy_weights(self.model, self.weights, *self.inputs, into_model=True)
        if self.model.sharpness is not None:  # as trained, whatever a checkpoint made of it
            self.model.sharpness.fill_(1)


def _loop(source: str, is_regression: bool) -> Callable[..., Any]:
    """numba drops the branches of the other task, so neither waits for those to compile."""

    def train(
        weights: Weights,
        optimiser: Optimiser,
        b: Block,
        rows: Rows,
        given: Settings,
        epochs: Epochs,
    ) -> None:
        _ = source
        sizes, form, gradient, w3 = given.sizes, given.form, optimiser.gradient, weights.w3
        total, batches = epochs.orders.shape[1], epochs.rate_factors.shape[1]
        is_ranked, routing = form.kind == KNAPSACK, given.routing
        for epoch in range(len(epochs.orders)):
            order, keys = epochs.orders[epoch], epochs.keys[epoch]
            softening = WARMUP_SOFTENING if epochs.warm[epoch] else 0.0
            is_guided = given.is_guided and not epochs.warm[epoch]
            fade = (1 - epochs.progress[epoch]) ** FADING
            for batch in range(batches):
                first, stop = batch * given.batch_size, min((batch + 1) * given.batch_size, total)
                w3_square, w3_shrink, known = 0.0, 0.0, 0
                for j in range(0, w3.size if form.kind == FROBENIUS else 0, WIDE_LANES):
                    w3_square += np.float64(sum_of_lanes(load_wide(w3, j) * load_wide(w3, j)))
                raised = ranked.place_floors(weights, sizes, b, form) if is_ranked else 0.0
                if is_regression:
                    gaussian.place_sigmas(weights, sizes, b, given.least_sigma)
                # Two penalties need the whole batch's loads, or its error, first. So a step counts
                # those from the last block to the first, whose forward pass then serves twice.
                blocks, error = -(-(stop - first) // BLOCK), LEAST_ERROR
                looks_ahead = routing.balance > 0 or routing.mean_error > 0
                for i in range(sizes.experts):
                    b.loads[i] = 0
                for turn in range(1 - blocks if looks_ahead else 0, blocks):
                    start = first + abs(turn) * BLOCK
                    end = min(start + BLOCK, stop)
                    count, share = end - start, 1 / (stop - first)
                    gather(rows, sizes, b, order[start:end], keys, share)
                    prefetch_rows(rows, order[end : end + count], keys)
                    if optimiser.lazy:
                        known = list_features(optimiser, rows, sizes, b, count, known)
                    forward(weights, sizes, rows, b, count, given.dropout)
                    if is_regression:
                        for at in range(0, count, WIDE_LANES):
                            gaussian.place_means(weights, sizes, b, at)
                    if looks_ahead and turn <= 0:
                        likelihood.look_ahead(weights, sizes, b, count, form, routing, w3_square)
                        likelihood.add_loads(sizes, b, count if routing.balance else 0, share)
                        if is_regression:
                            for at in range(0, count, WIDE_LANES):
                                error += share * likelihood.squared_error_of_mean(
                                    sizes, b, at, form, routing
                                )
                    if turn < 0:
                        continue
                    for at in range(0, count, WIDE_LANES):
                        if is_ranked:
                            if is_regression:
                                gaussian.squared_errors(sizes, b, at, b.scores, -1.0)
                            else:
                                ranked.place_rights(sizes, b, at)
                            ranked.fill_knapsack(gradient, sizes, b, at, form, raised, fade)
                            continue
                        if is_regression:
                            if routing.is_on:
                                gaussian.log_densities(sizes, b, at)
                            else:
                                gaussian.squared_errors(sizes, b, at, b.losses, 1.0)
                        else:
                            if is_guided:
                                name_experts(weights, sizes, b, at)
                            if not sizes.margins:
                                name_alone(gradient, sizes, b, at)
                                continue
                            if sizes.classes == 2:
                                two_class_losses(sizes, b, at, is_guided, routing.is_on)
                            elif is_guided or routing.is_on:
                                softmax_losses(sizes, b, at, routing.is_on)
                            else:
                                argmax_losses(sizes, b, at)
                        if routing.z_loss:
                            likelihood.shrink_scores(weights, sizes, b, at, routing.z_loss * share)
                        peak, gain, u_square = place_logits(weights, sizes, b, at, form, w3_square)
                        if routing.is_on:
                            on_error = routing.mean_error * share / error
                            likelihood.weigh_experts(sizes, b, at, form, routing, share, on_error)
                        else:
                            weigh_losses(sizes, b, at, form, peak, softening)
                        w3_shrink += pass_to_scores(
                            gradient, sizes, b, at, form, gain, u_square, w3_square
                        )
                    if is_regression:
                        for at in range(0, count, WIDE_LANES):
                            gaussian.pass_to_biases(gradient, sizes, b, at)
                    backward(weights, gradient, sizes, rows, b, count, given.dropout)
                for j in range(0, w3.size if form.kind == FROBENIUS else 0, WIDE_LANES):
                    store(gradient.w3, j, load_wide(gradient.w3, j) - load_wide(w3, j) * w3_shrink)
                step = (epochs.first + epoch) * batches + batch + 1
                factor = epochs.rate_factors[epoch, batch]
                apply_gradient(weights, optimiser, sizes, known, step, factor)

    return train


_train, _train_regression = compiled(_loop(SOURCE, False)), compiled(_loop(SOURCE, True))
