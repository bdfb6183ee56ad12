"""A sweep from its command line to its report: compose, check, and then list or run it."""

from contextlib import ExitStack
from pathlib import Path

from moebench.core import messages
from moebench.core.log import Log
from moebench.report.publish import new_folder
from moebench.results.ownership import check_writable, claimed, refuse_foreign
from moebench.sweep.hydra import inspection
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.callbacks import Callbacks
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.state import initialised
from moebench.sweep.preflight import checked_plan, files_to_write
from moebench.sweep.workload import list_runs


def execute(arguments: Arguments) -> tuple[int, Path | None]:
    """Returns the exit status, and the output folder if there is one."""
    with initialised(arguments.folders, arguments.config_name), ExitStack() as stack:
        if arguments.only_prints:
            inspection.answer(arguments)
            return 0, None
        with messages.doing("Composing the settings"):
            sweep = Sweep.without_cells(arguments)
            log = stack.enter_context(sweep.hydra.applied(arguments.command))
            sweep.add_cells()
        return _check_and_run(sweep, arguments.command, log)


def _check_and_run(sweep: Sweep, command: str, log: Log) -> tuple[int, Path | None]:
    execution, callbacks = sweep.execution, Callbacks(sweep)
    plan = checked_plan(sweep)
    entries = plan.results.entries
    draw = sweep.hydra.is_search or any(each.settings != entries[0].settings for each in entries)
    files = files_to_write(sweep, plan, draw)
    if execution.dry_run:
        if execution.out:
            refuse_foreign(execution.out, files)
        list_runs(plan, sweep.hydra.is_search)
        return 0, None

    from moebench.sweep.running import RunningSweep  # a dry run is quicker without it

    if plan.runs:
        check_writable("store", execution.store)
    out = execution.out or new_folder()
    with claimed(out, "out", files):
        return RunningSweep(sweep, plan, callbacks, command, out, log).run(draw), out
