"""From settings to a data set."""

import hashlib
import importlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.assembly import assemble
from moebench.data.dataset import Dataset
from moebench.data.examples import Examples
from moebench.data.sources import builtin
from moebench.settings.data import DataSettings

Source = Callable[[DataSettings, Path | None], Examples]
_ON_OPENML = {"ads": "openml 40978", "mnist": "openml 554", "fashion_mnist": "openml 40996"}


def load_dataset(settings: DataSettings, data_dir: Path | None = None) -> Dataset:
    """Read and check the data, filling the cache on the way. Prints nothing.

    Raises DataUnavailableError where the data can't be had, and UserError for a mistake.
    """
    if settings.source == "mnist" and len(settings.digits) == 2:
        settings = replace(settings, positive=(str(settings.digits[1]),))
    elif settings.source == "mnist":
        settings = replace(settings, classes=tuple(map(str, settings.digits)))
    if settings.source == "ads" and not settings.positive + settings.negative:
        settings = replace(settings, positive=("ad",))
    examples = _SOURCES[settings.source](settings, data_dir)
    examples.origins = examples.origins or _origins(settings)
    data = assemble(examples, settings)
    del examples
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()  # what the parser and the checks have freed, before training grows
    return data


def _origins(settings: DataSettings) -> tuple[str, ...]:
    """By which the ranks know one table under two names or paths."""
    if settings.source != "file":  # the report knows a loader by its name
        return () if settings.loader else (_ON_OPENML.get(settings.source, settings.source),)
    origins = []
    paths = [Path(path).expanduser() for path in (settings.path, settings.test_path) if path]
    for path in filter(Path.is_file, paths):  # a pipe can be read only once
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()[:20]
        origins.append(f"file {content} {settings.sheet or ''}".strip())
    return tuple(origins)


def _from_module(name: str, function: str) -> Source:
    """Readers are imported on demand, to keep the start on built-in data quick."""
    module = f"moebench.data.sources.{name}"
    return lambda settings, data_dir: getattr(importlib.import_module(module), function)(settings)


def _choose_columns(examples: Examples, settings: DataSettings) -> Examples:
    """Apply dataset.drop and dataset.categorical to a built-in table."""
    frame, where = examples.features, f" in {settings.source}"
    for name in settings.categorical:
        name = cells.find_name(frame.columns, name, "dataset.categorical", where)
        frame[name] = cells.to_categories(frame[name])
    dropped = {cells.find_name(frame.columns, n, "dataset.drop", where) for n in settings.drop}
    if len(dropped) == frame.shape[1]:
        raise UserError(f"dataset.drop holds every feature of {settings.source}; keep one.")
    chosen = {*examples.chosen, *frame.select_dtypes("category")}
    return replace(examples, features=frame.drop(columns=list(dropped)), chosen=chosen)


_SOURCES: dict[str, Source] = {
    "heart": lambda settings, _: _choose_columns(builtin.heart(), settings),
    "heart_label_leak": lambda settings, _: _choose_columns(builtin.heart(True), settings),
    "breast_cancer": lambda settings, _: _choose_columns(builtin.breast_cancer(), settings),
    "diabetes_progression": lambda settings, _: _choose_columns(
        builtin.diabetes_progression(), settings
    ),
    "moons": lambda settings, _: _choose_columns(builtin.moons(), settings),
    "ads": lambda _, data_dir: builtin.ads(data_dir),
    "mnist": lambda settings, data_dir: builtin.mnist(settings.digits, data_dir),
    "fashion_mnist": lambda _, data_dir: builtin.fashion_mnist(data_dir),
    "file": _from_module("tables", "from_files"),
    "openml": _from_module("openml", "from_openml"),
    "python": _from_module("loader", "from_loader"),
}
