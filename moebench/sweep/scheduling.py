"""Spreads runs over the cores or the GPU, and stores each one as it finishes."""

import queue
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from moebench.core.errors import UserError, described
from moebench.core.user_code import UNKNOWN
from moebench.data.labels import as_read_by_pandas
from moebench.engines.base import Choice
from moebench.engines.selection import candidates, first_that_agrees, in_its_form
from moebench.engines.torch.engine import StackedEngine
from moebench.learners.predictor import Predictor
from moebench.learners.saved import files_of
from moebench.learners.training import PilotChoices
from moebench.results.record import Record
from moebench.results.run_files import PREDICTIONS, files_digest
from moebench.results.store import write_run
from moebench.settings.execution import Execution
from moebench.settings.learner import LearnerSettings
from moebench.sweep.plan import Plan, Run, saved_kinds
from moebench.sweep.predictions import predictions_file
from moebench.sweep.progress import Progress
from moebench.sweep.run import carry_out, engine_name

_NONZEROS_PER_GROUP = 2 * 10**8  # bounds the memory of runs that are trained together


@dataclass(frozen=True)
class RunGroup:
    """Runs that are trained together. Rivals have no engine."""

    runs: list[Run]
    choice: Choice | None
    pilot_choices: PilotChoices  # shared by groups that differ in ε and seed alone

    @property
    def engine(self) -> str:
        return engine_name(self.choice)

    @property
    def device(self) -> str:
        return self.choice[1] if self.choice else "cpu"


def groups_of(
    runs: Sequence[Run], execution: Execution, workers: int, warn: Callable[[str], None]
) -> list[RunGroup]:
    """Picks an engine for each run, and gathers the runs that it trains together."""
    sizes = Counter(run.family for run in runs)
    choices: dict[tuple[Any, ...], Choice | None] = {}
    together = defaultdict(list)
    for run in runs:
        key, learner = run.family, run.learner
        if key not in choices and learner.mixtures:
            choices[key] = _engine_for(learner.mixtures, execution, sizes[key] / workers, warn)
        if choice := choices.get(key):
            choice = in_its_form(choice, execution.engine, run.repays_compiling)
        together[key, choice, _group_key(run, choice)].append(run)

    groups = []
    pilot_choices: dict[tuple[Any, ...], PilotChoices] = defaultdict(dict)
    for (key, choice, _), alike in together.items():
        nonzeros = len(alike[0].data.labels) * max(1.0, alike[0].data.extent.nonzeros)
        size = max(1, int(_NONZEROS_PER_GROUP / nonzeros))
        alike.sort(key=lambda run: run.seed)
        groups += [
            RunGroup(alike[i : i + size], choice, pilot_choices[key])
            for i in range(0, len(alike), size)
        ]
    return groups


def _engine_for(
    mixtures: Sequence[LearnerSettings],
    execution: Execution,
    runs_per_core: float,
    warn: Callable[[str], None],
) -> Choice:
    """The best that serves all the mixtures of a run, whose record names one engine."""
    able = [candidates(m, execution.engine, execution.device, runs_per_core) for m in mixtures]
    ranked = [choice for choice in able[0] if all(choice in others for others in able)]
    while len(firsts := {first_that_agrees(ranked, each, warn) for each in mixtures}) > 1:
        ranked = ranked[max(map(ranked.index, firsts)) :]
    return firsts.pop()


def _group_key(run: Run, choice: Choice | None) -> object:
    """Equal for the runs of a family that are trained together. A GPU takes every ε at once."""
    is_ranked = run.learner.is_ranked  # then every ε of a seed shares the networks
    if not choice or not choice[0].stacks or run.learner.is_convolutional:
        return run.seed if is_ranked else run.run_id
    return run.learner.epsilon if choice == (StackedEngine, "cpu") and not is_ranked else None


class _Stopped(Exception):
    """Ends a worker's training once the sweep has been stopped."""


class Runner:
    """`records` and `failures` fill as runs end, and hold what there is after an interruption."""

    def __init__(self, plan: Plan, out: Path, progress: Progress) -> None:
        self.execution, self.store, self.inputs = plan.execution, plan.store, plan.inputs
        self.out, self.progress = out, progress
        self.records: dict[str, Record] = {}
        self.failures: dict[str, str] = {}
        self.stopped = threading.Event()
        self.write_error: UserError | None = None

    def run(self, groups: Sequence[RunGroup], workers: int) -> None:
        threads = torch.get_num_threads()
        # On CUDA the torch engine holds the device, and would count its wait for it as training.
        alone = [group for group in groups if (group.engine, group.device) == ("torch", "cuda")]
        try:
            # Runs fill the cores, and with one thread each, sums keep one order on any machine.
            torch.set_num_threads(1)
            with threadpool_limits(1, "blas"):
                self._spread([group for group in groups if group not in alone], workers)
                self._spread(alone, 1)
        finally:
            torch.set_num_threads(threads)
            self.stopped.set()
        if self.write_error:
            raise self.write_error

    def _spread(self, groups: Sequence[RunGroup], workers: int) -> None:
        waiting: queue.SimpleQueue[RunGroup | None] = queue.SimpleQueue()
        workers = min(workers, len(groups))
        for item in [*groups, *[None] * workers]:
            waiting.put(item)

        def work() -> None:
            threadpool_limits(1, "openmp")  # which holds for this thread alone
            while not self.stopped.is_set() and (group := waiting.get()):
                self._train(group)

        # Daemons, unlike an executor's threads, let Ctrl-C end the process in mid-epoch.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(workers)]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.25)
                self.progress.refresh()

    @contextmanager
    def _failing(self, runs: Sequence[Run]) -> Iterator[None]:
        """Whatever goes wrong in the block fails these runs and no others."""
        try:
            yield
        except _Stopped:
            pass
        except (Exception, SystemExit) as error:
            for run in runs:
                self.failures[run.run_id] = described(error)
                self.progress.finish(run.run_id)

    def _train(self, group: RunGroup) -> None:
        def advance(share: float) -> None:
            if self.stopped.is_set():
                raise _Stopped
            for run in group.runs:
                self.progress.advance(run.run_id, share)

        with self._failing(group.runs):
            carry_out(
                group.runs, group.choice, group.pilot_choices, advance, self._keep, self._failing
            )

    def _keep(self, run: Run, record: Record, predictor: Predictor) -> None:
        """Into the store, then the output folder. If either cannot be written, the sweep stops."""
        if self.stopped.is_set():  # the folder may be another command's by now
            raise _Stopped
        inputs, after = self.inputs[run.run_id], record.details["sources"]
        # Of a file that was edited meanwhile, the run may have read either version.
        record.details["sources"] = {
            name: after[name] if after.get(name) == inputs.sources.get(name) else UNKNOWN
            for name in {**inputs.sources, **after}
        }
        record = replace(record, names=inputs.names)
        files: dict[str, bytes] = {}
        for kind in saved_kinds(run, self.execution):
            if kind == "model":
                saved = files_of(predictor, as_read_by_pandas(run.data.classes))
            else:
                saved = {PREDICTIONS: predictions_file(run, predictor)}
            record.details[kind] = {"names": run.names_digest(), "files": files_digest(saved)}
            files |= saved
        try:
            self.store.keep(record, files)
            write_run(self.out, record, files)
        except UserError as error:
            self.write_error = error
            self.stopped.set()
            raise
        self.records[run.run_id] = record
        self.progress.finish(run.run_id)
