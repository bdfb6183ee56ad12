"""A sweep from its command line to its report: check, plan, train, publish."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import UserError
from moebench.core.log import Log
from moebench.report.analysis import Analysis
from moebench.report.publish import new_folder, publish
from moebench.report.write import report_files, write_report
from moebench.results.merge import warn_of_mixed_numerics
from moebench.results.ownership import check_writable, claimed, refuse_foreign, write_ours
from moebench.results.run_files import read_saved
from moebench.results.store import Store, write_run
from moebench.sweep.dry_run import list_runs
from moebench.sweep.hydra import inspection, search
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.callbacks import Callbacks
from moebench.sweep.hydra.grid import HydraJob, Sweep
from moebench.sweep.hydra.snapshot import snapshot_files, snapshot_names
from moebench.sweep.hydra.state import initialised
from moebench.sweep.plan import Plan
from moebench.sweep.preflight import check_sweep
from moebench.sweep.reuse import take_over
from moebench.sweep.training import SweepTraining


def execute(arguments: Arguments) -> tuple[int, Path | None]:
    """Returns the exit status, and the output folder if there is one."""
    with initialised(arguments.folders):
        if arguments.only_prints:
            return inspection.answer(arguments), None
        with messages.doing("Composing the settings"):
            sweep = Sweep.compose(arguments)
        with sweep.hydra.applied(arguments.command) as log:
            return _Command(sweep, arguments.command).execute(log)


class _Command:
    def __init__(self, sweep: Sweep, command: str) -> None:
        self.sweep, self.execution, self.command = sweep, sweep.execution, command
        self.is_search = sweep.hydra.is_search
        self.callbacks = Callbacks(sweep)
        self.plan = Plan(self.execution, Store(self.execution.store, messages.warn), messages.tell)
        self.jobs: list[HydraJob] = []  # those that have been started

    def execute(self, log: Log) -> tuple[int, Path | None]:
        check_sweep(self.sweep, self.plan)
        entries, out = self.plan.results.entries, self.execution.out
        draw = self.is_search or any(entry.settings != entries[0].settings for entry in entries)
        files = self._files_to_write(draw)
        if self.execution.dry_run:
            if out:
                refuse_foreign(out, files)
            return list_runs(self.plan, self.is_search), None
        if self.plan.runs:
            check_writable("store", self.execution.store)
        out = out or new_folder()
        with claimed(out, "out", files):
            if name := self.sweep.hydra.log_name:
                log.write_to(out / name)
            self.callbacks.start(out)
            try:
                if self.is_search:
                    self._search(out, log)
                else:
                    self._carry_out(self.sweep.jobs, out, log)
            except (KeyboardInterrupt, UserError):
                self._keep_what_there_is(out)
                raise
            status = publish(self.plan.results, out, draw)
            self.callbacks.end()
        return status, out

    def _files_to_write(self, draw: bool) -> list[str]:
        """Raises if one of them is the sweep's own data, even one that an earlier sweep wrote."""
        sweep, hydra = self.sweep, self.sweep.hydra
        files = ["plan.json", "records/", *snapshot_names(sweep), *filter(None, [hydra.log_name])]
        files += report_files(self.plan.results, draw) + [search.RESULT_FILE] * self.is_search
        files += ["models/"] * self.execution.save_models
        files += ["predictions/"] * self.execution.save_predictions
        files += self.plan.saved_files()
        files += ["launcher/"] * (hydra.launcher != "basic")
        if out := self.execution.out:
            targets = {(out / name).resolve() for name in files}
            paths = {path for c in sweep.cells for path in (c.dataset.path, c.dataset.test_path)}
            for path in filter(None, paths):
                if Path(path).expanduser().resolve() in targets:
                    raise UserError(
                        f"out={out} would overwrite the data in {path}. Choose another."
                    )
        return files

    def _carry_out(self, jobs: Sequence[HydraJob], out: Path, log: Log) -> SweepTraining:
        """Puts the plan and its stored runs in the output folder, and trains the others."""
        plan, is_reused = self.plan, (out / "plan.json").exists()
        plan.results.commands[:] = [self.command]
        with messages.doing(f"Preparing {out}"):
            take_over(plan, out)
            self.jobs += jobs
            for run_id, kinds in plan.stored.items():
                saved = [read_saved(self.execution.store, run_id, kind) for kind in kinds]
                files = {name: content for each in saved for name, content in each.items()}
                write_run(out, plan.results.records[run_id], files)
            plan.results.write_plan(out)
            write_ours(out, snapshot_files(self.sweep, self.jobs))
            if is_reused and plan.runs:  # a kill must not leave earlier tables beside this plan
                write_report(Analysis(plan.results), out, draw=False)
        training = SweepTraining(self.sweep, plan, out, log)
        training.run(jobs, self.callbacks)
        return training

    def _search(self, out: Path, log: Log) -> None:
        self.plan, space = self.plan.restarted(), search.search_space(self.sweep)
        tried: list[tuple[float, str]] = []

        def trials(jobs: list[HydraJob]) -> list[float | Exception]:
            self.plan.add([job.cell for job in jobs], {"search": self.sweep.hydra.sweeper})
            refuse_foreign(out, self.plan.saved_files())
            training = self._carry_out(jobs, out, log)
            losses = [training.mean_val_loss(job) for job in jobs]
            for job, loss in zip(jobs, losses, strict=True):
                chosen = [each for key, each in job.overrides.items() if key in space]
                words = " ".join(each.word for each in chosen or job.overrides.values())
                if isinstance(loss, float):
                    tried.append((loss, words))
                    messages.tell(f"Mean val_loss {loss:.5f} with {words}")
            return losses

        if result := search.search(self.sweep, trials):
            write_ours(out, {search.RESULT_FILE: result})
        if tried:
            loss, words = min(tried, key=lambda trial: trial[0])
            messages.tell(f"The best of {len(tried)} trials, by mean val_loss {loss:.5f}: {words}")

    def _keep_what_there_is(self, out: Path) -> None:
        if not self.jobs:  # the folder still has its earlier plan
            return
        warn_of_mixed_numerics(self.plan.results)  # earlier results stand in for some runs
        with suppress(UserError):  # a full disk would only say so again
            publish(self.plan.results, out, draw=False)
        messages.tell("Finished runs are kept; the same command resumes.")
