"""Has an engine train several fits at once: first all their pilots, then all their jobs."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from moebench.engines.base import Choice, Job
from moebench.engines.loop import Watcher, train
from moebench.learners.base import Fit
from moebench.settings.train import TrainSettings

# For each seed, the recipe that its pilots chose and the seconds that they took.
Settled = dict[int, tuple[TrainSettings, float]]


def train_together(
    fits: Sequence[Fit],
    choice: Choice,
    on_progress: Callable[[float], None] = lambda share: None,
    settled: Settled | None = None,
) -> None:
    """The fits may differ in their ε and seed alone, as may all that share `settled`.

    `on_progress` gets shares of the whole.
    """
    settled = {} if settled is None else settled
    _settle(fits, choice, on_progress, settled)
    owners = {id(job): fit for fit in fits for job in fit.jobs}
    alike: dict[TrainSettings, list[Fit]] = defaultdict(list)
    for fit in fits:
        recipe, seconds = settled[fit.jobs[0].seed]
        fit.use_recipe(recipe)
        fit.seconds += seconds
        alike[recipe].append(fit)
    for recipe, some in alike.items():
        watcher = Watcher(
            lambda jobs_done: on_progress(jobs_done / len(owners)),
            some[0].checkpoints,
            lambda job, epoch: owners[id(job)].at_checkpoint(epoch),
        )
        seconds = train([job for fit in some for job in fit.jobs], recipe, *choice, watcher)
        for fit in some:
            fit.seconds += seconds / len(some)


def _settle(
    fits: Sequence[Fit], choice: Choice, on_progress: Callable[[float], None], settled: Settled
) -> None:
    started = time.perf_counter()
    waiting = {fit.jobs[0].seed: fit for fit in fits if fit.jobs[0].seed not in settled}
    pilots = {seed: fit.pilots() for seed, fit in waiting.items()}
    alike: dict[TrainSettings, list[Job]] = defaultdict(list)
    for each in pilots.values():
        for recipe, job in each.jobs.items():
            alike[recipe].append(job)
    for recipe, jobs in alike.items():
        train(jobs, recipe, *choice, Watcher(lambda share: on_progress(0)))  # which may stop them
    chosen = {seed: each.choice() for seed, each in pilots.items()}
    seconds = (time.perf_counter() - started) / len(chosen) if alike else 0.0
    settled |= {seed: (recipe, seconds) for seed, recipe in chosen.items()}
