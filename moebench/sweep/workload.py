"""What a plan has to train, and for how long. A dry run lists it."""

from moebench.core.errors import counted
from moebench.core.messages import duration
from moebench.core.process import usable_cores
from moebench.core.text import printable
from moebench.report.cells import SPLIT_KEYS
from moebench.sweep.plan import Plan


def workload(plan: Plan) -> str:
    return f"{counted(len(plan.runs), 'run')} to train, {len(plan.stored)} in the store"


def estimate(plan: Plan) -> str:
    cores = counted(min(worker_count(plan), usable_cores()), "core")
    return f"about {duration(estimated_seconds(plan))} on {cores}"


def worker_count(plan: Plan) -> int:
    return min(plan.execution.workers or usable_cores(), len(plan.runs))


def seconds_by_run(plan: Plan) -> dict[str, float]:
    """Work that runs share is counted for the first of them."""
    firsts = {(r.family, r.seed): r.run_id for r in reversed(plan.runs) if r.shared_seconds}
    paying = set(firsts.values())
    return {r.run_id: r.seconds - r.shared_seconds * (r.run_id not in paying) for r in plan.runs}


def estimated_seconds(plan: Plan) -> float:
    costs = list(seconds_by_run(plan).values())
    return max(sum(costs) / min(worker_count(plan), usable_cores()), *costs)


def list_runs(plan: Plan, is_search: bool) -> None:
    if is_search:
        print("The settings are sound. A search chooses its runs as it goes, so none is listed.")
        return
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
