"""Trains a plan's runs, here or through a launcher, and says what it is doing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from moebench.core import messages, process
from moebench.core.errors import UserError, counted
from moebench.core.log import Log
from moebench.report.cells import cells_of
from moebench.report.frames import summary_of
from moebench.sweep.hydra.callbacks import Callbacks
from moebench.sweep.hydra.grid import HydraJob, Sweep
from moebench.sweep.hydra.launchers import launch
from moebench.sweep.plan import Plan, Run
from moebench.sweep.progress import Progress
from moebench.sweep.workload import (
    estimate,
    estimated_seconds,
    seconds_by_run,
    worker_count,
    workload,
)

_LONG_JOB_SECONDS = 60
Trainer = Callable[[Sequence[Run], Progress], None]


class SweepTraining:
    """Puts the records and failures in the plan, even when interrupted."""

    def __init__(self, sweep: Sweep, plan: Plan, out: Path, log: Log) -> None:
        self.sweep, self.plan, self.out, self.log = sweep, plan, out, log
        self.is_local = sweep.hydra.launcher == "basic"

    def run(self, jobs: Sequence[HydraJob], callbacks: Callbacks) -> None:
        # Callbacks may rely on one job's ending before the next starts, as under Hydra's launcher.
        rounds = [[job] for job in jobs] if callbacks and self.is_local else [list(jobs)]
        runs_of: dict[Any, list[Run]] = {}
        for run in self.plan.runs:
            runs_of.setdefault(run.cell if len(rounds) > 1 else None, []).append(run)
        train = self._trainer()
        with Progress(seconds_by_run(self.plan), messages.console()).shown() as progress:
            for some in rounds:
                for job in some:
                    callbacks.start_job(job, self.run)
                if runs := runs_of.pop(some[0].cell if len(rounds) > 1 else None, None):
                    train(runs, progress)
                for job in some if callbacks else ():
                    callbacks.end_job(job, self._failure(job) or self._summary(job))

    def mean_val_loss(self, job: HydraJob) -> float | Exception:
        """A mean of only some runs could not be compared with the others."""
        return self._failure(job, of_any_run=True) or float(self._summary(job)["val_loss_mean"])

    def _summary(self, job: HydraJob) -> dict[str, Any]:
        return summary_of(self.plan.results_of(job.cell))

    def _failure(self, job: HydraJob, of_any_run: bool = False) -> UserError | None:
        cells = cells_of(self.plan.results_of(job.cell))
        reasons = [why for cell in cells for _, why in cell.failures()]
        is_failed = reasons and (of_any_run or not any(cell.records for cell in cells))
        return UserError(reasons[0]) if is_failed else None

    def _trainer(self) -> Trainer:
        plan = self.plan
        if not plan.runs:
            messages.tell(f"{workload(plan)}.")
            return lambda runs, progress: None
        if estimated_seconds(plan) > _LONG_JOB_SECONDS:
            is_slow = any(run.cell.learner.model.name == "paper" for run in plan.runs)
            hint = " model=tuned is much quicker than the paper's protocol." if is_slow else ""
            messages.tell(f"Estimated time: {estimate(plan)}.{hint}")
        return self._in_threads() if self.is_local else self._through_launcher()

    def _through_launcher(self) -> Trainer:
        messages.tell(f"{workload(self.plan)}, through the {self.sweep.hydra.launcher} launcher.")
        return lambda runs, progress: launch(self.plan, self.sweep, self.out, progress, self.log)

    def _in_threads(self) -> Trainer:
        plan, execution, workers = self.plan, self.plan.execution, worker_count(self.plan)
        with messages.doing("Loading torch"):
            from moebench.sweep.scheduling import Runner, groups_of

        with messages.doing("Preparing the engine; a kernel is compiled once, and then cached"):
            groups = process.interruptibly(
                lambda: groups_of(plan.runs, execution, workers, messages.warn)
            )
        engines = dict.fromkeys(f"{group.engine} on {group.device}" for group in groups)
        messages.tell(
            f"{workload(plan)}. Engine: {', '.join(engines)}; {counted(workers, 'worker')}."
        )

        def train(runs: Sequence[Run], progress: Progress) -> None:
            is_all, runner = len(runs) == len(plan.runs), Runner(plan, self.out, progress)
            try:
                some = groups if is_all else groups_of(runs, execution, workers, lambda _: None)
                runner.run(some, workers)
            finally:
                plan.results.records.update(runner.records)
                for run_id, reason in dict(runner.failures).items():
                    plan.fail(run_id, reason)

        return train
