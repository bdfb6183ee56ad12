"""Trains jobs on an engine: stacks them, reports progress, and survives a full device."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch

from moebench.engines.base import Engine, Job
from moebench.model.float32 import full_float32
from moebench.settings.train import TrainSettings

_SECONDS_PER_STRETCH = 0.1  # between two looks at progress, and at Ctrl-C
_ORDERS_PER_STRETCH = 2**20  # bounds the memory of a stretch's shuffles


@dataclass
class Watcher:
    """`on_progress` gets shares of a job; `on_checkpoint` finds the job's model up to date."""

    on_progress: Callable[[float], None] = lambda share: None
    checkpoints: Collection[int] = ()
    on_checkpoint: Callable[[Job, int], None] = lambda job, epoch: None
    watches: Callable[[Job], bool] = lambda job: True  # a stack without such a job has no pauses


@full_float32()
def train(
    jobs: Sequence[Job],
    recipe: TrainSettings,
    engine: type[Engine],
    device: str,
    watcher: Watcher | None = None,
) -> float:
    """Train the jobs' models in place. Returns the seconds spent on training alone."""
    stacks = defaultdict(list)
    for job in jobs:
        if recipe.gate_scale != 1:
            job.model.gate.layer3.weight.detach().mul_(recipe.gate_scale)
        stacks[engine.stack_key(job, recipe)].append(job)
    watcher = watcher or Watcher()
    return sum(_train_or_split(stack, recipe, engine, device, watcher) for stack in stacks.values())


def _train_or_split(
    jobs: list[Job], recipe: TrainSettings, engine: type[Engine], device: str, watcher: Watcher
) -> float:
    if len(jobs) == 1:
        return _train_stack(engine(jobs, recipe, device), watcher)
    starts = [copy.deepcopy(job.model.state_dict()) for job in jobs]
    try:
        return _train_stack(engine(jobs, recipe, device), watcher)
    except torch.OutOfMemoryError:
        pass  # leaving the handler frees the traceback, and with it the engine's tensors
    torch.cuda.empty_cache()
    for job, start in zip(jobs, starts, strict=True):
        job.model.load_state_dict(start)
    halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
    return sum(_train_or_split(half, recipe, engine, device, watcher) for half in halves)


def _train_stack(engine: Engine, watcher: Watcher) -> float:
    recipe, jobs = engine.recipe, engine.jobs
    longest = max(1, _ORDERS_PER_STRETCH // len(jobs[0].labels))
    epoch, stretch, seconds, reported = 0, 1, 0.0, 0.0

    def report(epochs: float) -> None:
        nonlocal reported
        watcher.on_progress(len(jobs) * (epochs - reported) / recipe.epochs)
        reported = epochs

    engine.on_progress = report
    engine.prepare()
    checkpoints = watcher.checkpoints if any(map(watcher.watches, jobs)) else ()
    for pause in sorted({*checkpoints, recipe.epochs}):
        while epoch < pause:
            stop, started = min(epoch + stretch, pause), time.perf_counter()
            engine.run_epochs(epoch, stop)
            seconds += time.perf_counter() - started
            report(stop)
            epoch = stop
            stretch = max(1, min(longest, int(_SECONDS_PER_STRETCH * epoch / max(seconds, 1e-9))))
        engine.write_back()
        for job in jobs:
            job.model.sharpen(recipe.sharpen)
            if pause in checkpoints:
                watcher.on_checkpoint(job, pause)
    return seconds
