"""One core, one training step of the paper's protocol: our kernel, JAX and a plain PyTorch loop."""

import copy
import os
import time
from pathlib import Path

import numpy as np
import torch
from numba import njit
from scipy import sparse

from moebench.data.load import load_dataset
from moebench.data.splits import Splitting
from moebench.engines.base import Job
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.numba.simd import LANES, splat, sum_of_lanes
from moebench.engines.shuffle import epoch_orders
from moebench.settings.data import DataSettings
from moebench.settings.train import TrainSettings
from tests.model.building import new_mixture

EPSILON, RATE, EXPERTS, HIDDEN = 2.0, 0.1, 100, 64
CHECKED_STEPS = 200
LEAST_MOVE = 0.01  # beside a smaller one, float32's own rounding of 1e-7 would look like a fault
ROUNDS = 7


def random_rows(rows, features, nonzeros):
    random = np.random.default_rng(0)
    columns = np.sort(random.integers(0, features, (rows, nonzeros)), axis=1).ravel()
    values = random.random(len(columns), np.float32)
    starts = np.arange(0, len(columns) + 1, nonzeros)
    matrix = sparse.csr_array((values, columns, starts), shape=(rows, features))
    matrix.sum_duplicates()
    return matrix, np.where(matrix @ random.normal(size=features) > 0, 1, 0)


def training_rows(**settings):
    folder = os.environ.get("MOEBENCH_DATA_DIR")
    data = load_dataset(DataSettings.parse(settings), Path(folder) if folder else None)
    train = Splitting().split(data, 0).train
    raw = data.rows(train)
    return sparse.csr_array(data.preprocessor().fit(raw).transform(raw)), data.labels[train]


def data_sets():
    yield "Heart", training_rows(source="heart")
    if os.environ.get("MOEBENCH_DATA_DIR"):
        yield "Ads", training_rows(source="ads")
        yield "MNIST 5v6", training_rows(source="mnist", digits=[5, 6])
    else:
        print("MOEBENCH_DATA_DIR is not set: random rows stand in for Ads and MNIST.")
        yield "like Ads", random_rows(2459, 1558, 15)
        yield "like MNIST", random_rows(9891, 784, 170)


def start(rows, experts=EXPERTS):
    return new_mixture("frobenius", rows.shape[1], experts, HIDDEN, EPSILON, seed=0)


def order_of(labels):
    return epoch_orders(np.int64(0), np.int64(0), np.arange(len(labels)))


def ours(model, rows, labels, epochs):
    """Each trainer returns a function that trains some more, and one that gives the weights."""
    engine = CompiledEngine([Job(model, rows, labels, 0)], TrainSettings(lr=RATE), "cpu")

    def weights():
        engine.write_back()
        return [p.detach().numpy() for p in model.parameters()]

    return lambda: engine.run_epochs(0, epochs), weights


def pytorch_loop(model, rows, labels, epochs):
    x, y = torch.from_numpy(rows.toarray()), torch.from_numpy(labels)
    optimiser, order = torch.optim.SGD(model.parameters(), RATE), order_of(labels).tolist()

    def train():
        for row in order * epochs:
            optimiser.zero_grad()
            model(x[row], y[row]).backward()
            optimiser.step()

    return train, lambda: [p.detach().numpy() for p in model.parameters()]


def jax_scan(model, rows, labels, epochs):
    import jax
    import jax.numpy as jnp

    def loss(weights, x, y):
        w1, b1, w2, b2, w3, b3, experts = weights
        u = jnp.tanh(w2 @ jax.nn.relu(w1 @ x + b1) + b2)
        logits = EPSILON / 4 * (w3 @ u) / (jnp.linalg.norm(u) * jnp.linalg.norm(w3)) + b3
        margins = y * (experts @ x) / jnp.maximum(jnp.linalg.norm(x), 1e-30)
        return jax.nn.softmax(logits) @ (jax.scipy.special.erfc(margins / np.sqrt(2)) / 2)

    @jax.jit
    def run(weights, x, y, order):
        def step(weights, row):
            gradient = jax.grad(loss)(weights, x[row], y[row])
            return [w - RATE * g for w, g in zip(weights, gradient, strict=True)], None

        return jax.lax.scan(step, weights, order)[0]

    state = [jnp.array(p.detach().numpy()) for p in model.parameters()]
    data = jnp.array(rows.toarray()), jnp.array(2 * labels - 1, jnp.float32)
    order = jnp.array(np.tile(order_of(labels), epochs))

    def train():
        state[:] = jax.block_until_ready(run(state, *data, order))

    return train, lambda: [np.asarray(weight) for weight in state]


def largest_disagreement(rows, labels):
    """Of any weight from the PyTorch loop's, as a share of the largest move that training made."""
    rows, labels = rows[:CHECKED_STEPS], labels[:CHECKED_STEPS]
    model, ends = start(rows), []
    for trainer in (pytorch_loop, ours, jax_scan):
        train, weights = trainer(copy.deepcopy(model), rows, labels, 1)
        train()
        ends.append(np.concatenate([weight.ravel() for weight in weights()]))
    before = np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])
    move = max(np.abs(ends[0] - before).max(), LEAST_MOVE)
    return max(np.abs(end - ends[0]).max() for end in ends[1:]) / move


def median_seconds(*functions):
    """In turns, so that a change in the machine's speed meets all alike. The first warms up."""
    times = []
    for _ in range(ROUNDS + 1):
        times.append([])
        for function in functions:
            started = time.perf_counter()
            function()
            times[-1].append(time.perf_counter() - started)
    return np.median(times[1:], axis=0)


@njit(nogil=True)
def multiply_adds(turns, factor):
    # Ten independent chains keep two pipelines of four or five stages full.
    a, b, c, d, e = splat(0), splat(1), splat(2), splat(3), splat(4)
    f, g, h, i, j = splat(5), splat(6), splat(7), splat(8), splat(9)
    k = splat(factor)
    for _ in range(turns):
        a, b, c, d, e = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k
        f, g, h, i, j = f * k + k, g * k + k, h * k + k, i * k + k, j * k + k
    return sum_of_lanes(a + b + c + d + e + f + g + h + i + j)


def peak_multiply_adds_per_second(turns=10**7):
    return 10 * LANES * turns / median_seconds(lambda: multiply_adds(turns, 0.5))[0]


def needed_multiply_adds(weights, rows):
    """Forward, backward and update, less all that a zero input or an idle unit makes needless."""
    active = (rows @ weights[0].T + weights[1] > 0).sum(1).mean()
    return 2 * rows.nnz / rows.shape[0] * (HIDDEN + EXPERTS) + 3 * HIDDEN * (active + EXPERTS)


def main():
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    peak = peak_multiply_adds_per_second()
    print(f"µs a step on one core, whose peak is {peak / 1e9:.1f} G multiply-adds a second")
    print(f"{'':<12}   ours     JAX  PyTorch  JAX/ours  PyTorch/ours  of peak  weights differ by")
    for name, (rows, labels) in data_sets():
        disagreement = largest_disagreement(rows, labels)
        assert disagreement < 1e-4, f"{name}: the three reach different weights ({disagreement})"
        count = len(labels)
        epochs = max(1, 10_000 // count)
        train, weights = ours(start(rows), rows, labels, 5 * epochs)
        in_jax, _ = jax_scan(start(rows), rows, labels, epochs)
        in_torch, _ = pytorch_loop(start(rows), rows[:CHECKED_STEPS], labels[:CHECKED_STEPS], 1)
        steps = [5 * epochs * count, epochs * count, CHECKED_STEPS]
        kernel, jax, loop = median_seconds(train, in_jax, in_torch) / steps * 1e6
        share = needed_multiply_adds(weights(), rows) / kernel * 1e6 / peak
        print(
            f"{name:<12}{kernel:7.2f}{jax:8.1f}{loop:9.0f}{jax / kernel:10.1f}{loop / kernel:14.0f}"
            f"{share:9.0%}{disagreement:19.0e}"
        )


if __name__ == "__main__":
    main()
