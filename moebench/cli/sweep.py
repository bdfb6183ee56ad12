"""`moebench KEY=VALUE ...`: check, plan, train, report."""

import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import yaml

from moebench.cli import COMMANDS
from moebench.cli.outputs import new_folder, publish
from moebench.cli.reuse import take_over
from moebench.core import messages
from moebench.core.errors import UserError, counted
from moebench.core.text import printable
from moebench.engines.selection import candidates, check_choices, check_gpu
from moebench.report.tables.options import check_table_options
from moebench.report.write import report_files, write_report
from moebench.results.merge import warn_of_mixed_numerics
from moebench.results.ownership import check_writable, claimed, refuse_foreign, write_ours
from moebench.results.provenance import usable_cores
from moebench.results.store import Store, read_model, write_run
from moebench.sweep.arguments import Arguments
from moebench.sweep.composition import Sweep, composed_sweep
from moebench.sweep.plan import Plan, make_plan
from moebench.sweep.progress import Progress, duration
from moebench.sweep.rehearsal import rehearse
from moebench.sweep.scheduling import Runner, batches_of, interruptibly

_LONG_JOB_SECONDS = 60


def main(argv: list[str]) -> int:
    arguments = Arguments.parse(argv, COMMANDS)
    with composed_sweep(arguments) as sweep:
        if arguments.show_config:
            print(_settings_yaml(sweep), end="")
            return 0
        execution = sweep.execution
        store = Store(execution.store, messages.warn)
        plan = _checked_plan(sweep, store)
        plan.results.commands.append(shlex.join(["moebench", *argv]))
        draw = len({repr(entry.settings) for entry in plan.results.entries}) > 1
        files = _files_to_write(plan, sweep, draw)
        if execution.dry_run:
            if execution.out:
                refuse_foreign(execution.out, files)
            return _list_runs(plan, sweep)
        if plan.runs:
            check_writable("store", execution.store)
        out = execution.out or new_folder()
        with claimed(out, "out", files):
            _prepare_folder(plan, sweep, out)
            try:
                _train(plan, sweep, store, out)
            except (KeyboardInterrupt, UserError):
                warn_of_mixed_numerics(plan.results)  # earlier results stand in for some runs
                with suppress(UserError):  # a full disk would only say so again
                    publish(plan.results, out, draw=False)
                messages.tell("Finished runs are kept; the same command resumes.")
                raise
            return publish(plan.results, out, draw)


def _files_to_write(plan: Plan, sweep: Sweep, draw: bool) -> list[str]:
    """Raises if one of them is the sweep's own data, even one that an earlier sweep wrote."""
    files = ["plan.json", "settings.yaml", "records/", *report_files(plan.results, draw)]
    files += ["models/"] * sweep.execution.save_models + ["launcher/"] * (sweep.launcher != "basic")
    if out := sweep.execution.out:
        targets = {(out / name).resolve() for name in files}
        for path in {p for c in sweep.cells for p in (c.dataset.path, c.dataset.test_path) if p}:
            if Path(path).expanduser().resolve() in targets:
                raise UserError(f"out={out} would overwrite the data in {path}. Choose another.")
    return files


def _checked_plan(sweep: Sweep, store: Store) -> Plan:
    execution = sweep.execution
    learners = dict.fromkeys(cell.learner for cell in sweep.cells)
    check_choices(execution.engine, execution.device)
    # Slurm's nodes may have the GPU that this machine lacks; its jobs check for themselves.
    if sweep.launcher != "submitit_slurm":
        check_gpu(execution.device)
        for training in filter(None, (learner.training for learner in learners)):
            candidates(training, execution.engine, execution.device, 0)
    for note in dict.fromkeys([*sweep.notes, *(n for each in learners for n in each.notes())]):
        messages.tell(f"Note: {note}")
    if execution.save_models and not all(learner.training for learner in learners):
        messages.tell("Note: save_models keeps mixtures only; scikit-learn's would be pickles.")
    plan = make_plan(sweep.cells, execution, store, messages.tell)
    rehearse(plan.runs)
    check_table_options(execution.table, [entry.settings for entry in plan.results.entries])
    messages.warn_by_data_set(plan.results.warnings)
    if plan.runs or execution.dry_run:  # otherwise the report is about to say the same
        for reason in dict.fromkeys(e.failure for e in plan.results.entries if e.failure):
            messages.warn(reason)
    return plan


def _list_runs(plan: Plan, sweep: Sweep) -> int:
    entries = plan.results.entries
    keys = dict.fromkeys(key for entry in entries for key in entry.settings if key != "protocol")
    shown = [
        key
        for key in keys
        if key in ("dataset", "model", "epsilon")
        or len({repr(entry.settings[key]) for entry in entries if key in entry.settings}) > 1
    ]
    for entry in entries:
        is_stored = entry.run_id in plan.stored
        state = "no data" if entry.failure else "stored" if is_stored else "to train"
        words = [f"{key}={entry.settings[key]}" for key in shown if key in entry.settings]
        print(
            printable(f"{state:<8} {entry.run_id or '-':<20} {' '.join(words)} seed={entry.seed}")
        )
    print(f"{_workload(plan)}; {_estimate(plan, sweep)}." if plan.runs else f"{_workload(plan)}.")
    return 0


def _prepare_folder(plan: Plan, sweep: Sweep, out: Path) -> None:
    """Puts the plan and the stored runs in the output folder."""
    execution, is_reused = sweep.execution, (out / "plan.json").exists()
    take_over(plan, out)
    for run_id, with_model in plan.stored.items():
        model = read_model(execution.store, run_id) if with_model else {}
        write_run(out, plan.results.records[run_id], model)
    plan.results.write_plan(out)
    write_ours(out, {"settings.yaml": _settings_yaml(sweep)})
    if is_reused and plan.runs:  # a kill must not leave an earlier plan's tables beside this plan
        write_report(plan.results, out, draw=False)


def _train(plan: Plan, sweep: Sweep, store: Store, out: Path) -> None:
    """Puts the records and failures in the plan, even when interrupted."""
    if not plan.runs:
        messages.tell(f"{_workload(plan)}.")
        return
    if _seconds(plan, sweep) > _LONG_JOB_SECONDS:
        is_slow = any(run.cell.learner.model.name == "paper" for run in plan.runs)
        hint = " model=tuned is much quicker than the paper's protocol." if is_slow else ""
        messages.tell(f"Estimated time: {_estimate(plan, sweep)}.{hint}")
    execution, workers = sweep.execution, _workers(plan, sweep)
    costs = {run.run_id: run.seconds for run in plan.runs}
    if sweep.launcher != "basic":
        from moebench.sweep.launchers import launch

        messages.tell(f"{_workload(plan)}, through the {sweep.launcher} launcher.")
        with Progress(costs, messages.console()).shown() as progress:
            launch(plan, sweep.launcher, sweep.config, execution, out, progress)
        return

    runner = None
    try:
        batches = interruptibly(
            lambda: batches_of(plan.runs, execution, workers, messages.warn),
            lambda: messages.tell("Preparing the engine. A kernel is compiled once, then cached."),
        )
        engines = dict.fromkeys(f"{batch.engine} on {batch.device}" for batch in batches)
        messages.tell(
            f"{_workload(plan)}. Engine: {', '.join(engines)}; {counted(workers, 'worker')}."
        )
        with Progress(costs, messages.console()).shown() as progress:
            runner = Runner(execution, store, out, progress)
            runner.run(batches, workers)
    finally:
        if runner:
            plan.results.records.update(runner.records)
            for run_id, reason in dict(runner.failures).items():
                plan.fail(run_id, reason)


def _workers(plan: Plan, sweep: Sweep) -> int:
    return min(sweep.execution.workers or usable_cores(), len(plan.runs))


def _seconds(plan: Plan, sweep: Sweep) -> float:
    costs = [run.seconds for run in plan.runs]
    return max(sum(costs) / min(_workers(plan, sweep), usable_cores()), *costs)


def _estimate(plan: Plan, sweep: Sweep) -> str:
    cores = counted(min(_workers(plan, sweep), usable_cores()), "core")
    return f"about {duration(_seconds(plan, sweep))} on {cores}"


def _workload(plan: Plan) -> str:
    return f"{counted(len(plan.runs), 'run')} to train, {len(plan.stored)} in the store"


def _settings_yaml(sweep: Sweep) -> str:
    cells = [
        {"dataset": cell.dataset.label, **cell.learner.values(), **cell.learner.columns()}
        | cell.dataset.as_columns()
        | cell.metric_columns()
        | {"test_size": cell.test_size, "seed": cell.seeds.start, "runs": len(cell.seeds)}
        for cell in sweep.cells
    ]
    common = {k: str(v) if isinstance(v, Path) else v for k, v in asdict(sweep.execution).items()}
    return yaml.safe_dump({**common, "cells": cells}, sort_keys=False, allow_unicode=True)
