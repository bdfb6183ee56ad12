"""The files under conf/, as far as they can be read without Hydra."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from moebench.core import checks
from moebench.core.components import COMPONENT_KEYS
from moebench.core.errors import UserError
from moebench.core.text import literal
from moebench.settings.data import DataSettings
from moebench.settings.limits import Limits
from moebench.settings.model import MEMBER_KINDS, ModelSettings, kind_of
from moebench.settings.train import TrainSettings

CONF = Path(str(files("moebench.conf"))).resolve()
_MEMBERS = ("tuned", "moe", "paper", "certified", "conv")
_OF_AGGREGATE = ("name", "kind", "members", "epsilons", "weighing_share")


def schema() -> dict[str, Any]:
    """Every key of the sections whose defaults stand in dataclasses."""
    sections = {
        "dataset": DataSettings,
        "model": ModelSettings,
        "train": TrainSettings,
        "limits": Limits,
    }
    # With lists for tuples, which OmegaConf 2.4 would not let an override change.
    return {name: literal(asdict(kind())) for name, kind in sections.items()}


def mixture_preset(name: str) -> dict[str, Any]:
    """The flat `model.*` and `train.*` settings of a preset that trains mixtures."""
    values = preset(checks.one_of((*_MEMBERS, "aggregate"))("preset", name))
    return dict(with_members(values, preset))


def with_members(
    values: dict[str, Any], settings_of: Callable[[str], dict[str, Any]]
) -> dict[str, Any]:
    """An aggregate takes all but its own few keys from its members' preset."""
    if kind_of(values) != "aggregate":
        return values
    name = str(values["model.members"])
    members = settings_of(name)
    if kind_of(members) not in MEMBER_KINDS:
        raise UserError(
            f"model.members must be one of {', '.join(_MEMBERS)}, or a list of any presets, such "
            f"as [tuned,boosting]; got {name!r}."
        )
    own = {f"model.{key}": values[f"model.{key}"] for key in _OF_AGGREGATE}
    return members | own | {"model.member_kind": kind_of(members)}


@functools.cache
def preset(name: str) -> dict[str, Any]:
    merged = OmegaConf.merge(schema(), OmegaConf.load(CONF / "model" / f"{name}.yaml"))
    values = flatten(OmegaConf.to_container(merged, resolve=True))
    return {key: value for key, value in values.items() if key.startswith(("model.", "train."))}


def flatten(nested: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, dict) and value and f"{prefix}{key}" not in COMPONENT_KEYS
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat
