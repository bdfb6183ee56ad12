"""How time grows with the classes, and what scoring adds to training on MNIST."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from moebench import LDPMixtureClassifier
from moebench.data.load import load_dataset
from moebench.engines.base import Job
from moebench.engines.numba.engine import CompiledEngine
from moebench.evaluation.answers import answers_of
from moebench.settings.data import DataSettings
from moebench.settings.train import TrainSettings
from tests.model.building import new_mixture
from tests.speed.step import median_seconds, random_rows


def training_and_scoring(rows, classes):
    """Untrained experts are unsure of every row, which is the dearest case."""
    matrix, _ = random_rows(rows, 200, 20)
    model = new_mixture("response", 200, 4, 64, 2.0, 0, classes)
    engine = CompiledEngine(
        [Job(model, matrix, np.arange(rows) % classes, 0)], TrainSettings(), "cpu"
    )
    return partial(engine.run_epochs, 0, 1), partial(answers_of, model, matrix)


def growth():
    cases = [(500, 10), (5000, 10), (500, 100)]
    seconds = median_seconds(*(f for case in cases for f in training_and_scoring(*case)))
    base, *others = seconds.reshape(3, 2)
    for name, (training, scoring) in zip(("rows", "classes"), others / base, strict=True):
        print(f"10 times the {name}: training {training:.1f}, scoring {scoring:.1f} times the time")


def scoring(data, preset, every):
    x, y = data.features[::every] / 255, data.labels[::every]
    count = 45_000 // every
    model = LDPMixtureClassifier(None, preset=preset, image=data.image, scale="none", device="cpu")
    started = time.perf_counter()
    model.fit(x[:count], y[:count])
    fitted = time.perf_counter()
    model.answer_proba(x)
    scored = time.perf_counter() - fitted
    training = fitted - started - scored * count / len(y)  # `fit` scores its own rows
    print(
        f"{preset}: scoring {len(y):,} rows adds {scored / training:.1%} to training on {count:,}"
    )


def main():
    torch.set_num_threads(1)
    growth()
    if folder := os.environ.get("MOEBENCH_DATA_DIR"):
        data = load_dataset(DataSettings(source="mnist", digits=tuple(range(10))), Path(folder))
        scoring(data, "conv", every=5)


if __name__ == "__main__":
    main()
