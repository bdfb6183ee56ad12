"""How time grows with rows, non-zeros, experts and workers, and the cost beside training."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from moebench.core.process import usable_cores
from moebench.data.load import load_dataset
from moebench.engines.loop import train
from moebench.engines.numba.engine import CompiledEngine
from moebench.learners.mixture import MixtureFit
from moebench.settings.limits import Limits
from moebench.settings.presets import mixture_preset
from moebench.sweep.cell import Cell
from moebench.sweep.plan import checked_runs
from moebench.sweep.run import training_data
from tests.speed.step import median_seconds, multiply_adds, ours, random_rows, start


def an_epoch(rows=5000, nonzeros=20, experts=100, epochs=1):
    matrix, labels = random_rows(rows, 2000, nonzeros)
    return ours(start(matrix, experts), matrix, labels, epochs)[0]


def growth():
    changes = {"rows": 50_000, "nonzeros": 200, "experts": 1000}
    base, *others = median_seconds(an_epoch(), *(an_epoch(**{k: v}) for k, v in changes.items()))
    for name, seconds in zip(changes, others, strict=True):
        print(f"10 times the {name}: {seconds / base:.1f} times the time")


def workers():
    def on(threads, runs):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda run: run(), runs))

    training = [an_epoch(epochs=30), an_epoch(epochs=30)]
    arithmetic = [partial(multiply_adds, 10**8, 0.5)] * 2  # shows whether the cores share a unit
    turns = [partial(on, threads, runs) for runs in (training, arithmetic) for threads in (1, 2)]
    one, two, bare_one, bare_two = median_seconds(*turns)
    print(
        f"2 workers on {usable_cores()} cores: {one / two:.2f} times as fast as 1 "
        f"(bare multiply-adds: {bare_one / bare_two:.2f})"
    )


def bounds_and_curve():
    given = {"dataset.source": "heart", "epsilon": 2, "bounds.delta": 0.05, "test_size": 0.25}
    cell = Cell.parse(mixture_preset("paper") | given | {"seed": 0, "runs": 1})
    data = load_dataset(cell.dataset)
    rows, _, test = cell.splitting.split(data, 0)
    (run,) = checked_runs(cell, data, [len(rows)], "auto", Limits())
    fit = MixtureFit(run.learner, training_data(run, rows, data.labels[rows]), 0)
    fit.track_curve(run.data.rows(test), run.data.labels[test])
    epochs = fit.follow(fit.jobs[0].model, cell.learner.train.epochs)
    training, bounds, curve = median_seconds(
        lambda: train(fit.jobs, cell.learner.train, CompiledEngine, "cpu"),
        fit._assess,
        lambda: [fit.at_checkpoint(epoch) for epoch in epochs],
    )
    print(f"Beside training on Heart: bounds {bounds / training:.1%}, curve {curve / training:.1%}")


def main():
    torch.set_num_threads(1)
    for measure in (growth, workers, bounds_and_curve):
        measure()


if __name__ == "__main__":
    main()
