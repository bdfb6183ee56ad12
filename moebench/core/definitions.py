"""A digest of a user's class or function that changes when it, or anything it uses, is edited.

Its neighbours in the file do not count, so that editing a metric does not retrain the runs of the
gate beside it. An installed library counts by its version.
"""

import ast
import functools
import importlib.metadata
import importlib.util
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from moebench.core.digests import digest, is_docstring, meaning
from moebench.core.errors import is_installed

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_WHOLE = "*"


@functools.cache
def definition_digest(target: Any) -> str:
    """Cached, so that it describes the code that was loaded even if the file is edited later."""
    module = getattr(target, "__module__", None) or ""
    name = getattr(target, "__qualname__", _WHOLE).partition(".")[0]
    file = _file_of(module)
    if file and is_installed(file):
        return _version(module)
    walk = _Walk()
    if file is None or not (name.startswith(("<", _WHOLE)) or name in walk.bindings(module)):
        return uuid.uuid4().hex  # typed into a notebook, say: no stored run is known to match it
    walk.visit(module, _WHOLE if name.startswith("<") else name)
    return digest(sorted(walk.found))


class _Walk:
    """Follows names from statement to statement, and imports from module to module."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self.visited: set[tuple[str, str]] = set()
        self.bindings = functools.cache(_bindings)

    def visit(self, module: str, name: str) -> None:
        file = _file_of(module)
        if (module, name) in self.visited or file is None or module.split(".")[0] == "moebench":
            return
        self.visited.add((module, name))
        if is_installed(file):
            self.found.add(_version(module))
        elif file.suffix != ".py":
            self.found.add(digest(file.read_bytes().hex()))
        else:
            bindings = self.bindings(module)
            if name not in bindings and file.name == "__init__.py":
                self.visit(f"{module}.{name}", _WHOLE)
            for bound in bindings if name == _WHOLE else (name, _WHOLE):
                for statement in bindings.get(bound, ()):
                    self._follow(module, statement, bound)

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
    return bindings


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


def _imported(
    module: str, statement: ast.Import | ast.ImportFrom
) -> Iterator[tuple[str, str, str]]:
    """For each name that is imported: what it is called here, its module, and its name there."""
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
            file = getattr(importlib.util.find_spec(module), "origin", None)
        except (ImportError, ValueError):
            file = None
    return Path(file) if file and Path(file).is_file() else None


def _version(module: str) -> str:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return package
    names = _distributions().get(package, [])
    return " ".join([package, *sorted({importlib.metadata.version(name) for name in names})])


_distributions = functools.cache(importlib.metadata.packages_distributions)
