"""A preset's value that differs between the tasks: `by_task(for classes, for a regression)`.

Either of the two may be `absent`, which leaves an argument out.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf
from yaml import YAMLError

from moebench.core.errors import UserError

_PAIR = re.compile(r"by_task\((.*)\)", re.DOTALL)


def for_task(value: Any, is_regression: bool) -> Any:
    """With each such pair resolved, at any depth."""
    if isinstance(value, str):
        return _pair(value)[is_regression] if _PAIR.fullmatch(value) else value
    if value is None or isinstance(value, int | float):  # most are, and the next check is slow
        return value
    if isinstance(value, Mapping):
        found = {key: for_task(item, is_regression) for key, item in value.items()}
        return {k: item for k, item in found.items() if item is value[k] or item != "absent"}
    if isinstance(value, list):
        return [for_task(item, is_regression) for item in value]
    return value


@functools.cache
def _pair(text: str) -> Any:
    try:
        pair = OmegaConf.to_container(OmegaConf.create(_PAIR.sub(r"[\1]", text)))
    except YAMLError:
        pair = None
    if not pair or len(pair) != 2:
        raise UserError(f"{text} must hold two values: one for classes, and one for a regression.")
    return pair
