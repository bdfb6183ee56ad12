"""The settings that all cells of a sweep share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.settings.flat import section
from moebench.settings.limits import Limits
from moebench.settings.table import TableSettings, parse_select

_SWITCHES = ("rerun", "dry_run", "save_models", "save_predictions")


@dataclass(frozen=True)
class Execution:
    """Where and how a sweep runs. None of it enters a run's identity."""

    device: str
    engine: str
    workers: int | None
    out: Path | None
    store: Path
    data_dir: Path | None
    rerun: bool
    dry_run: bool
    save_models: bool
    save_predictions: bool
    table: TableSettings
    select: tuple[str, ...]
    limits: Limits

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Execution":
        def folder(key: str) -> Any:
            return None if values[key] in (None, "") else Path(str(values[key])).expanduser()

        if folder("store") is None:
            raise UserError("store must be a folder; to train again regardless, use rerun=true.")
        workers = values["workers"]
        return cls(
            device=str(values["device"]),
            engine=str(values["engine"]),
            workers=None if workers in (None, "auto") else checks.whole(1)("workers", workers),
            table=TableSettings.parse(section(values, "table")),
            select=parse_select(values.get("select")),
            limits=Limits.parse(section(values, "limits")),
            out=folder("out"),
            store=folder("store"),
            data_dir=folder("data_dir"),
            **{key: checks.switch(key, values[key]) for key in _SWITCHES},
        )
