"""A digest of a user's class or function that changes when it, or anything it uses, is edited.

Its neighbours in the file do not count, so that editing a metric does not retrain the runs of the
gate beside it. An installed library counts by its version.
"""

import ast
import functools
import importlib.metadata
import importlib.util
import itertools
import math
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from moebench.core.digests import digest, is_docstring, meaning
from moebench.core.errors import is_installed

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_WHOLE = "*"
_CLOCK_TICK = 1  # second, by which the start of a process may be given too early
_SIDE_EFFECTS = ""  # no name: only the statements that may set any

# Each target with its digest, which thus describes the loaded code even if the file is edited.
_digests: dict[tuple[str, int], tuple[Any, str]] = {}
_import_times: dict[str, tuple[Any, float]] = {}  # by module, with the spec that a reload replaces


def definition_digest(path: str, target: Any) -> str:
    """Of what `path` named. It matches no other if the code that was loaded cannot be read."""
    if (path, id(target)) not in _digests:
        _digests[path, id(target)] = target, _read_digest(path, target) or uuid.uuid4().hex
    return _digests[path, id(target)][1]


@contextmanager
def noting_imports() -> Iterator[None]:
    """A module is taken to be as old as the process, unless it was imported in such a block."""
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        _import_times[name] = getattr(sys.modules[name], "__spec__", None), time.time()


def _read_digest(path: str, target: Any) -> str | None:
    module = getattr(target, "__module__", None) or ""
    name = getattr(target, "__qualname__", type(target).__qualname__).partition(".")[0]
    file, walk = _file_of(module), _Walk()
    is_readable = file and (is_installed(file) or name in walk.bindings(module) or name[0] == "<")
    if not is_readable:
        return None  # typed into a notebook, say
    walk.visit(module, _WHOLE if name[0] == "<" else name)
    # The path may name something that was made from that definition, as a closure or a scorer is.
    module, _, name = path.rpartition(".")
    if module in sys.modules:
        walk.visit(module, name)
    return None if walk.is_outdated else digest(sorted(walk.found))


class _Walk:
    """Follows names from statement to statement, and imports from module to module."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self.visited: set[tuple[str, str]] = set()
        self.bindings = functools.cache(_bindings)
        self.is_outdated = False  # whether a file has changed since its module was loaded

    def visit(self, module: str, name: str) -> None:
        if (module, name) in self.visited or module.split(".")[0] == "moebench":
            return
        self.visited.add((module, name))
        file = _file_of(module)
        if file and is_installed(file):
            self.found.update([_version(module)] if name != _SIDE_EFFECTS else [])
            return
        if name.isidentifier() and (file is None or file.name == "__init__.py"):
            self.visit(f"{module}.{name}", _WHOLE)  # in case it is a submodule
        if file is None:
            return
        self.is_outdated |= file.stat().st_mtime > _loaded_at(module)
        if file.suffix != ".py":
            self.found.add(digest(file.read_bytes().hex()))
        bindings = self.bindings(module)
        for bound in bindings if name == _WHOLE else (name, _WHOLE):
            for statement in bindings.get(bound, ()):
                self._follow(module, statement, bound)
        for statement in itertools.chain(*bindings.values()):
            for _, source, submodule in _imported(module, statement):
                for loaded in {source, f"{source}.{submodule}"} & sys.modules.keys():
                    self.visit(loaded, _SIDE_EFFECTS)

    def _follow(self, module: str, statement: ast.stmt, bound: str) -> None:
        if isinstance(statement, _IMPORTS):  # of several names on one line, only ours counts
            for local, source, name in _imported(module, statement):
                if bound in (local, _WHOLE):
                    self.found.add(f"{local} is {source}.{name}")
                    self.visit(source, name)
            return
        self.found.add(digest(meaning(statement)))
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in self.bindings(module):
                self.visit(module, node.id)
            elif isinstance(node, _IMPORTS):
                self._follow(module, node, _WHOLE)


def _bindings(module: str) -> dict[str, list[ast.stmt]]:
    """The top-level statements by the name that they set. Under `*` are those that may set any."""
    file, bindings = _file_of(module), dict[str, list[ast.stmt]]()
    for statement in ast.parse(file.read_bytes()).body if file and file.suffix == ".py" else ():
        for name in _names_set(module, statement):
            bindings.setdefault(name, []).append(statement)
        # A decorator of the user's own may put the definition anywhere, as in a registry.
        decorators = getattr(statement, "decorator_list", ())
        names = [n.id for each in decorators for n in ast.walk(each) if isinstance(n, ast.Name)]
        if any(_is_users(module, each) for name in names for each in bindings.get(name, ())):
            bindings.setdefault(_WHOLE, []).append(statement)
    return bindings


def _is_users(module: str, statement: ast.stmt) -> bool:
    """Whether what the statement sets is no library's."""
    files = [_file_of(source) for _, source, _ in _imported(module, statement)]
    return not (files and all(file and is_installed(file) for file in files))


def _loaded_at(module: str) -> float:
    if module not in sys.modules:
        return math.inf
    spec, moment = _import_times.get(module, (None, None))
    if moment and spec is sys.modules[module].__spec__:
        return moment
    return psutil.Process().create_time() + _CLOCK_TICK


def _names_set(module: str, statement: ast.stmt) -> list[str]:
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    if isinstance(statement, _IMPORTS):
        return [local for local, _, _ in _imported(module, statement)]
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return [_WHOLE] if module == "__main__" else []
    return [] if is_docstring(statement) else [_WHOLE]


def _imported(module: str, statement: ast.stmt) -> Iterator[tuple[str, str, str]]:
    """For each name that is imported: what it is called here, its module, and its name there."""
    if not isinstance(statement, _IMPORTS):
        return
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            yield alias.asname or alias.name.partition(".")[0], alias.name, _WHOLE
        else:
            file = _file_of(module)
            package = module if file and file.name == "__init__.py" else module.rpartition(".")[0]
            source = "." * statement.level + (statement.module or "")
            source = importlib.util.resolve_name(source, package) if package else source.lstrip(".")
            yield alias.asname or alias.name, source, alias.name


def _file_of(module: str) -> Path | None:
    """Also of a module that is imported only when some function is called."""
    if module in sys.modules:
        file = getattr(sys.modules[module], "__file__", None)
    else:
        try:
            with noting_imports():  # of its parents
                file = getattr(importlib.util.find_spec(module), "origin", None)
        except (ImportError, ValueError, AttributeError):
            file = None
    return Path(file) if file and Path(file).is_file() else None


def _version(module: str) -> str:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return package
    names = _distributions().get(package, [])
    return " ".join([package, *sorted({importlib.metadata.version(name) for name in names})])


_distributions = functools.cache(importlib.metadata.packages_distributions)
