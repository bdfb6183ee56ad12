"""The checks of a whole sweep, before any of it trains."""

from collections.abc import Iterable
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import UserError
from moebench.data.robust import NOT_ROBUST
from moebench.learners.notes import notes
from moebench.report.cells import cells_of
from moebench.report.selection import check_select, selection_hint
from moebench.report.table_checks import check_table_options
from moebench.report.write import report_files
from moebench.results.folder import Results
from moebench.results.store import Store
from moebench.settings.learner import LearnerSettings
from moebench.sweep.hydra import search
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.snapshot import snapshot_names
from moebench.sweep.plan import Plan
from moebench.sweep.rehearsal import rehearse


def checked_plan(sweep: Sweep) -> Plan:
    """Raises for a user's mistake."""
    execution = sweep.execution
    sweep.refuse_unheeded()
    if sweep.hydra.is_search:
        search.search_space(sweep)
    plan = Plan(execution, Store(execution.store, messages.warn), messages.tell)
    _check_engine(sweep, ())  # before the data, which may be slow to load
    plan.load(sweep.cells)
    sweep.settle(plan.settled)
    learners = dict.fromkeys(cell.learner for cell in sweep.cells)
    _check_engine(sweep, learners)
    about_learners = (note for each in learners for note in notes(each))
    for note in dict.fromkeys([*sweep.notes, *sweep.ignored_keys(), *about_learners]):
        messages.tell(f"Note: {note}")
    for cell in sweep.cells:
        if not (cell.splitting.test_size or cell.learner.can_be_saved):
            model = cell.learner.model
            name = (
                f".members=[{','.join(model.members)}]"
                if cell.learner.members
                else f"={model.name}"
            )
            raise UserError(
                f"test_size=0 is for saving a model, but model{name} cannot be saved. "
                "Choose a mixture, such as model=tuned or model=linear."
            )
    if execution.save_models and any(learner.is_rival for learner in learners):
        messages.tell("Note: save_models keeps mixtures only; scikit-learn's would be pickles.")
    if execution.save_models and any(learner.members for learner in learners):
        messages.tell("Note: save_models keeps mixtures only, and no combination of named members.")
    plan.add(sweep.cells, sweep.search)
    _check_engine(sweep, (run.learner for run in plan.runs))  # now that the classes are known
    if "model.robust_features" in sweep.composer.typed:
        for name in {
            r.cell.dataset.label: 0 for r in plan.runs if not r.data.template.can_be_robust
        }:
            messages.tell(f"Note: {name}: model.robust_features {NOT_ROBUST}")
    rehearse(plan.runs)
    _check_report(sweep, plan.results)
    messages.warn_by_data_set(plan.results.warnings)
    if plan.runs or execution.dry_run:  # otherwise the report is about to say the same
        for reason in dict.fromkeys(e.failure for e in plan.results.entries if e.failure):
            messages.warn(reason)
    return plan


def files_to_write(sweep: Sweep, plan: Plan, draw: bool) -> list[str]:
    """Raises if one of them is the sweep's own data, even one that an earlier sweep wrote."""
    hydra, execution = sweep.hydra, sweep.execution
    files = ["plan.json", "records/", *snapshot_names(sweep), *filter(None, [hydra.log_name])]
    files += report_files(plan.results, draw) + [search.RESULT_FILE] * hydra.is_search
    files += ["models/"] * execution.save_models
    files += ["predictions/"] * execution.save_predictions
    files += plan.saved_files()
    files += ["launcher/"] * (hydra.launcher != "basic")
    if out := execution.out:
        targets = {(out / name).resolve() for name in files}
        paths = {path for c in sweep.cells for path in (c.dataset.path, c.dataset.test_path)}
        for path in filter(None, paths):
            if Path(path).expanduser().resolve() in targets:
                raise UserError(f"out={out} would overwrite the data in {path}. Choose another.")
    return files


def _check_report(sweep: Sweep, results: Results) -> None:
    cells = cells_of(results)
    check_select(results.select, cells)
    functions = {m.name: m.component.value for cell in sweep.cells for m in cell.metrics}
    settings = [entry.settings for entry in results.entries]
    check_table_options(results.table, settings, functions, results.select)
    if not (results.select or sweep.hydra.is_search) and (hint := selection_hint(cells)):
        messages.tell(f"Note: {hint}")


def _check_engine(sweep: Sweep, learners: Iterable[LearnerSettings]) -> None:
    engine, device = sweep.execution.engine, sweep.execution.device
    if engine == "auto" and device in ("auto", "cpu"):  # nothing to refuse, so spare torch
        return
    with messages.doing("Loading torch"):
        from moebench.engines.selection import candidates, check_choices, check_gpu

    check_choices(engine, device)
    # Slurm's nodes may have the GPU that this machine lacks; its jobs check for themselves.
    if sweep.hydra.launcher != "submitit_slurm":
        check_gpu(device)
        for learner in dict.fromkeys(part for each in learners for part in each.mixtures):
            candidates(learner, engine, device, 0)
