"""Has an engine train several fits at once: first all their pilots, then all their jobs."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from moebench.engines.base import Choice, Job
from moebench.engines.loop import Watcher, train
from moebench.learners.mixture import MixtureFit
from moebench.learners.pilot import Pilots
from moebench.settings.train import TrainSettings

# For each seed, the recipe that its pilots chose and the seconds that they took.
PilotChoices = dict[int, tuple[TrainSettings, float]]


def train_together(
    fits: Sequence[MixtureFit],
    choice: Choice,
    on_progress: Callable[[float], None] = lambda share: None,
    choices: PilotChoices | None = None,
) -> None:
    """The fits may differ in their ε and seed alone, as may all that share `choices`.

    `on_progress` gets shares of the whole.
    """
    choices = {} if choices is None else choices
    _run_pilots(fits, choice, on_progress, choices)
    owners = {id(job): fit for fit in fits for job in fit.jobs}
    alike: dict[TrainSettings, list[MixtureFit]] = defaultdict(list)
    for fit in fits:
        recipe, seconds = choices[fit.seed]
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


def _run_pilots(
    fits: Sequence[MixtureFit],
    choice: Choice,
    on_progress: Callable[[float], None],
    choices: PilotChoices,
) -> None:
    started = time.perf_counter()
    waiting = {fit.seed: fit for fit in fits if fit.seed not in choices}
    pilots = {seed: Pilots(fit.learner, fit.jobs[0], fit.groups) for seed, fit in waiting.items()}
    alike: dict[TrainSettings, list[Job]] = defaultdict(list)
    for each in pilots.values():
        for recipe, job in each.jobs.items():
            alike[recipe].append(job)
    for recipe, jobs in alike.items():
        train(jobs, recipe, *choice, Watcher(lambda share: on_progress(0)))  # which may stop them
    chosen = {seed: each.choice() for seed, each in pilots.items()}
    seconds = (time.perf_counter() - started) / len(chosen) if alike else 0.0
    choices |= {seed: (recipe, seconds) for seed, recipe in chosen.items()}
