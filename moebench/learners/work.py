"""Jobs on their way to an engine, each with the fits that it serves."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from moebench.engines.base import Choice, Job
from moebench.engines.loop import Watcher, train
from moebench.learners.mixture import MixtureFit
from moebench.settings.train import TrainSettings


@dataclass
class Work:
    job: Job
    recipe: TrainSettings
    fits: Sequence[MixtureFit]  # each counts all of its time
    checkpoints: Collection[int] = ()
    at_checkpoint: Callable[[int], None] = lambda epoch: None


def do(works: Sequence[Work], choice: Choice, on_progress: Callable[[float], None]) -> float:
    """Returns the seconds of training. `on_progress` gets shares of the whole.

    Those with one recipe go to the engine together.
    """
    alike: dict[TrainSettings, list[Work]] = defaultdict(list)
    for work in works:
        alike[work.recipe].append(work)
    of_job, total = {id(work.job): work for work in works}, 0.0
    for recipe, some in alike.items():
        watcher = Watcher(
            lambda jobs_done: on_progress(jobs_done / len(works)),
            next((work.checkpoints for work in some if work.checkpoints), ()),
            lambda job, epoch: of_job[id(job)].at_checkpoint(epoch),
            lambda job: bool(of_job[id(job)].checkpoints),
        )
        seconds = train([work.job for work in some], recipe, *choice, watcher)
        for fit in (fit for work in some for fit in work.fits):
            fit.seconds += seconds / len(some)
        total += seconds
    return total
