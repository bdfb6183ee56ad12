"""Microseconds a step of the paper's protocol on the GPU and on one core, on synthetic rows.

Run with `python -m tests.speed.cuda`.
"""

import math
import time

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.engines.base import Job
from moebench.engines.torch.engine import StackedEngine
from moebench.engines.triton.engine import FusedEngine
from moebench.settings.train import TrainSettings
from tests.model.building import learner, new_mixture

# Training rows, features and non-zeros a row, about as in the paper's data sets.
SHAPES = {
    "heart": (227, 13, 13),
    "breast_cancer": (426, 30, 30),
    "ads": (2459, 1558, 15),
    "mnist": (10296, 784, 150),
}
EPSILONS = (2, math.inf, 0.5, 4, 5, 10)
SEEDS = 10
EXPERTS, HIDDEN = 100, 64


def synthetic_rows(count, features, nonzeros, seed):
    """Rows of about unit length, and the noisy labels of a hyperplane."""
    random = np.random.default_rng(seed)
    present = random.random((count, features), np.float32) < nonzeros / features
    dense = random.standard_normal((count, features), np.float32) * present / math.sqrt(nonzeros)
    scores = dense @ random.normal(size=features) + random.normal(0, 0.3, count)
    return csr_array(dense), np.where(scores > 0, 1, 0)


def new_jobs(splits, epsilons):
    return [
        Job(new_mixture("frobenius", rows.shape[1], EXPERTS, HIDDEN, e, seed), rows, labels, seed)
        for seed, (rows, labels) in enumerate(splits)
        for e in epsilons
    ]


def step_microseconds(engine, least_seconds=1.0):
    """The time in which all the engine's runs take one step, compilation left out."""
    engine.run_epochs(0, 1)
    epochs = 1
    while True:
        start = time.perf_counter()
        engine.run_epochs(epochs, 2 * epochs)
        seconds = time.perf_counter() - start
        if seconds >= least_seconds:
            return 1e6 * seconds / (epochs * len(engine.jobs[0].labels))
        epochs *= 2


def compare(name, shape, device):
    from moebench.engines.numba.engine import CompiledEngine

    splits = [synthetic_rows(*shape, seed) for seed in range(SEEDS)]
    # Each engine gets as many of a data set's runs as it can stack.
    contenders = [
        (CompiledEngine, "cpu", new_jobs(splits[:1], EPSILONS[:1])),
        (StackedEngine, device, new_jobs(splits, EPSILONS[:1])),
        (FusedEngine, device, new_jobs(splits, EPSILONS)),
    ]
    one_core = None
    for engine, place, jobs in contenders:
        label = f"{name:<14}{engine.name:<8}{place:<7}"
        if reason := engine.refusal(learner(), place):
            print(f"{label}skipped: {reason}")
            continue
        step = step_microseconds(engine(jobs, TrainSettings(), place))
        each = step / len(jobs)
        one_core = one_core or each
        print(f"{label}{len(jobs):>4}{step:>11.2f}{each:>15.3f}{one_core / each:>12.2f}")


def main():
    if not torch.cuda.is_available():
        print("CUDA timings skipped: no GPU.")
        return
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print("shape         engine  device runs  µs a step  µs a run-step  × one core")
    for name, shape in SHAPES.items():
        compare(name, shape, "cuda")


if __name__ == "__main__":
    main()
