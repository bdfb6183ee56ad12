"""One core, one step of `model=certified`: our batch kernel, JAX and a PyTorch loop."""

import copy
import math
import os
from dataclasses import replace

import numpy as np
import torch
from numba import njit
from scipy.sparse import csr_array, hstack

from moebench.engines.base import Job
from moebench.engines.gate_form import gate_form
from moebench.engines.numba.compiling import wide_registers
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.numba.simd import WIDE_LANES, splat_wide, sum_of_lanes
from moebench.engines.shuffle import FIRST_UNIT, dropout_threshold, row_keys, scramble
from moebench.model.argmax import LOGIT_SCALE
from moebench.model.building import build_mixture
from moebench.settings.train import ADAM_BETA1, ADAM_EPSILON
from tests.model.building import learner
from tests.speed.step import (
    median_seconds,
    peak_multiply_adds_per_second,
    random_rows,
    training_rows,
)

EPSILON, STEPS, CHECKED_STEPS = 5.0, 64, 8
RECIPE = replace(learner("certified").train, epochs=1, dropout=0.0)
ADAM_BETAS = ADAM_BETA1, RECIPE.adam_beta2
BY_FEATURE, BIASES = ("w1", "experts"), ("b1", "b2", "b3")


def dense_rows(rows, features):
    x = np.random.default_rng(0).normal(size=(rows, features)).astype(np.float32)
    return csr_array(x), (x[:, 0] * x[:, 1] + x[:, 2] > 0).astype(np.int64)


def data_sets():
    count = STEPS * RECIPE.batch_size
    yield "10 columns", dense_rows(count, 10)
    yield "500 columns", dense_rows(count, 500)
    if os.environ.get("MOEBENCH_DATA_DIR"):
        yield "Ads", training_rows(source="ads")
        yield "MNIST", training_rows(source="mnist", digits=list(range(10)))
    else:
        print("MOEBENCH_DATA_DIR is not set: random rows stand in for Ads and MNIST.")
        yield "like Ads", random_rows(count, 1558, 15)
        yield "like MNIST", (random_rows(count, 784, 165)[0], np.arange(count) % 10)


def job_of(rows, labels, **settings):
    rows = hstack([rows, np.ones((len(labels), 1), np.float32)], format="csr")
    model = learner("certified", **settings).for_data(int(labels.max()) + 1, ())
    return Job(
        build_mixture(model, rows.shape[1], EPSILON, 0).adapt_to(rows, labels), rows, labels, 0
    )


def weights_of(model):
    """Without the ramps that are not placed, which the peers need not pay for either."""
    network, last = model.tabular, model.gate.layer3
    found = {"experts": model.linear.weight, "w3": last.weight, "b3": last.bias}
    found |= {"w1": network.layer1.weight, "b1": network.layer1.bias}
    found |= {"w2": network.layer2.weight, "b2": network.layer2.bias}
    found["ramps"] = network.ramp_weight[:, network.ramps.slopes > 0]
    return {name: weight.detach().numpy().T.copy() for name, weight in found.items()}


def ours(job, recipe=RECIPE):
    """Each trainer returns a function that trains an epoch, and one that gives the weights."""
    engine = CompiledEngine([job], recipe, "cpu")

    def weights():
        engine.write_back()
        return weights_of(job.model)

    return lambda: engine.run_epochs(0, 1), weights


def peers_step(job, xp, array, frozen, log_softmax, gradient_of):
    """The recipe's step, written once for both libraries. It gets dropout's draws for nothing."""
    model, form = job.model, gate_form(job.model.gate)
    ramps, hidden = model.tabular.ramps, model.gate.hidden
    lines = ramps.columns, ramps.centres, ramps.slopes
    columns, centres, slopes = (array(each[ramps.slopes > 0].numpy()) for each in lines)
    (beta1, beta2), decay = ADAM_BETAS, RECIPE.decay_a_step(len(job.labels))

    def objective(w, x, is_label, kept):
        coded = xp.clip((x[:, columns] - centres) * slopes, -1, 1) * kept[:, hidden:]
        units = xp.clip(x @ w["w1"] + coded @ w["ramps"] + w["b1"], 0, None) * kept[:, :hidden]
        named = log_softmax(xp.tanh(units @ w["w2"] + w["b2"]) @ w["w3"] + w["b3"])
        margins = x @ w["experts"] / xp.sqrt((x * x).sum(1))[:, None]
        if model.task.classes == 2:
            margins = xp.stack([-margins, margins], -1) / math.sqrt(2)
        logs = log_softmax(LOGIT_SCALE * margins.reshape(len(x), form.experts, model.task.classes))
        right, gate = (logs * is_label[:, None]).sum(-1), form.share * xp.exp(named) + form.floor
        terms = named * is_label + gate * xp.expm1(frozen(right)) + frozen(gate) * right
        return -terms.sum(1).mean()

    def step(state, x, is_label, kept, factor, number):
        gradients = gradient_of(objective)({k: v[0] for k, v in state.items()}, x, is_label, kept)
        seen, moved = (x != 0).any(0)[:, None], {}
        for name, gradient in gradients.items():
            weight, mean, variance = state[name]
            mean = beta1 * mean + (1 - beta1) * gradient
            variance = beta2 * variance + (1 - beta2) * gradient * gradient
            rate = factor * RECIPE.lr * (1 if name == "experts" else RECIPE.gate_lr_ratio)
            spread = xp.sqrt(variance / (1 - beta2**number)) + ADAM_EPSILON
            weight = weight if name in BIASES else weight * (1 - factor * decay)
            moved[name] = weight - rate / (1 - beta1**number) * mean / spread, mean, variance
            if name in BY_FEATURE:
                pairs = zip(moved[name], state[name], strict=True)
                moved[name] = tuple(xp.where(seen, new, old) for new, old in pairs)
        return moved

    count, size, share = len(job.labels), RECIPE.batch_size, model.tabular.dropout
    keys = row_keys(np.int64(0), np.int64(0), np.arange(count))
    order = keys.argsort().reshape(-1, size)
    draws = scramble(keys[order, None] + FIRST_UNIT + np.arange(hidden + len(columns)))
    batches = [
        job.rows.toarray()[order],
        np.eye(model.task.classes)[job.labels[order]],
        (draws >= dropout_threshold(share)) / (1 - share),
        RECIPE.rate_factors(0, count),
        np.arange(1, len(order) + 1),
    ]
    start = {k: tuple(map(array, (w, 0 * w, 0 * w))) for k, w in weights_of(model).items()}
    return step, start, [array(each.astype(np.float32)) for each in batches]


def jax_scan(job):
    import jax
    import jax.numpy as jnp

    library = jnp, jnp.array, jax.lax.stop_gradient, jax.nn.log_softmax, jax.grad
    step, state, batches = peers_step(job, *library)

    @jax.jit
    def run(state, batches):
        return jax.lax.scan(lambda state, batch: (step(state, *batch), None), state, batches)[0]

    def train():
        state.update(jax.block_until_ready(run(state, batches)))

    return train, lambda: {name: np.asarray(each[0]) for name, each in state.items()}


def pytorch_loop(job):
    def gradient_of(objective):
        def gradients(weights, *batch):
            leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
            objective(leaves, *batch).backward()
            return {name: leaf.grad for name, leaf in leaves.items()}

        return gradients

    library = torch, torch.tensor, torch.detach, lambda x: x.log_softmax(-1), gradient_of
    step, state, batches = peers_step(job, *library)

    def train():
        for batch in zip(*batches, strict=True):
            state.update(step(state, *batch))

    return train, lambda: {name: each[0].numpy() for name, each in state.items()}


def largest_disagreement(job):
    """Of any layer from the PyTorch loop's, as a share of the length of its move."""
    some = slice(CHECKED_STEPS * RECIPE.batch_size)
    job, ends = replace(job, rows=job.rows[some], labels=job.labels[some]), []
    for trainer in (pytorch_loop, ours, jax_scan):
        train, weights = trainer(copy.deepcopy(job))
        train()
        ends.append(weights())
    return max(
        np.linalg.norm(end[name] - ends[0][name]) / np.linalg.norm(ends[0][name] - start)
        for end in ends[1:]
        for name, start in weights_of(job.model).items()
        if start.size
    )


@njit(nogil=True)
def wide_multiply_adds(turns, factor):
    a, b, c, d, e = splat_wide(0), splat_wide(1), splat_wide(2), splat_wide(3), splat_wide(4)
    f, g, h, i, j = splat_wide(5), splat_wide(6), splat_wide(7), splat_wide(8), splat_wide(9)
    k = splat_wide(factor)
    for _ in range(turns):
        a, b, c, d, e = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k
        f, g, h, i, j = f * k + k, g * k + k, h * k + k, i * k + k, j * k + k
    return sum_of_lanes(a + b + c + d + e + f + g + h + i + j)


def widest_peak(turns=10**7):
    if wide_registers() < 11:
        return peak_multiply_adds_per_second()
    return 10 * WIDE_LANES * turns / median_seconds(lambda: wide_multiply_adds(turns, 0.5))[0]


def needed_multiply_adds(job):
    """A step's, in the products, less those that a zero feature makes needless."""
    sizes = {name: weight.shape for name, weight in weights_of(job.model).items()}
    inputs = job.rows.nnz / len(job.labels) * (sizes["w1"][1] + sizes["experts"][1])
    upper = math.prod(sizes["w2"]) + math.prod(sizes["w3"])
    return RECIPE.batch_size * (2 * (inputs + math.prod(sizes["ramps"])) + 3 * upper)


def growth():
    def an_epoch(rows=8192, nonzeros=20, experts=16):
        return ours(job_of(*random_rows(rows, 20_000, nonzeros), experts=experts))[0]

    changes = {"rows": 81_920, "nonzeros": 200, "experts": 160}
    base, *others = median_seconds(an_epoch(), *(an_epoch(**{k: v}) for k, v in changes.items()))
    for name, seconds in zip(changes, others, strict=True):
        print(f"10 times the {name}: {seconds / base:.1f} times the time")


def main():
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    peak = widest_peak()
    print(f"µs a batch of 128 on one core, whose peak is {peak / 1e9:.1f} G multiply-adds a second")
    print(f"{'':<12}   ours     JAX  PyTorch  JAX/ours  PyTorch/ours  of peak  weights differ by")
    for name, (rows, labels) in data_sets():
        steps = min(STEPS, len(labels) // RECIPE.batch_size)
        job = job_of(rows[: steps * RECIPE.batch_size], labels[: steps * RECIPE.batch_size])
        disagreement = largest_disagreement(job)
        assert disagreement < 0.01, f"{name}: the three reach different weights ({disagreement})"
        trainers = [trainer(copy.deepcopy(job))[0] for trainer in (ours, jax_scan, pytorch_loop)]
        kernel, jax, loop = median_seconds(*trainers) / steps * 1e6
        share = needed_multiply_adds(job) / kernel * 1e6 / peak
        print(
            f"{name:<12}{kernel:7.0f}{jax:8.0f}{loop:9.0f}{jax / kernel:10.1f}{loop / kernel:14.1f}"
            f"{share:9.0%}{disagreement:19.0e}"
        )
    growth()


if __name__ == "__main__":
    main()
