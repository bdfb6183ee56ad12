"""Flat settings: a mapping from dotted keys to values."""

from collections.abc import Mapping
from typing import Any


def section(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The flat settings under `name`, without it."""
    return {k.removeprefix(f"{name}."): v for k, v in values.items() if k.startswith(f"{name}.")}
