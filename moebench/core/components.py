"""What a key such as `model.gate` names: a built-in name, a dotted path, or a `_target_` mapping.

Reading a component imports nothing. That waits until it is built, so that a file can be read
without running what it names.
"""

import functools
import importlib
import inspect
import json
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from moebench.core import user_code
from moebench.core.errors import ComponentError, UserError, described, did_you_mean

TARGET = "_target_"
COMPONENT_KEYS = (
    "model.estimator",
    "model.gate",
    "model.network",
    "model.expert",
    "train.objective",
    "train.penalty",
    "dataset.loader",
)


@dataclass(frozen=True)
class Component:
    key: str
    name: str  # a built-in name, or a dotted path
    arguments: str = "{}"  # as JSON, which can be hashed
    given: Any = None  # the class or function, or the path that a built-in name stands for

    @classmethod
    def parse(
        cls, key: str, value: Any, built_in: Mapping[str, Any] = MappingProxyType({})
    ) -> "Component":
        """From Python, `value` or its `_target_` may also be the class itself."""
        if isinstance(value, functools.partial) and not value.args:
            value = {TARGET: value.func, **value.keywords}
        arguments = dict(value) if isinstance(value, Mapping) else {TARGET: value}
        target = arguments.pop(TARGET, None)
        try:
            text = json.dumps(arguments, sort_keys=True, allow_nan=False, default=_plain_number)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"The arguments of {key} must be finite numbers, text, lists or mappings ({error})."
            ) from error
        if inspect.isclass(target) or inspect.isfunction(target):
            for name, known in built_in.items():
                if known in (target, path_of(target)):
                    return cls(key, name, text, known)
            return cls(key, path_of(target), text, target)
        if isinstance(target, str) and (target in built_in or "." in target):
            return cls(key, target, text, built_in.get(target))
        if arguments and target in (None, "none"):
            raise UserError(
                f"{key} has arguments ({', '.join(arguments)}), but no {TARGET} to take them. Name "
                "a class or function by its dotted path, or leave them out."
            )
        listed = f"one of {', '.join(map(repr, built_in))}, " if 0 < len(built_in) < 9 else ""
        raise UserError(
            f"{key} must be {listed}a dotted path such as mylab.Name, or a mapping with {TARGET}; "
            f"got {value!r}.{did_you_mean(str(target), built_in)}"
        )

    @property
    def value(self) -> Any:
        """The form that `parse` takes back."""
        arguments = json.loads(self.arguments)
        return {TARGET: self.name, **arguments} if arguments else self.name

    def columns(self) -> dict[str, Any]:
        """Flat settings: the name under the key, and each argument under a key below it."""
        return dict(_flattened(self.key, self.value))

    @property
    def path(self) -> str:
        """Where it is defined. That of a built-in name is known without an import."""
        return self.given if isinstance(self.given, str) else path_of(self.target)

    @property
    def target(self) -> Any:
        if isinstance(self.given, str):
            return _resolved(self.given)
        return self.given or imported(self.key, self.name)

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of moebench's own, by its short name."""
        return isinstance(self.given, str)

    def sources(self) -> dict[str, str]:
        """A digest of each thing from outside moebench that this names: code, or a file."""
        if self.is_built_in and self.arguments == "{}":
            return {}
        arguments = json.loads(self.arguments)
        named = {path: imported(self.key, path) for path in targets_in(arguments)}
        if not self.is_built_in:
            named[self.name] = self.target
        theirs = {k: v for k, v in named.items() if not (is_ours(v) and inspect.isclass(v))}
        return user_code.digests(theirs, list(_texts_in(list(arguments.values()))))

    def factory(self) -> functools.partial:
        """The target with its arguments, of which those with a `_target_` are built anew."""
        try:
            arguments = _instantiated(self.key, json.loads(self.arguments))
        except Exception as error:  # a user's class may raise anything
            cause = described(error)
            raise ComponentError(f"{self}: an argument cannot be built. {cause}") from error
        return _bound(self.target, arguments)

    def takes(self, name: str) -> bool:
        """Whether the target has this parameter, and its own arguments leave it open."""
        factory = self.factory()
        with suppress(ValueError):  # compiled code may not tell its signature
            return name in inspect.signature(factory.func).parameters.keys() - factory.keywords
        return False

    def build(self, **given: Any) -> Any:
        """Calls the target with `given`, and then its own arguments.

        Those at the end of `given` go by name if the target knows the name, and others by position.
        """
        factory, names = self.factory(), list(given)
        with suppress(ValueError):  # compiled code may not tell its signature
            known = inspect.signature(factory.func).parameters
            while names and names[-1] in known and names[-1] not in factory.keywords:
                name = names.pop()
                factory = functools.partial(factory, **{name: given[name]})
        check_call(str(self), factory, *names)
        return factory(*(given[name] for name in names))

    def __str__(self) -> str:
        return f"{self.key}={self.name}"


def check_call(subject: str, function: Callable[..., Any], *names: str) -> None:
    """Raises unless `function` can be called with one positional argument for each name."""
    bound = function if isinstance(function, functools.partial) else functools.partial(function)
    try:
        inspect.signature(bound.func).bind(*bound.args, *names, **bound.keywords)
    except ValueError:  # compiled code may not tell its signature
        pass
    except TypeError as error:
        call = ", ".join([*names, *(f"{keyword}=…" for keyword in bound.keywords)])
        raise ComponentError(f"{subject} cannot be called with ({call}): {error}.") from error


def is_ours(thing: Any) -> bool:
    """Whether a class, a function or an instance's class is moebench's own."""
    return str(getattr(thing, "__module__", "")).startswith("moebench.")


def path_of(target: Any) -> str:
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}.{named.__qualname__}"


def targets_in(value: Any) -> Iterator[str]:
    """The path of every `_target_` in nested lists and mappings."""
    if isinstance(value, dict) and TARGET in value:
        yield str(value[TARGET])
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from targets_in(item)


def _plain_number(value: Any) -> float:
    """Of NumPy's, as a grid from `np.arange` has."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"a {type(value).__name__} is none of these")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _instantiated(key: str, value: Any) -> Any:
    """As Hydra's `instantiate` would make it, which a model must not need in order to be built."""
    if isinstance(value, list):
        return [_instantiated(key, item) for item in value]
    if not isinstance(value, dict):
        return value
    items = dict(value)
    if items.pop("_recursive_", True):
        items = {name: _instantiated(key, item) for name, item in items.items()}
    if TARGET not in items:
        return items
    target, is_partial = imported(key, str(items.pop(TARGET))), items.pop("_partial_", False)
    return _bound(target, items) if is_partial else _bound(target, items)()


def _bound(target: Any, arguments: dict[str, Any]) -> functools.partial:
    arguments.pop("_convert_", None)  # lists and mappings are always plain ones
    return functools.partial(target, *arguments.pop("_args_", ()), **arguments)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts_in([item for pair in value.items() if pair[0] != TARGET for item in pair])
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, str):
        yield value


def look_in(folder: Path) -> None:
    """Lets modules be found in `folder`. Installed ones come first, so that none is shadowed."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def imported(key: str, path: str) -> Any:
    look_in(Path.cwd())
    try:
        if path.rpartition(".")[0] not in sys.modules:
            user_code.Code([path])  # which notes the state of its files, and drops stale bytecode
        found = _resolved(path)
    except (Exception, SystemExit) as error:  # a user's module may raise anything
        is_absent = isinstance(error, ModuleNotFoundError) and path.startswith(f"{error.name}.")
        where = " Modules are found if installed, in the working folder, or in --config-dir."
        if is_absent and path.startswith("catboost."):
            where = " Install it with: pip install catboost"
        hint = where * is_absent
        if path.endswith(".py"):
            hint = f" Name a class or function in that file, as in {path[:-2]}NAME."
        raise ComponentError(f"{key}: cannot import {path}. {described(error)}{hint}") from error
    if not callable(found):
        raise ComponentError(f"{key}: {path} is neither a class nor a function.")
    return found


def _resolved(path: str) -> Any:
    first, *names = path.split(".")
    found = importlib.import_module(first)
    for name in names:
        if not hasattr(found, name) and hasattr(found, "__path__"):
            importlib.import_module(f"{found.__name__}.{name}")
        found = getattr(found, name)
    return found


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not (isinstance(value, dict) and value):
        yield key, value
        return
    for name, item in value.items():
        yield from _flattened(key if name == TARGET else f"{key}.{name}", item)
