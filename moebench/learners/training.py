"""Has an engine train several fits at once: first all their pilots, then all their jobs."""

import time
from collections.abc import Callable, Sequence

from moebench.engines.base import Choice, Job
from moebench.learners.least_squares import settle_lines
from moebench.learners.mixture import MixtureFit
from moebench.learners.networks import network_works
from moebench.learners.pilot import Chosen, Pilots
from moebench.learners.ranked import train_ranked
from moebench.learners.work import Work, do
from moebench.settings.train import TrainSettings

PilotChoices = dict[int, Chosen]  # by seed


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
    for fit in fits:
        fit.note_choice(choices[fit.seed].recipe)
        fit.seconds += choices[fit.seed].seconds
    if fits[0].learner.is_ranked:
        train_ranked(fits, choices, choice, on_progress)
    else:
        jobs = [(fit, job, choices[fit.seed].recipe) for fit in fits for job in fit.jobs]
        works = [work for each in jobs for work in _works(*each)]
        do(works, choice, on_progress)
        settle_lines(works)


def _works(fit: MixtureFit, job: Job, recipe: TrainSettings) -> list[Work]:
    if fit.learner.is_composite:
        return network_works(job, recipe, [fit])
    checkpoints = fit.follow(job.model, recipe.epochs)
    return [Work(fit.for_network(job, 0), recipe, [fit], checkpoints, fit.at_checkpoint)]


def _run_pilots(
    fits: Sequence[MixtureFit],
    choice: Choice,
    on_progress: Callable[[float], None],
    choices: PilotChoices,
) -> None:
    started = time.perf_counter()
    waiting = {fit.seed: fit for fit in fits if fit.seed not in choices}
    pilots = {seed: Pilots(fit.learner, fit.jobs[0], fit.groups) for seed, fit in waiting.items()}
    works = [Work(job, recipe, ()) for each in pilots.values() for recipe, job in each.jobs.items()]
    spent = time.perf_counter() - started
    spent += do(works, choice, lambda share: on_progress(0))  # which may stop them
    started = time.perf_counter()
    chosen = {seed: each.choice() for seed, each in pilots.items()}
    seconds = (spent + time.perf_counter() - started) / len(chosen) if works else 0.0
    choices |= {seed: each._replace(seconds=seconds) for seed, each in chosen.items()}
