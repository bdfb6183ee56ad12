"""One core, whole fits: `tuned` against boosting, four ε against one, and `moe` against `tuned`."""

import math
import os
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import gmean
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from moebench.data.load import load_dataset
from moebench.data.preprocessing import Preprocessor
from moebench.data.splits import Splitting
from moebench.engines.numba.engine import CompiledEngine
from moebench.learners.fit import TrainingData
from moebench.learners.kinds import prepare
from moebench.learners.training import train_together
from moebench.settings.data import DataSettings
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import preset

SWEEP = (math.inf, 0.5, 2, 5)


def tables():
    """Each one's name, rows and labels."""
    if folder := os.environ.get("MOEBENCH_TEST_DATA"):
        for path in sorted(Path(folder).glob("suite/*/*"), key=lambda path: path.name):
            data = load_dataset(DataSettings(path=str(path)))
            rows = Splitting().split(data, 0).train
            yield path.name.partition(".")[0], data.rows(rows), data.labels[rows]
        return
    print("MOEBENCH_TEST_DATA is not set: random rows stand in for the 17 tables.")
    for rows, classes in ((700, 2), (3000, 7), (20_000, 2)):
        x, y = make_classification(rows, n_informative=10, n_classes=classes, random_state=0)
        yield f"{rows} rows", x, y


def seconds(model, epsilons, x, y):
    """Of training, which leaves out preprocessing and scoring."""
    fits = []
    for epsilon in epsilons:
        learner = LearnerSettings.parse(preset(model) | {"epsilon": epsilon})
        data = TrainingData(x, y, Preprocessor.for_table(x), np.arange(len(y)))
        fits.append(prepare(learner.for_data(int(y.max()) + 1, ()), data, 0))
    if learner.is_rival:
        fits[0].finish()
        return fits[0].seconds
    started = time.perf_counter()
    train_together(fits, (CompiledEngine, "cpu"))
    return time.perf_counter() - started


def main():
    torch.set_num_threads(1)
    seconds("tuned", [2], *make_classification(random_state=0))  # loads the kernel
    print("                       No LDP/   ε = 2/   four ε/      moe/")
    print("             boosting  boosting  boosting     ε = 2    No LDP")
    ratios = []
    with threadpool_limits(1):
        for name, x, y in tables():
            rival = seconds("boosting", [0], x, y)
            free, one, four = (seconds("tuned", each, x, y) for each in ([math.inf], [2], SWEEP))
            moe = seconds("moe", [math.inf], x, y)
            ratios.append((free / rival, one / rival, four / one, moe / free))
            print(f"{name:<13}{rival:6.2f} s", *(f"{each:9.2f}" for each in ratios[-1]))
    print(f"{'geometric mean':<21}", *(f"{each:9.2f}" for each in gmean(ratios)))


if __name__ == "__main__":
    main()
