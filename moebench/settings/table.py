"""The keys `table.*` and `select`. Whether they suit a plan's runs is for the report to check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moebench.core import checks
from moebench.core.errors import UserError

_CHECKS: dict[str, checks.Check] = {
    **dict.fromkeys(("rows", "columns", "metric"), lambda key, value: str(value)),
    "digits": checks.whole(1, 15),
    "better": checks.one_of(("auto", "lower", "higher")),
    "style": checks.one_of(("paper", "compact")),
}


@dataclass(frozen=True)
class TableSettings:
    rows: str = "dataset"
    columns: str = "epsilon"
    digits: int | None = None
    metric: str = "loss"
    better: str = "auto"
    style: str = "paper"

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "TableSettings":
        """A key that is None keeps its default."""
        return cls(**{k: _CHECKS[k](f"table.{k}", v) for k, v in values.items() if v is not None})

    @property
    def decimals(self) -> int:
        return self.digits or (3 if self.style == "compact" else 5)


def parse_select(value: Any) -> tuple[str, ...]:
    keys = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if not all(isinstance(key, str) and key for key in keys):
        raise UserError(f"select must be a list of keys, such as [train.lr,epsilon]; got {value}.")
    return tuple(dict.fromkeys(keys))
