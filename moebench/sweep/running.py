"""Takes a checked sweep to its output folder: the stored runs, the new ones, and the report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import UserError
from moebench.core.log import Log
from moebench.report.analysis import analyses_of
from moebench.report.publish import publish
from moebench.report.write import write_report
from moebench.results.merge import warn_of_mixed_numerics
from moebench.results.ownership import refuse_foreign, write_ours
from moebench.results.run_files import read_saved
from moebench.results.store import write_run
from moebench.sweep.hydra import search
from moebench.sweep.hydra.callbacks import Callbacks
from moebench.sweep.hydra.grid import HydraJob, Sweep
from moebench.sweep.hydra.snapshot import snapshot_files
from moebench.sweep.plan import Plan
from moebench.sweep.reuse import take_over
from moebench.sweep.training import SweepTraining


@dataclass
class RunningSweep:
    sweep: Sweep
    plan: Plan
    callbacks: Callbacks
    command: str
    out: Path  # which the caller has claimed
    log: Log
    jobs: list[HydraJob] = field(default_factory=list)  # those that have been started

    def run(self, draw: bool) -> int:
        """Returns the exit status."""
        if name := self.sweep.hydra.log_name:
            self.log.write_to(self.out / name)
        self.callbacks.start(self.out)
        try:
            if self.sweep.hydra.is_search:
                self._search()
            else:
                self._train(self.sweep.jobs)
        except (KeyboardInterrupt, UserError):
            self._publish_so_far()
            raise
        status = publish(self.plan.results, self.out, draw)
        self.callbacks.end()
        return status

    def _train(self, jobs: Sequence[HydraJob]) -> SweepTraining:
        """Puts the plan and its stored runs in the output folder, and trains the others."""
        plan, out = self.plan, self.out
        is_reused = (out / "plan.json").exists()
        plan.results.commands[:] = [self.command]
        with messages.doing(f"Preparing {out}"):
            take_over(plan, out)
            self.jobs += jobs
            for run_id, kinds in plan.stored.items():
                saved = [read_saved(plan.execution.store, run_id, kind) for kind in kinds]
                files = {name: content for each in saved for name, content in each.items()}
                write_run(out, plan.results.records[run_id], files)
            plan.results.write_plan(out)
            write_ours(out, snapshot_files(self.sweep, self.jobs))
            if is_reused and plan.runs:  # a kill must not leave earlier tables beside this plan
                write_report(analyses_of(plan.results), out, draw=False)
        training = SweepTraining(self.sweep, plan, out, self.log)
        training.run(jobs, self.callbacks)
        return training

    def _search(self) -> None:
        self.plan, space = self.plan.restarted(), search.search_space(self.sweep)
        tried: list[tuple[float, str]] = []
        digits = ".6g" if self.sweep.cells[0].learner.task.is_regression else ".5f"

        def trials(jobs: list[HydraJob]) -> list[float | Exception]:
            self.plan.add([job.cell for job in jobs], self.sweep.search)
            jobs = [replace(job, cell=self.plan.settled(job.cell)) for job in jobs]
            refuse_foreign(self.out, self.plan.saved_files())
            training = self._train(jobs)
            losses = [training.mean_val_loss(job) for job in jobs]
            for job, loss in zip(jobs, losses, strict=True):
                chosen = [each for key, each in job.overrides.items() if key in space]
                overrides = " ".join(str(each) for each in chosen or job.overrides.values())
                if isinstance(loss, float):
                    tried.append((loss, overrides))
                    messages.tell(f"Mean val_loss {loss:{digits}} with {overrides}")
            return losses

        if result := search.search(self.sweep, trials):
            write_ours(self.out, {search.RESULT_FILE: result})
        if tried:
            loss, best = min(tried, key=lambda trial: trial[0])
            messages.tell(
                f"The best of {len(tried)} trials, by mean val_loss {loss:{digits}}: {best}"
            )

    def _publish_so_far(self) -> None:
        if not self.jobs:  # the folder still has its earlier plan
            return
        warn_of_mixed_numerics(self.plan.results)  # earlier results stand in for some runs
        with suppress(UserError):  # a full disk would only say so again
            publish(self.plan.results, self.out, draw=False)
        messages.tell("Finished runs are kept; the same command resumes.")
