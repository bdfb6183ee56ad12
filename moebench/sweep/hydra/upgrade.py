"""Lets an earlier release's `OUT/.hydra/config.yaml` repeat its sweep, in today's keys."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from yaml import YAMLError

from moebench.core.files import write_atomically
from moebench.settings.flat import section
from moebench.settings.presets import flatten, preset
from moebench.sweep.hydra.snapshot import as_yaml

_SECTIONS = ("dataset", "model")  # those in which a key has changed


@contextmanager
def upgraded_copy(folders: Sequence[Path], config_name: str) -> Iterator[list[Path]]:
    """A folder to search first, if the primary config needs one. Overrides then work as ever."""
    name = f"{config_name.removesuffix('.yaml')}.yaml"
    path = next((folder / name for folder in folders if (folder / name).is_file()), None)
    config: Any = None
    with suppress(YAMLError, ValueError, OSError):  # Hydra will say what is wrong with it
        config = path and OmegaConf.to_container(OmegaConf.load(path))
    upgraded = config
    if path and _is_saved(config):
        upgraded = _upgraded_config(config) | _search(config, path)
    if upgraded == config:
        yield []
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_atomically(Path(scratch, name), as_yaml(upgraded))
        yield [Path(scratch)]


def _is_saved(config: Any) -> bool:
    """A saved config lists its cells, and builds on no other file."""
    match config:
        case {"dataset": dict(), "model": dict(), "cells": list(cells)}:
            return "defaults" not in config and all(isinstance(cell, dict) for cell in cells)
    return False


def _search(config: dict[str, Any], path: Path) -> dict[str, str]:
    """Before the key `search`, only Hydra's own settings said that the cells were trials."""
    hydras = path.with_name("hydra.yaml")
    if "search" in config or not hydras.is_file():
        return {}
    sweeper = OmegaConf.select(OmegaConf.load(hydras), "hydra.runtime.choices.hydra/sweeper")
    return {} if sweeper in (None, "basic") else {"search": sweeper}


def _upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    old = flatten({name: config[name] for name in _SECTIONS})
    new = _upgraded(old)
    cells = [
        {k: v for k, v in _upgraded(old | cell).items() if k in cell or v != new.get(k)}
        for cell in config["cells"]
    ]
    return config | {name: section(new, name) for name in _SECTIONS} | {"cells": cells}


def _upgraded(values: dict[str, Any]) -> dict[str, Any]:
    """One cell's flat settings, from those of 0.2."""
    values = dict(values)
    if values.pop("dataset.deduplicate", False) and values.get("dataset.repeats") != "copies":
        # Refused until the user overrides it: only they can declare copies, and make bounds strict.
        values["dataset.repeats"] = "deduplicate"
    if (kind := values.get("model.kind")) in ("logistic", "boosting", "mlp"):
        values["model.kind"] = "estimator"
        if not values.get("model.estimator"):  # the kind alone named the classifier
            values |= {key: preset(kind)[key] for key in ("model.estimator", "model.sparse")}
    return values
