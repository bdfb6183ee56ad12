"""What becomes of the results that an output folder already holds."""

from pathlib import Path

from moebench.core import messages
from moebench.core.digests import digest
from moebench.core.errors import counted
from moebench.results.folder import Results, record_path
from moebench.results.ownership import claim_saved
from moebench.results.record import DamagedFileError
from moebench.results.run_files import files_digest, read_saved
from moebench.sweep.plan import Plan


def take_over(plan: Plan, out: Path) -> None:
    """Lets the folder's results stand in for runs that are trained again, and keeps the rest."""
    try:
        earlier = Results.read(out) if (out / "plan.json").exists() else Results([])
    except DamagedFileError:
        earlier = Results([])
    # Were its successor to fail, such a record would pass for the edited component's.
    outdated = {
        run.run_id
        for run in plan.runs
        if (record := earlier.records.get(run.run_id)) and plan.inputs[run.run_id].objection(record)
    }
    _set_aside(earlier, {entry.run_id for entry in plan.results.entries}, outdated, out)
    for run_id in outdated:
        claim_saved(out, run_id, {})
        record_path(out, run_id).unlink()
        del earlier.records[run_id]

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


def _set_aside(earlier: Results, planned: set[str], outdated: set[str], out: Path) -> None:
    """Records mean nothing without their plan, so one that loses runs moves to a subfolder."""
    if not (dropped := earlier.records.keys() - planned | outdated):
        return
    name = digest(sorted(record.as_json() for record in earlier.records.values()))[:8]
    folder = out / "earlier" / name
    for run_id, record in earlier.records.items():
        record.write(record_path(folder, run_id))
    earlier.write_plan(folder)
    has_models = any(read_saved(out, run_id, "model") for run_id in dropped - outdated)
    messages.tell(
        f"Note: this plan {'replaces' if dropped == outdated else 'leaves out'} "
        f"{counted(len(dropped), 'finished run')} that {out} held. "
        f"`moebench report` finds the earlier plan in {folder}."
        + f" Its saved models stay in {out / 'models'}."
        * has_models
    )
