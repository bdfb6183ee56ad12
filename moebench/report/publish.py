"""What the commands that fill an output folder share."""

import datetime
import itertools
import shlex
from collections import Counter
from pathlib import Path

from rich.console import Console

from moebench.core import messages
from moebench.core.errors import counted
from moebench.report.analysis import analyses_of
from moebench.report.tables.terminal import print_summary
from moebench.report.write import Style, write_report
from moebench.results.folder import Results
from moebench.results.ownership import check_writable


def new_folder() -> Path:
    """A folder under outputs/ that no other process has been given."""
    check_writable("out", Path("outputs"))
    stamp = datetime.datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        folder = Path("outputs", stamp if number == 1 else f"{stamp}_{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def publish(results: Results, out: Path, draw: bool, style: Style = None) -> int:
    """Write the report and print its table. Returns the exit status: 1 if a run is missing."""
    results.write_plan(out)
    analyses = analyses_of(results)
    try:  # the table first, as figures take a while; but a fault in printing must not cost them
        if results.records:
            print_summary(analyses, Console(force_jupyter=False))
            for analysis in analyses:
                messages.warn_by_data_set(analysis.warnings)
    finally:
        messages.start_clock()
        with messages.doing("Writing the tables" + " and drawing the figures" * draw):
            write_report(analyses, out, draw, style)
    for analysis in analyses:
        column, run = analysis.metric.column, f"{analysis.task} run".strip()
        finished = [cell for cell in analysis.cells if cell.records]
        has_train_line = analysis.metric.on_training_rows and results.table.style != "compact"
        finished = [cell for cell in finished if cell.has_test_rows or not has_train_line]
        if finished and not any(cell.values(column) for cell in finished):
            messages.warn(
                f"No {run} has {column}, so the table is empty. Choose another table.metric."
            )
    reasons = Counter(why for each in analyses for c in each.planned for _, why in c.failures())
    for reason, count in reasons.items():
        messages.error(f"{counted(count, 'run')} missing (see failures.csv). {reason}")
    if not results.records:
        messages.tell(f"No run finished; the plan is in {out}.")
    elif draw:
        messages.tell(f"Results are in {out}; open {out / 'report.html'}.")
    else:
        messages.tell(f"Results are in {out}. For figures: moebench report {shlex.quote(str(out))}")
    if any(not c.has_test_rows and c.records for each in analyses for c in each.planned):
        messages.tell(f"To predict: moebench predict {shlex.quote(str(out))} FILE --out ANSWERS")
    return 1 if reasons else 0
