"""What a user's parts hold outside their tensors: a count of calls, a schedule, a generator."""

import random
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from moebench.core.errors import is_installed

_CONTAINERS = list | tuple | set | dict | deque
_MOST_ITEMS, _MOST_THINGS = 1000, 100_000  # that are looked at, of one container and in all


def python_state(parts: Iterable[Any]) -> list[object]:
    """It changes if they do, or if they draw from Python's or NumPy's own generator."""
    waiting, seen, found = deque(parts), dict[int, Any](), list[object]()
    homes = {_home(each.func if type(each) is partial else each) for each in waiting}
    packages = {_package(home) for home in homes} - {"moebench", "torch", "builtins"}
    while packages and waiting and len(seen) < _MOST_THINGS:
        if (value := _value(thing := waiting.popleft())) is not None:
            found.append(value)
        if id(thing) not in seen and (inside := _inside(thing, packages)):
            seen[id(thing)] = thing
            waiting += inside
    return [*found, random.getstate(), _value(np.random.mtrand._rand)] if packages else []


def _value(thing: Any) -> object:
    if isinstance(thing, int | float | str | np.generic):
        return repr(thing)
    if isinstance(thing, _CONTAINERS):
        return len(thing)
    if isinstance(thing, np.ndarray):
        return thing.flat[:_MOST_ITEMS].tobytes()
    if isinstance(thing, random.Random):
        return thing.getstate()
    if isinstance(thing, np.random.Generator):
        return repr(thing.bit_generator.state)
    return repr(thing.get_state()) if isinstance(thing, np.random.RandomState) else None


def _inside(thing: Any, packages: set[str]) -> list[Any]:
    if isinstance(thing, _CONTAINERS):
        return list(islice(thing.values() if isinstance(thing, dict) else thing, _MOST_ITEMS))
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, MethodType):
        return [thing.__self__]
    is_users = _package(home := _home(thing)) in packages or _is_local(home)
    if not (is_users or isinstance(thing, SimpleNamespace)):
        return []
    found = [value for name, value in getattr(thing, "__dict__", {}).items() if name[:2] != "__"]
    if isinstance(thing, FunctionType):
        found += thing.__defaults__ or ()
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # it is empty
                found.append(cell.cell_contents)
    return [*found, type(thing), sys.modules.get(home)]


def _package(home: str) -> str:
    return home.partition(".")[0]


@cache
def _is_local(home: str) -> bool:
    """A user's files are no libraries, whose state is theirs alone."""
    file = vars(sys.modules.get(home, sys)).get("__file__")
    return bool(file and _package(home) != "moebench" and not is_installed(Path(file)))


def _home(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    return str((thing if isinstance(thing, type | FunctionType) else type(thing)).__module__)
