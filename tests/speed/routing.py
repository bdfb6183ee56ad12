"""One core: prediction by 64 `mlp` experts that dominate the cost, under each router."""

from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from moebench.evaluation.answers import answers_of
from tests.model.building import new_mixture
from tests.speed.step import median_seconds

ROWS, FEATURES, EXPERTS = 10_000, 100, 64
GATES = {
    "dense": "softmax",
    # The dense sum by the sparse routers' own path, in case that is the quicker way to it.
    "top-64": {"_target_": "top_k", "k": EXPERTS},
    "top-2": "top_k",
    "top-1": "switch",
}


def main():
    torch.set_num_threads(1)
    rows = csr_array(np.random.default_rng(0).normal(size=(ROWS, FEATURES)).astype(np.float32))
    print(f"µs a row of {FEATURES} features, with {EXPERTS} mlp experts")
    print("units", *(f"{name:>8}" for name in GATES), " dense/top-2  dense/top-1")
    for units in (32, 256):
        parts = {"expert": {"_target_": "mlp", "hidden": units}, "mixing": "average"}
        models = [new_mixture(g, FEATURES, EXPERTS, 64, np.inf, 0, **parts) for g in GATES.values()]
        with threadpool_limits(1):
            seconds = median_seconds(*(partial(answers_of, m, rows) for m in models))
        ratios = seconds[:2].min() / seconds[2:]
        times = (f"{each / ROWS * 1e6:8.1f}" for each in seconds)
        print(f"{units:5}", *times, *(f"{each:12.1f}" for each in ratios))


if __name__ == "__main__":
    main()
