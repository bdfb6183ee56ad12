"""The keys that shape a report: `table.*` and `select`."""

from dataclasses import dataclass
from typing import Any

from moebench.core.errors import UserError


@dataclass(frozen=True)
class TableOptions:
    rows: str = "dataset"
    columns: str = "epsilon"
    digits: int | None = None
    metric: str = "loss"
    better: str = "auto"
    style: str = "paper"

    @property
    def decimals(self) -> int:
        return self.digits or (3 if self.style == "compact" else 5)


def parse_select(value: Any) -> tuple[str, ...]:
    keys = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if not all(isinstance(key, str) and key for key in keys):
        raise UserError(f"select must be a list of keys, such as [train.lr,epsilon]; got {value}.")
    return tuple(dict.fromkeys(keys))
