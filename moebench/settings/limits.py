"""The `limits.*` keys. They lie far above real use, and stop a slip of the keyboard at once."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from moebench.core import checks
from moebench.core.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Limits:
    cells: int = 10_000
    runs: int = 100_000
    classes: int = 100
    epochs: int = 1_000_000
    experts: int = 20_000
    hidden: int = 20_000
    networks: int = 1000
    weights: int = 1_000_000_000

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Limits":
        if not isinstance(values, Mapping):
            raise UserError(
                f"limits must be a mapping such as {{'epochs': 10**7}}; got {values!r}."
            )
        names = [field.name for field in fields(cls)]
        for name in values.keys() - set(names):
            hint = did_you_mean(str(name), names) or f" There are {', '.join(names)}."
            raise UserError(f"There is no limit {name!r}.{hint}")
        return cls(**{name: checks.whole(1)(f"limits.{name}", values[name]) for name in values})

    def check(self, name: str, amount: float, cause: str) -> None:
        """`cause` is the start of a sentence that names the amount and the setting behind it."""
        if amount > (limit := getattr(self, name)):
            raise UserError(
                f"{cause}, over the limit of {limit:,}. If that is meant, raise limits.{name}."
            )
