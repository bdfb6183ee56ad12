"""`dry_run=true`: lists a plan's runs, and trains none."""

from moebench.core.text import printable
from moebench.report.cells import SPLIT_KEYS
from moebench.sweep.plan import Plan
from moebench.sweep.training import estimate, workload


def list_runs(plan: Plan, is_search: bool) -> int:
    if is_search:
        print("The settings are sound. A search chooses its runs as it goes, so none is listed.")
        return 0
    entries = plan.results.entries
    cells = list({id(entry.settings): entry.settings for entry in entries}.values())
    shown = [
        key
        for key in dict.fromkeys(key for cell in cells for key in cell if key != "protocol")
        if key in ("dataset", "model", "epsilon")
        or len({repr(cell.get(key)) for cell in cells if key in cell or key in SPLIT_KEYS}) > 1
    ]
    names = {id(c): printable(" ".join(f"{k}={c[k]}" for k in shown if k in c)) for c in cells}
    lines = []
    for entry in entries:
        is_stored = entry.run_id in plan.stored
        state = "no data" if entry.failure else "stored" if is_stored else "to train"
        lines.append(f"{state:<8} {entry.run_id or '-':<20} {names[id(entry.settings)]}")
        lines[-1] += f" seed={entry.seed}"
    total = f"{workload(plan)}; {estimate(plan)}." if plan.runs else f"{workload(plan)}."
    print("\n".join([*lines, total]))
    return 0
