"""What becomes of the results that an output folder already holds."""

import hashlib
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import counted
from moebench.results.folder import Results, record_path
from moebench.results.record import DamagedFileError
from moebench.results.store import files_digest, read_saved
from moebench.sweep.plan import Plan


def take_over(plan: Plan, out: Path) -> None:
    """Lets the folder's results stand in for runs that are trained again, and keeps the rest."""
    try:
        earlier = Results.read(out) if (out / "plan.json").exists() else Results([])
    except DamagedFileError:
        earlier = Results([])
    _set_aside(earlier, {entry.run_id for entry in plan.results.entries}, out)

    replaced = sum(
        bool(model := read_saved(out, run_id, "model")) and files_digest(model) != saved["files"]
        for run_id, record in plan.results.records.items()
        if (saved := record.details.get("model"))
    )
    replaced += sum(bool(read_saved(out, run.run_id, "model")) for run in plan.runs)
    if replaced:
        messages.tell(
            f"Note: this replaces {counted(replaced, 'saved model')} in {out / 'models'}, each "
            "once its successor is whole."
        )
    for run in plan.runs:
        if run.run_id in earlier.records:
            plan.results.records[run.run_id] = earlier.records[run.run_id]


def _set_aside(earlier: Results, planned: set[str], out: Path) -> None:
    """Records mean nothing without their plan, so one that loses runs moves to a subfolder."""
    if not (dropped := earlier.records.keys() - planned):
        return
    name = hashlib.sha256(" ".join(sorted(earlier.records)).encode()).hexdigest()[:8]
    folder = out / "earlier" / name
    for run_id, record in earlier.records.items():
        record.write(record_path(folder, run_id))
    earlier.write_plan(folder)
    has_models = any(read_saved(out, run_id, "model") for run_id in dropped)
    messages.tell(
        f"Note: this plan leaves out {counted(len(dropped), 'finished run')} that {out} held. "
        f"`moebench report` finds the earlier plan in {folder}."
        + f" Its saved models stay in {out / 'models'}."
        * has_models
    )
