"""Trains ranked mixtures: the networks once for each seed, then the experts for each ε."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from moebench.engines.base import Choice, Job
from moebench.evaluation.answers import estimates_of
from moebench.evaluation.calibration import calibrate
from moebench.learners.least_squares import settle_lines
from moebench.learners.mixture import MixtureFit
from moebench.learners.networks import network_works
from moebench.learners.pilot import Chosen
from moebench.learners.work import Work, do
from moebench.model.objectives import objective_of
from moebench.model.stages import ExpertStage
from moebench.settings.train import TrainSettings

_SURE = 1e36


def train_ranked(
    fits: Sequence[MixtureFit],
    chosen: Mapping[int, Chosen],
    choice: Choice,
    on_progress: Callable[[float], None],
) -> None:
    """`chosen` has what the pilots of each seed chose for its networks."""
    of_seed: dict[int, list[MixtureFit]] = defaultdict(list)
    for fit in fits:
        of_seed[fit.seed].append(fit)
    networks = [
        work
        for seed, some in of_seed.items()
        for work in network_works(some[0].jobs[0], chosen[seed].recipe, some)
    ]
    do(networks, choice, lambda share: on_progress(share / 2))
    for work in networks:
        work.job.model.sharpen(chosen[work.fits[0].seed].confidence / work.recipe.sharpen)
    settle_lines(networks)
    experts = [work for some in of_seed.values() for work in _experts(some, chosen)]
    do(experts, choice, lambda share: on_progress(share / 2))
    settle_lines(experts)
    for fit in fits:
        _settle(fit)


def _experts(fits: list[MixtureFit], chosen: Mapping[int, Chosen]) -> list[Work]:
    started, learner, first, works = time.perf_counter(), fits[0].learner, fits[0].jobs[0], []
    recipe = learner.recipe_for_experts(first.rows.shape, chosen[first.seed].recipe)
    estimates = None
    for fit, job in [(each, job) for each in fits for job in each.jobs]:
        assert job.model.ranked and first.model.ranked
        job.model.ranked.take_networks(first.model.ranked)
        if not learner.trains_experts(job.model.gate.epsilon):
            _stand_for_classes(job, recipe)
            continue
        estimates = estimates_of(first.model, first.rows) if estimates is None else estimates
        stage = replace(job, model=ExpertStage(job.model), estimates=estimates)
        stage.model.adapt_to(job.rows, job.labels)
        checkpoints = fit.follow(job.model, recipe.epochs)
        works.append(Work(stage, recipe, [fit], checkpoints, fit.at_checkpoint))
    for fit in {fit for work in works for fit in work.fits}:
        fit.seconds += time.perf_counter() - started
    return works


def _settle(fit: MixtureFit) -> None:
    started, recipe = time.perf_counter(), fit.learner.train
    for job in fit.jobs:
        job.model.show_experts_to_gate()
        objective = objective_of(recipe)
        is_tempered = objective.fits_labels and not job.model.gaussian
        if is_tempered and fit.learner.trains_experts(job.model.gate.epsilon):
            calibrate(job.model, job.rows, objective, recipe.sharpen)
    fit.seconds += time.perf_counter() - started


def _stand_for_classes(job: Job, recipe: TrainSettings) -> None:
    """As sure as float32 allows, since a margin shrinks with the length of the row."""
    assert job.model.linear
    job.model.linear.stand_for_classes(_SURE * min(1, recipe.sharpen))
