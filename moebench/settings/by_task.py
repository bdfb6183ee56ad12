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
    if isinstance(value, Mapping):
        found = {key: for_task(item, is_regression) for key, item in value.items()}
        is_absent = {key for key in found if _is_pair(value[key]) and found[key] == "absent"}
        return {key: item for key, item in found.items() if key not in is_absent}
    if isinstance(value, list):
        return [for_task(item, is_regression) for item in value]
    return _pair(value)[is_regression] if _is_pair(value) else value


def _is_pair(value: Any) -> bool:
    return isinstance(value, str) and bool(_PAIR.fullmatch(value))


@functools.cache
def _pair(text: str) -> Any:
    try:
        pair = OmegaConf.to_container(OmegaConf.create(_PAIR.sub(r"[\1]", text)))
    except YAMLError:
        pair = None
    if not pair or len(pair) != 2:
        raise UserError(f"{text} must hold two values: one for classes, and one for a regression.")
    return pair
