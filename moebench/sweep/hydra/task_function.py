"""What a launcher's job does: it trains one cell, and leaves its records and failures as files."""

import json
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from omegaconf import DictConfig
from rich.console import Console

from moebench.core import messages, process
from moebench.core.errors import described
from moebench.core.files import write_atomically
from moebench.core.log import logged
from moebench.core.process import usable_cores
from moebench.core.user_code import modules_forgotten
from moebench.results.folder import record_path
from moebench.results.record import DamagedFileError, Record
from moebench.results.store import Store
from moebench.settings.execution import Execution
from moebench.sweep.cell import Cell
from moebench.sweep.plan import Plan
from moebench.sweep.progress import Progress

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class TaskFunction:
    """The function that the launcher calls; a job's number picks its cell and its runs."""

    jobs: list[tuple[Cell, set[str]]]
    execution: Execution
    out: Path
    workers: int | None  # None: the cores that the job finds itself with
    predecessors: dict[str, Record | None]  # what `out` held for each run before the launch
    parent: int | None  # the command's process, if the jobs run on its machine
    gpus: dict[str, str] | None  # that process's CUDA_VISIBLE_DEVICES, if jobs are to inherit it
    module_folders: list[str]  # where it found the user's modules
    verbose: bool | list[str]
    log: Path | None
    launched_by: int  # the command's process, in which joblib runs a lone job
    working_folder: Path

    def successor(self, run_id: str) -> Record | None:
        """The run's record, once one of these jobs has written it."""
        record = whole_record(self.out, run_id)
        return None if record == self.predecessors[run_id] else record

    def __call__(self, config: DictConfig) -> None:
        if self.parent:
            process.end_with(self.parent)
            os.chdir(self.working_folder)  # joblib keeps its workers from one call to the next
        if self.gpus is not None:
            os.environ.pop(VISIBLE_GPUS, None)
            os.environ.update(self.gpus)
        cell, planned = self.jobs[config.job]
        # A requeued job has some of its runs done already.
        wanted = {run_id for run_id in planned if not self.successor(run_id)}
        try:
            with ExitStack() as stack:
                if os.getpid() != self.launched_by:
                    stack.enter_context(modules_forgotten())  # as the worker may be kept
                    sys.path[:] = dict.fromkeys([*self.module_folders, *sys.path])
                    first_line = f"Job {config.job} has started."
                    log = stack.enter_context(logged(first_line, self.verbose))
                    if self.log:
                        log.write_to(self.log)
                failures = self._train(cell, planned, wanted)
        except Exception as error:
            failures = dict.fromkeys(wanted, described(error))
        for run_id, reason in failures.items():
            write_atomically(failure_path(self.out, run_id), json.dumps(reason))

    def _train(self, cell: Cell, planned: set[str], wanted: set[str]) -> dict[str, str]:
        from moebench.sweep.scheduling import Runner, groups_of  # the command needs no torch

        store = Store(self.execution.store, messages.warn)
        plan = Plan(replace(self.execution, rerun=True), store, lambda line: None)
        plan.add([cell])
        runs = [run for run in plan.runs if run.run_id in wanted]
        if not planned <= {run.run_id for run in plan.runs}:
            changed = f"The data of {cell.dataset.label} changed after the sweep began."
            return dict.fromkeys(wanted, plan.results.entries[0].failure or changed)
        workers = min(self.workers or usable_cores(), usable_cores())
        progress = Progress({run.run_id: run.seconds for run in runs}, Console(quiet=True))
        runner = Runner(plan, self.out, progress)
        runner.run(groups_of(runs, self.execution, workers, messages.warn), workers)
        return runner.failures


def whole_record(out: Path, run_id: str) -> Record | None:
    try:
        return Record.read(record_path(out, run_id))
    except (FileNotFoundError, DamagedFileError):
        return None


def failure_path(out: Path, run_id: str) -> Path:
    return out / "launcher" / "failures" / f"{run_id}.json"
