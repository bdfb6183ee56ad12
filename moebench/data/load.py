"""From settings to a data set."""

from dataclasses import replace
from pathlib import Path

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.assembly import Examples, assemble
from moebench.data.dataset import Dataset
from moebench.data.settings import DataSettings
from moebench.data.sources import builtin


def load_dataset(settings: DataSettings, data_dir: Path | None = None) -> Dataset:
    """Read and check the data, filling the cache on the way. Prints nothing.

    Raises DataUnavailableError where the data can't be had, and UserError for a mistake.
    """
    if settings.source == "mnist":
        settings = replace(settings, positive=(str(settings.digits[1]),))
    if settings.source == "ads" and not settings.positive + settings.negative:
        settings = replace(settings, positive=("ad",))
    return assemble(_examples(settings, data_dir), settings)


def _examples(settings: DataSettings, data_dir: Path | None) -> Examples:
    # The readers are imported on demand, to keep the start on built-in data quick.
    match settings.source:
        case "file":
            from moebench.data.sources.tables import from_files

            return from_files(settings)
        case "openml":
            from moebench.data.sources.openml import from_openml

            return from_openml(settings)
        case "ads":
            return builtin.ads(data_dir)
        case "mnist":
            return builtin.mnist(settings.digits, data_dir)
        case "breast_cancer":
            return _choose_columns(builtin.breast_cancer(), settings)
        case _:
            leak_label = settings.source == "heart_label_leak"
            return _choose_columns(builtin.heart(leak_label), settings)


def _choose_columns(examples: Examples, settings: DataSettings) -> Examples:
    """Apply dataset.drop and dataset.categorical to a built-in table."""
    frame, where = examples.features, f" in {settings.source}"
    for name in settings.categorical:
        name = cells.find_name(frame.columns, name, "dataset.categorical", where)
        frame[name] = cells.to_categories(frame[name])
    dropped = {cells.find_name(frame.columns, n, "dataset.drop", where) for n in settings.drop}
    if len(dropped) == frame.shape[1]:
        raise UserError(f"dataset.drop holds every feature of {settings.source}; keep one.")
    return replace(examples, features=frame.drop(columns=list(dropped)))
