"""The `hydra.*` settings. Each is either read here, or refused with the reason."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from importlib.resources import files
from typing import Any, NoReturn

from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf

from moebench.core.errors import UserError
from moebench.core.log import Log, logged

_OUR_LOG = (
    "moebench keeps its own log, so that nothing breaks into its progress bar. Use hydra.verbose, "
    "hydra.job.name or hydra/job_logging=disabled"
)
_FILLED_IN = (
    *("hydra.runtime", "hydra.overrides", "hydra.job.id", "hydra.job.num"),
    *("hydra.job.override_dirname", "hydra.job.config_name"),
)
# The settings that must stay as they are, each with its values and the reason.
_FIXED: dict[str, tuple[tuple[Any, ...], str]] = {
    "job.chdir": ((None, False), "runs share one process, and so its working folder"),
    "sweep.subdir": (("${hydra.job.num}",), "a sweep writes one folder, and none for each job"),
    "sweeper.max_batch_size": ((None,), "a sweep is planned whole. To hold it back, use workers"),
    **dict.fromkeys(("job.id", "job.num", "runtime.output_dir"), (("???",), "Hydra fills it in")),
}
# Likewise, what a launcher would accept and ignore.
_FIXED_OF_LAUNCHER: dict[str, dict[str, tuple[tuple[Any, ...], str]]] = {
    "joblib": {
        "launcher.backend": ((None, "loky"), "the jobs run in loky's processes"),
        "launcher.prefer": ((None, "processes"), "the jobs run in loky's processes"),
        "launcher.require": ((None,), "the jobs run in loky's processes"),
    },
    "submitit_local": {
        "launcher.mem_gb": ((None,), "only Slurm limits a job's memory"),
        "launcher.name": ((None, "${hydra.job.name}"), "only Slurm names its jobs"),
    },
}
_OUR_PLUGINS = {
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher": "basic",
    "hydra._internal.core_plugins.basic_sweeper.BasicSweeper": "basic",
    "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher": "joblib",
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.LocalLauncher": "submitit_local",
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher": "submitit_slurm",
}
_BASIC_KEYS = {"launcher": {"_target_"}, "sweeper": {"_target_", "max_batch_size", "params"}}
_SECTIONS = ("run", "sweep", "job", "job.config", "job.config.override_dirname")
_FOLDERS = ("hydra.sweep.dir", "hydra.run.dir")
_QUIET = ("disabled", "none")


@dataclass(frozen=True)
class HydraSettings:
    launcher: str
    sweeper: str
    output_subdir: str | None
    log_name: str | None  # of the file in `out`
    verbose: bool | list[str]
    environment: dict[str, str]

    @classmethod
    def parse(cls, config: DictConfig, typed: list[str]) -> "HydraSettings":
        """`typed` are the keys on the command line."""
        hydra, choices = config.hydra, config.hydra.runtime.choices
        for key in typed:
            _check_typed(key)
        plugins = {kind: _plugin(hydra, kind) for kind in ("launcher", "sweeper")}
        _refuse_unknown_keys(hydra, plugins)
        _refuse_changes(hydra, plugins["launcher"])
        _refuse_in_cells(config)
        verbose = hydra.verbose
        if not isinstance(verbose, bool):
            verbose = list(verbose) if OmegaConf.is_list(verbose) else [verbose]
            if not all(isinstance(name, str) for name in verbose):
                raise UserError("hydra.verbose must be true, false, or the names of loggers.")
        return cls(
            plugins["launcher"],
            plugins["sweeper"],
            hydra.output_subdir,
            None if choices["hydra/job_logging"] in _QUIET else f"{hydra.job.name}.log",
            verbose,
            dict(hydra.job.env_set),
        )

    @property
    def is_search(self) -> bool:
        return self.sweeper != "basic"

    @contextmanager
    def applied(self, command: str) -> Iterator[Log]:
        """Sets the environment, and starts the log with the command."""
        with env_override(self.environment), logged(command, self.verbose) as log:
            yield log


def output_folder(config: DictConfig, typed: list[str], multirun: bool) -> Any:
    """The value of `out`, for which `hydra.run.dir` and `hydra.sweep.dir` are other names."""
    names = _FOLDERS[:: 1 if multirun else -1]
    given = [name for name in names if name in typed]
    if len(given) > 1 and config.hydra.run.dir != config.hydra.sweep.dir:
        raise UserError(f"{' and '.join(given)} are both names for out. Give only one of them.")
    if given and "out" in typed:
        raise UserError(f"{given[0]} is another name for out. Give only one of them.")
    if not given and config.out is not None:
        return config.out
    raw: Any = OmegaConf.to_container(config.hydra)
    # A primary config that does not build on ours has Hydra's own folders.
    unset = "outputs", *(place["dir"] for place in _shipped("output", "default").values())
    given += [name for name in names if raw[name.split(".")[1]]["dir"] not in unset]
    return OmegaConf.select(config, given[0]) if given else None


def _plugin(hydra: DictConfig, kind: str) -> str:
    """Its name, which for one that a YAML file builds on is that of its class."""
    key, choice = f"hydra.{kind}._target_", str(hydra.runtime.choices.get(f"hydra/{kind}"))
    target = OmegaConf.select(hydra, f"{kind}._target_", throw_on_resolution_failure=False)
    installed = Plugins.instance().discover(Launcher if kind == "launcher" else Sweeper)
    remedy = f"Choose a {kind} with hydra/{kind}=NAME."
    if target not in [f"{each.__module__}.{each.__name__}" for each in installed]:
        raise UserError(f"{key} must name an installed {kind} plugin; got {target!r}. {remedy}")
    usual = getattr(OmegaConf.get_type(hydra[kind]), "_target_", target)
    if target != usual and (target in _OUR_PLUGINS or choice in _OUR_PLUGINS.values()):
        raise UserError(f"{key} does not go with the settings of hydra/{kind}={choice}. {remedy}")
    return _OUR_PLUGINS.get(target, target if choice in _OUR_PLUGINS.values() else choice)


def _refuse(key: str, reason: str) -> NoReturn:
    raise UserError(f"{key} is not supported: {reason}.")


def _check_typed(key: str) -> None:
    if f"{key}.".startswith(tuple(f"{name}." for name in _FILLED_IN)):
        _refuse(key, "Hydra fills it in")
    if key.startswith(("hydra.hydra_help", "hydra/hydra_help")):
        _refuse(key, "only --hydra-help reads it")


def _refuse_unknown_keys(hydra: DictConfig, plugins: dict[str, str]) -> None:
    # joblib passes over a key that it does not know. Other plugins check theirs when built.
    sections = ["", *_SECTIONS, *["launcher"] * (plugins["launcher"] == "joblib")]
    schemas = {name: OmegaConf.get_type(OmegaConf.select(hydra, name)) for name in sections}
    known = {
        name: {each.name for each in fields(schema)} - {"defaults"}
        for name, schema in schemas.items()
        if is_dataclass(schema)
    }
    known |= {kind: _BASIC_KEYS[kind] for kind, name in plugins.items() if name == "basic"}
    for section, keys in known.items():
        node: Any = OmegaConf.to_container(OmegaConf.select(hydra, section))
        for key in sorted(node.keys() - keys):
            name = ".".join(filter(None, ("hydra", section, key)))
            if (name, node[key]) != ("hydra.env", {}):  # what the group hydra/env leaves
                raise UserError(f"There is no key {name}. See moebench --cfg hydra.")


def _refuse_in_cells(config: DictConfig) -> None:
    """Hydra's settings are read once, before the cells' own values are applied."""
    lists = [config[key] for key in ("grids", "cells") if OmegaConf.is_list(config[key])]
    params = OmegaConf.select(config, "hydra.sweeper.params")
    if params is not None and not OmegaConf.is_dict(params):
        raise UserError("hydra.sweeper.params must be a mapping from keys to values.")
    for values in filter(OmegaConf.is_dict, [params, *(each for some in lists for each in some)]):
        for key in (str(key).lstrip("+~") for key in values):
            if re.match(r"hydra([./]|$)", key) and key not in _FOLDERS:
                raise UserError(f"{key} holds for a whole sweep. Set it outside what is swept.")


def _refuse_changes(hydra: DictConfig, launcher: str) -> None:
    raw: Any = OmegaConf.to_container(hydra)
    for key, (allowed, reason) in (_FIXED | _FIXED_OF_LAUNCHER.get(launcher, {})).items():
        section, name = key.split(".")
        if raw[section].get(name) not in allowed:
            _refuse(f"hydra.{key}", reason)
    for group, reason in {
        "job_logging": _OUR_LOG,
        "hydra_logging": _OUR_LOG,
        "help": "moebench --help does not load Hydra",
    }.items():
        choice = hydra.runtime.choices.get(f"hydra/{group}")
        if choice not in ("default", *_QUIET):
            _refuse(f"hydra/{group}={choice}", reason)
        if raw[group] != _shipped(group, choice):
            _refuse(f"hydra.{group}", reason)


def _shipped(group: str, choice: str) -> Any:
    with files("hydra.conf").joinpath(f"hydra/{group}/{choice}.yaml").open() as file:
        return OmegaConf.to_container(OmegaConf.load(file))
