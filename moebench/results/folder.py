"""An output folder's plan and records: all that a report needs, with no store."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from moebench.core.errors import UserError
from moebench.results.ownership import write_ours
from moebench.results.record import DamagedFileError, Record, as_json, read_json
from moebench.results.upgrade import judged_today, with_later_keys
from moebench.settings.table import TableSettings

PLAN_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    """One planned run.

    `settings` is flat and holds only the keys that apply: "dataset" and "model" (their names),
    "epsilon" (a float or "inf"; absent for baselines and `aggregate`), "test_size",
    "bounds.delta", "model.experts", "train.lr", "dataset.path" and so on.
    """

    run_id: str  # empty where the data could not be had
    data_id: str  # digest of the data's content; likewise
    seed: int
    settings: dict[str, Any]
    failure: str = ""


@dataclass
class Results:
    """A plan, and the records of those of its runs that finished."""

    entries: list[Entry]
    records: dict[str, Record] = field(default_factory=dict)  # by run_id
    commands: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)  # by data set
    table: TableSettings = field(default_factory=TableSettings)
    select: tuple[str, ...] = ()  # the keys whose values `val_loss` chooses

    def write_plan(self, folder: Path) -> None:
        usual = asdict(TableSettings())
        plan = {
            "commands": self.commands,
            "table": {k: value for k, value in asdict(self.table).items() if value != usual[k]},
            "select": self.select,
            "warnings": self.warnings,
            "entries": [asdict(entry) for entry in self.entries],
        }
        write_ours(folder, {"plan.json": as_json(PLAN_FORMAT, plan)})

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """A folder's results. A run whose record is absent or damaged comes back as a failure."""
        path = folder / "plan.json"
        if not path.is_file():
            raise UserError(f"{folder} is not a moebench output folder: it has no plan.json.")
        plan = read_json(path, PLAN_FORMAT)
        try:
            entries = [Entry(**entry) for entry in plan["entries"]]
            table, select = TableSettings(**plan["table"]), tuple(plan.get("select", ()))
            results = cls([], {}, plan["commands"], plan["warnings"], table, select)
        except (KeyError, TypeError) as error:
            raise DamagedFileError(f"{path} is not a whole plan ({error}).") from error
        for entry in entries:
            # A record outranks the plan's failure: a cluster's job may have finished since.
            fault = results._read_record(folder, entry) if entry.run_id else entry.failure
            failure = fault and (entry.failure or fault)
            settings = with_later_keys(entry.settings)
            results.entries.append(replace(entry, settings=settings, failure=failure))
        return results

    def _read_record(self, folder: Path, entry: Entry) -> str:
        try:
            record = Record.read(record_path(folder, entry.run_id))
        except FileNotFoundError:
            return "Not finished."
        except DamagedFileError as error:
            return str(error)
        warnings = self.warnings.get(entry.settings["dataset"], [])
        self.records[entry.run_id] = judged_today(record, entry.settings, warnings)
        if warnings:
            self.warnings[entry.settings["dataset"]] = warnings
        return ""


def record_path(folder: Path, run_id: str) -> Path:
    return folder / "records" / f"{run_id}.json"
