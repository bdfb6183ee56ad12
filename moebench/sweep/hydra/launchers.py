"""Hands a plan to one of Hydra's launchers: a job for each cell, through the same runner."""

import copy
import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict

from moebench.core import process
from moebench.core.errors import UserError
from moebench.core.log import Log
from moebench.core.process import usable_cores
from moebench.core.text import literal
from moebench.settings.execution import Execution
from moebench.sweep.cell import Cell
from moebench.sweep.hydra.errors import user_error
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.state import NO_LOGGING, plugin_context
from moebench.sweep.hydra.task_function import (
    VISIBLE_GPUS,
    TaskFunction,
    failure_path,
    whole_record,
)
from moebench.sweep.plan import Plan
from moebench.sweep.progress import Progress

_LOCAL = ("joblib", "submitit_local")


def launch(plan: Plan, sweep: Sweep, out: Path, progress: Progress, log: Log) -> None:
    """Returns once the jobs have ended, with their records and failures in the plan."""
    cells: dict[Cell, set[str]] = defaultdict(set)
    for run in plan.runs:
        cells[run.cell].add(run.run_id)
        failure_path(out, run.run_id).unlink(missing_ok=True)
    launcher, execution = sweep.hydra.launcher, plan.execution
    config = _for_launcher(sweep.config, out)
    at_once, workers = _fit_to_machine(launcher, config, len(cells), execution)
    is_local = launcher in _LOCAL
    if is_local and execution.device == "auto" and execution.engine != "triton":
        # Each job would find its few cores outdone by the GPU, and all would queue for that one.
        execution = replace(execution, device="cpu")
    # submitit_local hides every GPU from a job that asks for none.
    hides_gpus = launcher == "submitit_local" and config.hydra.launcher.gpus_per_node is None
    task = TaskFunction(
        list(cells.items()),
        execution,
        out.resolve(),
        workers,
        {run.run_id: whole_record(out, run.run_id) for run in plan.runs},
        os.getpid() if is_local else None,
        {k: v for k, v in os.environ.items() if k == VISIBLE_GPUS} if hides_gpus else None,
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
        raise UserError(f"The {launcher} launcher cannot start. {user_error(error)}") from error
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


def _collect(plan: Plan, task: TaskFunction, deaths: dict[str, str]) -> None:
    for run in plan.runs:
        failure = failure_path(task.out, run.run_id)
        if record := task.successor(run.run_id):
            plan.results.records[run.run_id] = record
        elif failure.exists():
            plan.fail(run.run_id, json.loads(failure.read_text()))
        elif run.run_id in deaths:
            plan.fail(run.run_id, deaths[run.run_id])
