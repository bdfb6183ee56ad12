"""Hands a plan to one of Hydra's launchers: a job for each cell, through the same runner."""

import copy
import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from rich.console import Console

from moebench.core import messages, process
from moebench.core.components import literal
from moebench.core.errors import UserError, described
from moebench.core.files import write_atomically
from moebench.core.log import Log, logged
from moebench.core.process import usable_cores
from moebench.core.user_code import modules_forgotten
from moebench.results.folder import record_path
from moebench.results.record import DamagedFileError, Record
from moebench.results.store import Store
from moebench.settings.execution import Execution
from moebench.sweep.cell import Cell
from moebench.sweep.hydra.composition import worded
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.state import NO_LOGGING, plugin_context
from moebench.sweep.plan import Plan
from moebench.sweep.progress import Progress

_LOCAL = ("joblib", "submitit_local")
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class CellJobs:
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
        record = _whole_record(self.out, run_id)
        return None if record == self.predecessors[run_id] else record

    def __call__(self, config: DictConfig) -> None:
        if self.parent:
            process.end_with(self.parent)
            os.chdir(self.working_folder)  # joblib keeps its workers from one call to the next
        if self.gpus is not None:
            os.environ.pop(_VISIBLE_GPUS, None)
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
            write_atomically(_failure_path(self.out, run_id), json.dumps(reason))

    def _train(self, cell: Cell, planned: set[str], wanted: set[str]) -> dict[str, str]:
        from moebench.sweep.scheduling import Runner, batches_of  # the command needs no torch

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
        runner.run(batches_of(runs, self.execution, workers, messages.warn), workers)
        return runner.failures


def launch(plan: Plan, sweep: Sweep, out: Path, progress: Progress, log: Log) -> None:
    """Returns once the jobs have ended, with their records and failures in the plan."""
    cells: dict[Cell, set[str]] = defaultdict(set)
    for run in plan.runs:
        cells[run.cell].add(run.run_id)
        _failure_path(out, run.run_id).unlink(missing_ok=True)
    launcher, execution = sweep.hydra.launcher, plan.execution
    config = _for_launcher(sweep.config, out)
    at_once, workers = _fit_to_machine(launcher, config, len(cells), execution)
    is_local = launcher in _LOCAL
    if is_local and execution.device == "auto" and execution.engine != "triton":
        # Each job would find its few cores outdone by the GPU, and all would queue for that one.
        execution = replace(execution, device="cpu")
    # submitit_local hides every GPU from a job that asks for none.
    hides_gpus = launcher == "submitit_local" and config.hydra.launcher.gpus_per_node is None
    task = CellJobs(
        list(cells.items()),
        execution,
        out.resolve(),
        workers,
        {run.run_id: _whole_record(out, run.run_id) for run in plan.runs},
        os.getpid() if is_local else None,
        {k: v for k, v in os.environ.items() if k == _VISIBLE_GPUS} if hides_gpus else None,
        [str(Path(folder).resolve()) for folder in sys.path],
        sweep.hydra.verbose,
        log.path,
        os.getpid(),
        Path.cwd(),
    )

    try:
        context = plugin_context(_JobConfigs())
        plugin = Plugins.instance().instantiate_launcher(context, task, config)
    except HydraException as error:
        raise UserError(f"The {launcher} launcher cannot start. {worded(error)}") from error
    deaths: dict[str, str] = {}

    def wait_for(numbers: range) -> None:
        try:
            plugin.launch([[f"+job={number}"] for number in numbers], numbers.start)
        except Exception as error:  # each launcher has its own kinds
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            for number in numbers:
                reason = f"A job of the {launcher} launcher died ({cause})"
                deaths.update(dict.fromkeys(task.jobs[number][1], reason))

    # A launcher stops waiting at the first job that dies, so each gets a call of its own where
    # the others would outlive it.
    pool, bystanders = ThreadPoolExecutor(at_once or 1), process.children()
    singles = [range(number, number + 1) for number in range(len(cells))]
    try:
        with env_override(process.ONE_THREAD):  # which the jobs inherit
            calls = [
                pool.submit(wait_for, n) for n in (singles if at_once else [range(len(cells))])
            ]
            while wait(calls, timeout=1).not_done:
                for run_id in filter(task.successor, task.predecessors.keys() - progress.finished):
                    progress.finish(run_id)
                progress.refresh()
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        if is_local:  # a cluster's jobs go on, and `moebench report` shows what they finish
            process.kill_children(sparing=bystanders)
        _collect(plan, task, {})
        raise
    pool.shutdown()
    _collect(plan, task, deaths)


def _for_launcher(config: DictConfig, out: Path) -> DictConfig:
    """With it Hydra writes and logs nothing for a job."""
    config = copy.deepcopy(config)
    OmegaConf.set_readonly(config.hydra, False)
    with open_dict(config):
        config.hydra.sweep.dir = literal(str(out.resolve() / "launcher"))
        config.hydra.hydra_logging = config.hydra.job_logging = NO_LOGGING
        config.hydra.output_subdir, config.hydra.verbose = None, False
    return config


class _JobConfigs:
    """Stands in for Hydra's loader. The cells are composed, so a job needs only a number."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        config = copy.deepcopy(master_config)
        with open_dict(config):
            config.job = int(sweep_overrides[0].removeprefix("+job="))
        return config


def share_cores(
    cores: int, jobs: int, jobs_at_once: int | None = None, threads: int | None = None
) -> tuple[int, int]:
    """How many jobs run at once on this machine, and the threads of each, within `cores`."""
    at_once = max(1, min(jobs, jobs_at_once or cores, cores // (threads or 1)))
    return at_once, min(cores // at_once, threads or cores)


def _fit_to_machine(
    launcher: str, config: DictConfig, jobs: int, execution: Execution
) -> tuple[int | None, int | None]:
    """How many jobs to keep going (None: the launcher sees to it), and the threads of each."""
    settings, cores = config.hydra.launcher, execution.workers or usable_cores()
    if launcher == "joblib":
        asked = settings.n_jobs if settings.n_jobs > 0 else max(1, cores + 1 + settings.n_jobs)
        settings.n_jobs, threads = share_cores(cores, jobs, jobs_at_once=asked)
        return None, threads
    if launcher == "submitit_local":  # it would start every job that it is given
        return share_cores(cores, jobs, threads=settings.cpus_per_task)
    return settings.get("array_parallelism"), execution.workers


def _collect(plan: Plan, task: CellJobs, deaths: dict[str, str]) -> None:
    for run in plan.runs:
        failure = _failure_path(task.out, run.run_id)
        if record := task.successor(run.run_id):
            plan.results.records[run.run_id] = record
        elif failure.exists():
            plan.fail(run.run_id, json.loads(failure.read_text()))
        elif run.run_id in deaths:
            plan.fail(run.run_id, deaths[run.run_id])


def _whole_record(out: Path, run_id: str) -> Record | None:
    try:
        return Record.read(record_path(out, run_id))
    except (FileNotFoundError, DamagedFileError):
        return None


def _failure_path(out: Path, run_id: str) -> Path:
    return out / "launcher" / "failures" / f"{run_id}.json"
