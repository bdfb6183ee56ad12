"""The work of training a composite gate's networks, each by itself."""

import time
from collections.abc import Sequence
from dataclasses import replace

from moebench.engines.base import Job
from moebench.learners.mixture import MixtureFit
from moebench.learners.work import Work
from moebench.model.building import network_seeds
from moebench.model.stages import network_stage
from moebench.settings.train import TrainSettings


def network_works(job: Job, recipe: TrainSettings, fits: Sequence[MixtureFit]) -> list[Work]:
    """They are trained inside this job's mixture, for all those fits."""
    started, learner, works = time.perf_counter(), fits[0].learner, []
    for number, seed in enumerate(network_seeds(learner, job.seed)):
        own = fits[0].for_network(job, number)
        network = network_stage(job.model, number).adapt_to(own.rows, own.labels, number)
        works.append(Work(replace(own, model=network, seed=seed), recipe, fits))
    for fit in fits:
        fit.seconds += time.perf_counter() - started
        # Without experts to train, the first network's curve is the nearest to the mixture's.
        if not any(map(learner.trains_experts, fit.learner.epsilons)):
            works[0].checkpoints = fit.follow(works[0].job.model, recipe.epochs)
            works[0].at_checkpoint = fit.at_checkpoint
    return works
