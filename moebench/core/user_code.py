"""Digests of the files that a user's component may run or read. Libraries count by version.

Imports are read from the source, so no digest depends on what a process has loaded.
"""

import functools
import importlib.metadata
import importlib.util
import pkgutil
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from moebench.core.digests import digest
from moebench.core.errors import is_installed
from moebench.core.mentions import Mentions, mentions
from moebench.core.named_files import changed_at, file_digest, files_at, files_digest, named_by

UNKNOWN = "unknown "  # begins the digest of code whose source cannot be had
_CLOCK_TICK = 1  # second, by which the start of a process may be given too early

_as_loaded: dict[Path, object] = {}  # the state of each module's files when it was imported
_unknown: dict[int, tuple[Any, str]] = {}  # by the id of a target, which is kept alive


def digests(targets: Mapping[str, Any], texts: list[str]) -> dict[str, str]:
    """Of each target by its path, and of each file or folder by the text that names it.

    `texts` are those among the component's arguments.
    """
    found, data, folders = {}, dict[str, list[str]](), [Path.cwd()]
    for path, target in targets.items():
        home = getattr(target, "__module__", None) or ""
        code = Code([home, path, *texts])
        found[path] = code.digest(home)
        if not (code.is_as_loaded and _has_source(home, target)):
            found[path] = _unknown.setdefault(id(target), (target, UNKNOWN + uuid.uuid4().hex))[1]
        for text, each in code.data:
            data.setdefault(text, []).append(each)
        folders += code.folders
    for text in texts:
        if files := named_by(text, folders):
            data.setdefault(text, []).append(files_digest(files))
    return found | {f"the file {text}": digest(sorted(set(each))) for text, each in data.items()}


class Code:
    """The user's modules that some dotted names lead to. Make one before importing them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.modules: dict[Path, str] = {}
        self.libraries: set[str] = set()
        self.data: list[tuple[str, str]] = []  # a text of theirs, and a digest of what it names
        self.folders: list[Path] = []  # where their relative paths may start
        self.is_as_loaded = True
        self._seen: set[str] = set()
        self._loaded = set(map(_file_of, sys.modules.copy().values()))
        for name in names:
            self._visit(name)

    def digest(self, home: str) -> str:
        """Without the name of the module `home`, since a saved model's class may move."""
        files = [[name * (name != home), file_digest(f)] for f, name in self.modules.items()]
        return digest([sorted(files), sorted(filter(None, map(_version, self.libraries)))])

    def _visit(self, name: str) -> None:
        top = name.partition(".")[0]
        if name in self._seen or top == "moebench" or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name):
            return
        self._seen.add(name)
        self._visit(name.rpartition(".")[0])
        if top in self.libraries or not (spec := _spec(name)):
            return
        if not _is_users(spec) and (top in sys.stdlib_module_names or _version(top)):
            self.libraries.add(top)
        elif spec.origin and Path(spec.origin).is_file():
            self._read(Path(spec.origin), spec.name if name == "__main__" else name)

    def _read(self, file: Path, name: str) -> None:
        if file in self.modules:
            return
        self.modules[file], source = name, file.read_bytes()
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        found = mentions(source, package) if file.suffix == ".py" else Mentions()
        climbs = name.count(".") + 2 if b"__file__" in source else 0
        folders = [Path.cwd(), *file.parents[: 1 + climbs]]
        self.folders += folders

        named = {text: named_by(text, folders) for text in sorted(found.paths)}
        if file.stem == "__init__":
            named[f"{name}/*"] = {k: f for k, f in files_at(file.parent) if f.suffix != ".py"}
        data = [(text, files_digest(files)) for text, files in named.items() if files]
        self.data += data
        self._check(file, [f for files in named.values() for f in files.values()], data)

        modules = found.modules
        if found.computes_imports:
            beside = pkgutil.iter_modules([str(file.parent)], f"{package}." if package else "")
            modules = modules | found.paths | {module.name for module in beside}
        for module in sorted(modules):
            self._visit(module)
        for script in (f for text in named if text.endswith(".py") for f in named[text].values()):
            self._read(script, script.stem)

    def _check(self, file: Path, data_files: list[Path], data: object) -> None:
        """Whether the module, and what it may have read on import, are as they were then."""
        state, was_stale = (changed_at(file), file_digest(file), data), _drop_stale_bytecode(file)
        if str(file) not in self._loaded:
            _as_loaded[file] = state
        elif was_stale:
            _as_loaded[file] = None
        elif file not in _as_loaded:  # the caller imported it, at some time since the start
            start = psutil.Process().create_time() + _CLOCK_TICK
            _as_loaded[file] = state if max(map(changed_at, [file, *data_files])) <= start else None
        self.is_as_loaded &= _as_loaded[file] == state


@contextmanager
def modules_forgotten() -> Iterator[None]:
    """The user's that the block imports, so that the next sees an edit, as a new process would."""
    path, before = list(sys.path), set(sys.modules)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        new = [name for name in sys.modules.keys() - before if name.split(".")[0] not in before]
        for name in [name for name in new if (spec := _spec(name)) and _is_users(spec)]:
            del sys.modules[name]
        sys.path[:] = path


def _drop_stale_bytecode(file: Path) -> bool:
    """Python's own check misses an edit that keeps a file's size, within one second."""
    cached = Path(importlib.util.cache_from_source(str(file)))
    if file.suffix == ".py" and cached.exists():
        loader = SourceFileLoader(file.stem, str(file))
        with suppress(SyntaxError):
            if loader.get_code(file.stem) != _compiled(file.read_bytes(), str(file)):
                cached.unlink(missing_ok=True)
                return True
    return False


_compiled = functools.cache(functools.partial(compile, mode="exec", dont_inherit=True))


def _has_source(module: str, target: Any) -> bool:
    """Not if it was typed into a notebook, say."""
    if module not in sys.modules or not (spec := _spec(module)):
        return False
    if not _is_users(spec):
        return spec.origin is not None
    name = getattr(target, "__qualname__", type(target).__qualname__).partition(".")[0]
    file = Path(spec.origin or "")
    return file.is_file() and name.strip("<>").encode() in file.read_bytes()


def _spec(name: str) -> ModuleSpec | None:
    """Found without importing anything."""
    parent, _, last = name.rpartition(".")
    if (module := sys.modules.get(name)) is not None and (parent or name) in sys.modules:
        spec = getattr(module, "__spec__", None)
        return spec or ModuleSpec(name, None, origin=_file_of(module))  # a script has none
    if not parent:
        return importlib.util.find_spec(name)
    folders = getattr(_spec(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(last, list(folders)) if folders else None


def _file_of(module: Any) -> str | None:
    is_module = issubclass(type(module), ModuleType)  # a lazy one would load, and cffi's pretend
    return object.__getattribute__(module, "__dict__").get("__file__") if is_module else None


def _is_users(spec: ModuleSpec) -> bool:
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return any(Path(place).is_absolute() and not is_installed(Path(place)) for place in places)


@functools.cache
def _version(package: str) -> str:
    """Empty for Python's own. One that was installed from a folder may change under its version."""
    parts = []
    for name in () if package in sys.stdlib_module_names else _distributions().get(package, ()):
        found = importlib.metadata.distribution(name)
        is_local = '"dir_info"' in (found.read_text("direct_url.json") or "")
        files = [f for f in found.files or () if f.suffix == ".py"] if is_local else []
        parts += [f"{name} {found.version}", *(f.hash.value for f in files if f.hash)]
    return " ".join(sorted(set(parts)))


_distributions = functools.cache(importlib.metadata.packages_distributions)
