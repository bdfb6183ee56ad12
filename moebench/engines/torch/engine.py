"""Autograd on the definition: for a stack of runs at once, or compiled for one run.

On CUDA the step is replayed as a graph. A user's parts are stacked, compiled or replayed only
where that is safe; otherwise they run as they are written.
"""

import functools
import math
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from moebench.core import messages
from moebench.core.errors import ComponentError
from moebench.engines.base import CUDA_LOCK, Engine, Job
from moebench.engines.denormals import denormals_flushed
from moebench.engines.shuffle import epoch_orders, row_keys
from moebench.engines.torch.compiled import compiled_steps
from moebench.engines.torch.graphs import GraphSteps
from moebench.engines.torch.recording import Recording
from moebench.engines.torch.stacking import behaviour_of, counters_of, ramps_in_use
from moebench.engines.torch.stand_ins import (
    Steps,
    Unfit,
    check_stand_in,
    recorded,
    treats_rows_alone,
)
from moebench.engines.torch.step import Step
from moebench.model.building import seeded
from moebench.model.networks import ConvNetwork
from moebench.model.objectives import objective_of
from moebench.settings.train import TrainSettings

_STEPS_PER_REPORT = 16
_ROWS_FOR_STATISTICS, _ROWS_AT_ONCE = 4096, 256


class StackedEngine(Engine):
    name = "torch"
    replays, compiles = True, False  # on CUDA, and on the CPU

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        super().__init__(jobs, recipe, device)
        self.is_cuda = torch.device(device).type == "cuda"
        self.turn = CUDA_LOCK if self.is_cuda else nullcontext()
        self.stand_in: Steps | None = None  # for the step on a full batch
        self.wants_stand_in = self.replays if self.is_cuda else self.compiles
        with self.turn:
            self._start()

    @classmethod
    def stack_key(cls, job: Job, recipe: TrainSettings) -> object:
        gate, objective = job.model.gate, objective_of(recipe)
        sizes = job.rows.shape, gate.hidden, gate.experts, job.model.task.classes
        takes_any = job.model.is_plain and objective.is_built_in and job.estimates is None
        epsilon = None if takes_any else gate.epsilon
        if not cls.stacks or (behaviour := behaviour_of(job.model, objective)) is None:
            return id(job)
        return sizes, ramps_in_use(job.model, is_stacked=True), epsilon, behaviour

    def prepare(self) -> None:
        if self.wants_stand_in:
            with self.turn, denormals_flushed():
                self._find_stand_in()

    def run_epochs(self, first: int, stop: int) -> None:
        self.prepare()
        with self.turn, denormals_flushed():
            for epoch in range(first, stop):
                # What a module draws, as its dropout does, follows the run's seed and the epoch.
                seed = int(row_keys(self.jobs[0].seed, epoch, -1))
                with seeded(seed, self.device) if self.may_draw else nullcontext():
                    self._run_epoch(epoch)
            if self.is_cuda:
                torch.cuda.current_stream(self.device).synchronize()

    def write_back(self) -> None:
        if changed := counters_of(self.step.template).items() - self.counters.items():
            raise ComponentError(
                f"{min(changed)[0]} changes in training, but only parameters and buffers are "
                "kept. Hold it in a buffer, with register_buffer."
            )
        with self.turn:
            self.step.write_back()
        if type(self.step.template.gate.network) is ConvNetwork:
            _measure_batch_statistics(self.jobs[0])

    def _start(self) -> None:
        model, objective = self.jobs[0].model, objective_of(self.recipe)
        is_stackable = behaviour_of(model, objective) is not None
        self.step = Step(self.jobs, self.recipe, self.device, is_stackable and self.stacks)
        self.counters, batches = counters_of(self.step.template), self.step.batches
        self.may_draw = not (is_stackable or (model.is_built_in and objective.is_built_in))
        self.full_batches, self.rest = divmod(batches.row_count, batches.size)
        if self.rest == 1 and not (is_stackable or model.is_plain):
            self.rest = 0  # batch normalisation cannot take a single row
        if model.is_plain and objective.is_built_in:
            self._fill_last_batch()

    def _fill_last_batch(self) -> None:
        """That keeps shapes fixed. A penalty or batch normalisation would count the filling."""
        self.full_batches, self.rest = self.full_batches + bool(self.rest), 0

    def _run_epoch(self, epoch: int) -> None:
        step, batches, steps = self.step, self.step.batches, self.full_batches + bool(self.rest)
        step.start_epoch(epoch, steps)
        for first in range(0, steps, batches.steps):
            batches.fill(first)
            stop = min(first + batches.steps, self.full_batches)
            stride = batches.steps if self.stand_in else _STEPS_PER_REPORT
            for at in range(first, stop, stride):
                if at:
                    self.on_progress(epoch + at / steps)
                (self.stand_in or self._as_written)(min(stride, stop - at))
        if self.rest:
            step(self.rest)

    def _as_written(self, count: int) -> None:
        for _ in range(count):
            self.step(self.step.batches.size)

    def _find_stand_in(self) -> None:
        self.wants_stand_in, step, size = False, self.step, self.step.batches.size
        try:
            with step.on_trial():
                recording = recorded(step, size)
                stand_in = self._stand_in_for(recording)
                check_stand_in(stand_in, recording, self.device)
                if self.rest and treats_rows_alone(step, recording, size):
                    self._fill_last_batch()
            self.stand_in, self.may_draw = stand_in, recording.draws
        except Unfit as reason:
            say_uncompiled(str(reason))
            self._start()  # the trials may have left their mark

    def _stand_in_for(self, recording: Recording) -> Steps:
        return GraphSteps(recording)


class EagerEngine(StackedEngine):
    """Calls a user's parts as they are written: in every step of each run, on plain tensors."""

    stacks = replays = False


class InductorEngine(StackedEngine):
    """One run at a time, so that its code and its numbers do not depend on the others."""

    stacks, compiles = False, True

    def _stand_in_for(self, recording: Recording) -> Steps:
        return compiled_steps(recording, lambda: self.on_progress(0))


@functools.cache
def say_uncompiled(reason: str) -> None:
    messages.tell(f"Note: The step of training runs uncompiled, and so more slowly: {reason}.")


def _measure_batch_statistics(job: Job) -> None:
    """Running means lag behind the weights, by far after few steps, and saw shifted rows."""
    rows = epoch_orders(np.int64(job.seed), np.int64(0), np.arange(len(job.labels)))
    rows = rows[:_ROWS_FOR_STATISTICS]
    batches = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
    images = (torch.from_numpy(job.rows[batch].toarray()) for batch in batches)
    torch.optim.swa_utils.update_bn(images, job.model.gate.network)
