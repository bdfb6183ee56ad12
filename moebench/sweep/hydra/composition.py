"""From a cell's overrides to its config, by Hydra, and on to its flat settings.

Hydra takes a tenth of a second to compose a config. So cells that differ only in plain values,
which no interpolation reads, share one composition.
"""

import copy
import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from moebench.core.components import TARGET
from moebench.core.errors import UserError, did_you_mean
from moebench.core.text import literal
from moebench.settings.by_task import for_task
from moebench.settings.model import CHECKS, DEFAULTS, is_of_learner, kind_of
from moebench.settings.presets import CONF, flatten, schema, with_members
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.errors import check_choice, user_error
from moebench.sweep.hydra.overrides import (
    OUT_KEYS,
    Axis,
    Override,
    axes_of,
    in_grammar,
    is_component,
    is_hydras,
)
from moebench.sweep.hydra.settings import output_folder

Overrides = Mapping[str, Override]  # by key
GROUPS = ("dataset", "model", "experiment", "cluster")
_OF_COMBINATION = [
    f"model.{name}" for name in ("name", "kind", "version", "members", "weighing_share")
]
_OTHER_RESOLVER = r"\$\{\s*(?!(oc\.env|now|hydra)\s*:)[\w.]+\s*:"


class _Composed(NamedTuple):
    values: dict[str, Any]
    interpolations: str  # all the texts that have one


@functools.cache
def _may_read(interpolations: str, key: str) -> bool:
    """Whether they may read `key`: by its name, through its section, or by an unknown resolver."""
    *sections, name = map(re.escape, key.split("."))
    names = [rf"\b{name}\b", *(rf"\b{each}\b(?!\.\w)" for each in sections)]
    return bool(re.search("|".join([*names, _OTHER_RESOLVER]), interpolations))


class Composer:
    """Needs Hydra to be initialised."""

    def __init__(self, arguments: Arguments) -> None:
        self.name, self.typed = arguments.config_name, axes_of(arguments.overrides)
        self.multirun = bool(arguments.multirun)
        ours: Any = OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml"))
        del ours["defaults"], ours["hydra"]
        self.defaults = flatten(schema() | ours)
        self._configs: dict[tuple[str, ...], DictConfig] = {}
        self._composed: dict[tuple[Any, ...], _Composed] = {}

    def config(self, overrides: Overrides) -> DictConfig:
        """The whole config, with its interpolations. It is shared, so copy it to change it."""
        argv = tuple(str(override) for override in overrides.values())
        if argv not in self._configs:
            with self._as_user_errors(overrides):
                config = self._with_members(self._from_hydra(overrides), overrides)
            OmegaConf.set_struct(config, True)
            if self._configs:  # so that ${now:…} is one moment throughout
                OmegaConf.copy_cache(next(iter(self._configs.values())), config)
            self._configs[argv] = config
        return self._configs[argv]

    def values(self, overrides: Overrides) -> dict[str, Any]:
        """One cell's flat settings."""
        values = self._own_values(overrides)
        if kind_of(values) == "combination":
            values["model.member_settings"] = self._member_settings(values, overrides)
        return values

    def _member_settings(self, values: dict[str, Any], overrides: Overrides) -> list[Any]:
        """Each listed member is what `model=NAME` would be on the same command line."""
        passed = {key: each for key, each in overrides.items() if key not in _OF_COMBINATION}
        if saved := values["model.member_settings"]:  # of a repeated run, which needs no presets
            typed = [k for k in self.typed if is_of_learner(k) and k not in _OF_COMBINATION]
            if "model.members" in self.typed or not values.keys() >= {*typed}:
                raise UserError(
                    "A saved config cannot change its model.members, or their components' "
                    "arguments. Start from model=aggregate instead."
                )
            return [member | {key: values[key] for key in typed} for member in saved]
        members = []
        for name in CHECKS["model.members"]("model.members", values["model.members"]):
            member = self._own_values(passed | {"model": Override("", "model", name)})
            if kind_of(member) == "combination":
                raise UserError(f"model.members: {name} has a list of members itself. Name those.")
            members.append({key: value for key, value in member.items() if key in DEFAULTS})
        return members

    def _own_values(self, overrides: Overrides) -> dict[str, Any]:
        plain = {key: each.value for key, each in overrides.items() if self._is_plain(each)}
        shape: Any = tuple(key if key in plain else str(each) for key, each in overrides.items())
        if shape not in self._composed:
            self._composed[shape] = self._resolved(overrides)
        composed = self._composed[shape]
        if read := tuple(
            str(overrides[key]) for key in plain if _may_read(composed.interpolations, key)
        ):
            if (shape, read) not in self._composed:
                self._composed[shape, read] = self._resolved(overrides)
            composed = self._composed[shape, read]
        values = dict(composed.values)
        for key, value in plain.items():
            _assign(values, key, value)
        return values

    def argv(self, overrides: Overrides) -> list[str]:
        """For Hydra alone, which gets each component whole."""
        config = self.config(overrides)
        raw = flatten(OmegaConf.to_container(config))
        keys = dict.fromkeys(".".join(key.split(".")[:2]) for key in overrides if is_component(key))
        components = [text for k in keys for text in (f"++{k}=null", f"++{k}={in_grammar(raw[k])}")]
        return [
            self._for_hydra(each) for k, each in overrides.items() if not is_component(k)
        ] + components

    def check_keys(self, keys: list[str]) -> None:
        known = [key for key in (*self.defaults, *GROUPS) if not key.startswith("model.member_")]
        for key in keys:
            is_section = any(name.startswith(f"{key}.") for name in known)
            if key in self.defaults or is_section or is_component(key) or is_hydras(key):
                continue
            last_part = [name for name in known if name.endswith(f".{key}")]
            hint = did_you_mean(last_part[0] if last_part else key, last_part or known)
            if key.startswith("model."):
                hint += f" A rival's parameter is written model.estimator.{key[6:]}."
            other = " A key of your own needs +, and an interpolation or a callback to read it."
            raise UserError(f"There is no key {key}.{hint or other}")

    def _is_plain(self, override: Override) -> bool:
        """Whether its value stands in the flat settings just as it is."""
        key = override.key
        is_leaf = key.count(".") > 1 if is_component(key) else key in self.defaults
        # An aggregate's members are a choice of the group `model`.
        is_choice = key in ("model.members", "model.kind", *OUT_KEYS) or key.endswith(TARGET)
        is_simple = not isinstance(override.value, dict) and "${" not in repr(override.value)
        return is_leaf and is_simple and not is_choice and override.prefix != "~"

    def _resolved(self, overrides: Overrides) -> _Composed:
        config = self.config(overrides)
        HydraConfig.instance().set_config(config)
        job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        raw, hydra = flatten(OmegaConf.to_container(job)), OmegaConf.to_container(config.hydra)
        with self._as_user_errors(overrides):
            values = flatten({key: _resolved_item(config, str(key)) for key in job})
            values["out"] = output_folder(config, list(self.typed), self.multirun)
        assert isinstance(hydra, dict)
        places = [hydra["run"], hydra["sweep"], hydra["job"]["name"], hydra["job"]["env_set"]]
        texts = " ".join(text for text in map(str, [*raw.values(), *places]) if "${" in text)
        if not config.hydra.callbacks:  # which get the whole config
            others = sorted(values.keys() - self.defaults)
            self.check_keys([k for k in others if not _may_read(f"{texts} {hydra['launcher']}", k)])
        return _Composed(values, texts)

    def _from_hydra(self, overrides: Overrides) -> DictConfig:
        argv = [self._for_hydra(each) for key, each in overrides.items() if not is_component(key)]
        launcher = getattr(overrides.get("hydra/launcher"), "value", None)
        if launcher in ("submitit_slurm", "submitit_local") and "cluster" not in overrides:
            argv.insert(0, f"cluster={launcher.partition('_')[2]}")
        config = self._compose(argv)
        OmegaConf.set_struct(config, False)
        present = flatten(OmegaConf.to_container(config))
        for key in self.defaults.keys() - present.keys():
            OmegaConf.update(config, key, self.defaults[key], merge=False)
        for key in sorted(filter(is_component, overrides), key=lambda key: key.count(".")):
            _set_component(config, overrides[key], self.defaults)
        self._name_overrides(config)
        return config

    def _compose(self, argv: list[str]) -> DictConfig:
        """A group takes `+` only if it is not among the defaults, which the user need not know."""
        try:
            return compose(self.name, argv, return_hydra_config=True)
        except HydraException as error:
            if (others := [_with_plus(text, str(error)) for text in argv]) == argv:
                raise
        except (ValueError, AssertionError, AttributeError) as error:  # Hydra lets these through
            raise UserError(f"Hydra cannot apply {' '.join(argv)}: {user_error(error)}") from error
        return self._compose(others)

    def _for_hydra(self, override: Override) -> str:
        """Every key of ours exists, whatever the files list, so `+` is welcome and never needed."""
        if override.prefix == "~":
            return str(override)
        if override.key in self.defaults:
            return str(replace(override, prefix="++"))
        is_listed = override.key in GROUPS or override.key.startswith("hydra/")
        return str(replace(override, prefix="")) if is_listed else str(override)

    def _name_overrides(self, config: DictConfig) -> None:
        """As they were typed, and so alike in all the cells of a sweep."""
        job, form = config.hydra.job, config.hydra.job.config.override_dirname
        task = [axis for axis in self.typed.values() if not is_hydras(axis.key)]
        config.hydra.overrides.task = literal([str(axis) for axis in task])
        named = sorted(str(axis) for axis in task if axis.key not in (*form.exclude_keys, "out"))
        job.override_dirname = literal(form.item_sep.join(named).replace("=", form.kv_sep))

    def _with_members(self, config: DictConfig, overrides: Overrides) -> DictConfig:
        """An aggregate takes its members' settings, unless a repeated run has them already."""
        is_listed = OmegaConf.is_list(config.model.members)
        if config.model.kind != "aggregate" or config.model.member_kind or is_listed:
            return config

        def settings(of: DictConfig) -> dict[str, Any]:
            return flatten(OmegaConf.to_container(OmegaConf.masked_copy(of, ["model", "train"])))

        def of_members(name: str) -> dict[str, Any]:
            return settings(self._from_hydra({**overrides, "model": Override("", "model", name)}))

        own = settings(config) | {"model.members": config.model.members}
        for key, value in with_members(own, of_members).items():
            OmegaConf.update(config, key, value, merge=False)
        return config

    @contextmanager
    def _as_user_errors(self, overrides: Overrides) -> Iterator[None]:
        try:
            yield
        except (HydraException, OmegaConfBaseException, YAMLError, KeyError) as error:
            loader = GlobalHydra.instance().config_loader()
            for key, each in overrides.items():
                if "." not in key and (choices := loader.get_group_options(key.partition("@")[0])):
                    check_choice(each, choices)
                elif not each.prefix and f"'{key}'" in str(error):
                    self.check_keys([key])
            raise user_error(error) from error


def first_overrides(axes: Mapping[str, Axis]) -> dict[str, Override]:
    return {key: axis.corners()[0] for key, axis in axes.items()}


def resolve_by_task(config: DictConfig, is_regression: bool) -> None:
    """In place, and only where `by_task` is no user's text."""
    raw: Any = OmegaConf.to_container(config)
    for key in ("model", "train", "epsilon", "bounds", "metrics"):
        config[key] = for_task(raw[key], is_regression)


def _with_plus(text: str, error: str) -> str:
    is_absent = f"Could not override '{text.partition('=')[0]}'." in error
    return f"+{text}" if is_absent and "No match in the defaults list" in error else text


def _resolved_item(config: DictConfig, key: str) -> Any:
    item = config[key]
    if not OmegaConf.is_config(item):
        return item
    return OmegaConf.to_container(item, resolve=key != "grids", throw_on_missing=True)


def _set_component(config: DictConfig, override: Override, defaults: dict[str, Any]) -> None:
    """Hydra would refuse an argument that no file lists, and lose a path on adding one to it."""
    section, name, *argument = override.key.split(".")
    if argument and not OmegaConf.is_dict(present := config[section][name]):
        config[section][name] = {TARGET: present}
    if override.prefix != "~":
        OmegaConf.update(config, override.key, override.value, merge=False)
    elif not argument:
        config[section][name] = defaults[override.key]
    else:
        parent = OmegaConf.select(config, override.key.rpartition(".")[0])
        if not OmegaConf.is_dict(parent) or argument[-1] not in parent:
            raise UserError(f"Cannot delete {override.key}: it is not set.")
        del parent[argument[-1]]


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    """A component is one flat setting, which holds its arguments."""
    if key in values:
        values[key] = value
        return
    section, name, *path, argument = key.split(".")
    node = values[f"{section}.{name}"] = copy.deepcopy(values[f"{section}.{name}"])
    for step in path:
        node = node[int(step) if isinstance(node, list) else step]
    node[int(argument) if isinstance(node, list) else argument] = value
