"""`moebench KEY=VALUE ...`: check, plan, train, report."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.utils import env_override

from moebench.cli import COMMANDS, inspection
from moebench.cli.outputs import new_folder, publish
from moebench.cli.reuse import take_over
from moebench.cli.training import SweepTraining
from moebench.core import messages
from moebench.core.errors import UserError
from moebench.core.log import Log, logged
from moebench.learners.base import Learner
from moebench.report.analysis import Analysis
from moebench.report.cells import cells_of
from moebench.report.selection import check_select, selection_hint
from moebench.report.tables.options import check_table_options
from moebench.report.write import report_files, write_report
from moebench.results.merge import warn_of_mixed_numerics
from moebench.results.ownership import check_writable, claimed, refuse_foreign, write_ours
from moebench.results.run_files import read_saved
from moebench.results.store import Store, write_run
from moebench.sweep import search
from moebench.sweep.arguments import Arguments
from moebench.sweep.callbacks import Callbacks
from moebench.sweep.grid import Job, Sweep
from moebench.sweep.hydra_state import initialised
from moebench.sweep.plan import Plan
from moebench.sweep.rehearsal import rehearse
from moebench.sweep.snapshot import snapshot_files, snapshot_names


def main(argv: list[str]) -> int:
    return execute(Arguments.parse(argv, COMMANDS))[0]


def execute(arguments: Arguments) -> tuple[int, Path | None]:
    """Returns the exit status, and the output folder if there is one."""
    with initialised(arguments.folders):
        if arguments.only_prints:
            return inspection.answer(arguments), None
        with messages.doing("Composing the settings"):
            sweep = Sweep.compose(arguments)
        hydra = sweep.hydra
        with env_override(hydra.environment), logged(arguments.command, hydra.verbose) as log:
            return _Command(sweep, arguments.command).execute(log)


class _Command:
    def __init__(self, sweep: Sweep, command: str) -> None:
        self.sweep, self.execution, self.command = sweep, sweep.execution, command
        self.is_search = sweep.hydra.sweeper != "basic"
        self.callbacks = Callbacks(sweep)
        self.plan = Plan(self.execution, Store(self.execution.store, messages.warn), messages.tell)
        self.jobs: list[Job] = []  # those that have been started

    def execute(self, log: Log) -> tuple[int, Path | None]:
        self._check()
        entries, out = self.plan.results.entries, self.execution.out
        draw = self.is_search or any(entry.settings != entries[0].settings for entry in entries)
        files = self._files_to_write(draw)
        if self.execution.dry_run:
            if out:
                refuse_foreign(out, files)
            return inspection.list_runs(self.plan, self.is_search), None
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

    def _check(self) -> None:
        sweep, execution, plan = self.sweep, self.execution, self.plan
        if self.is_search:
            search.search_space(sweep)
        learners = dict.fromkeys(cell.learner for cell in sweep.cells)
        self._check_engine(learners)
        for note in dict.fromkeys([*sweep.notes, *(n for each in learners for n in each.notes())]):
            messages.tell(f"Note: {note}")
        if execution.save_models and not all(learner.training for learner in learners):
            messages.tell("Note: save_models keeps mixtures only; scikit-learn's would be pickles.")
        plan.add(sweep.cells)
        self._check_engine(run.learner for run in plan.runs)  # now that the classes are known
        rehearse(plan.runs)
        self._check_report()
        messages.warn_by_data_set(plan.results.warnings)
        if plan.runs or execution.dry_run:  # otherwise the report is about to say the same
            for reason in dict.fromkeys(e.failure for e in plan.results.entries if e.failure):
                messages.warn(reason)

    def _check_report(self) -> None:
        results, cells = self.plan.results, cells_of(self.plan.results)
        check_select(results.select, cells)
        functions = {m.name: m.component.value for cell in self.sweep.cells for m in cell.metrics}
        settings = [entry.settings for entry in results.entries]
        check_table_options(results.table, settings, functions, results.select)
        if not (results.select or self.is_search) and (hint := selection_hint(cells)):
            messages.tell(f"Note: {hint}")

    def _check_engine(self, learners: Iterable[Learner]) -> None:
        engine, device = self.execution.engine, self.execution.device
        if engine == "auto" and device in ("auto", "cpu"):  # nothing to refuse, so spare torch
            return
        with messages.doing("Loading torch"):
            from moebench.engines.selection import candidates, check_choices, check_gpu

        check_choices(engine, device)
        # Slurm's nodes may have the GPU that this machine lacks; its jobs check for themselves.
        if self.sweep.hydra.launcher != "submitit_slurm":
            check_gpu(device)
            for training in filter(None, {learner.training for learner in learners}):
                candidates(training, engine, device, 0)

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

    def _carry_out(self, jobs: Sequence[Job], out: Path, log: Log) -> SweepTraining:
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

        def trials(jobs: list[Job]) -> list[float | Exception]:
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
