"""The `hydra.*` settings. Each is either read here, or refused with the reason."""

from dataclasses import dataclass, fields
from importlib.resources import files
from typing import Any

from hydra.conf import HydraConf, JobConf, RunDir, SweepDir
from omegaconf import DictConfig, OmegaConf

from moebench.core.errors import UserError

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
}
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
        _refuse_what_has_no_effect(hydra, typed)
        verbose = hydra.verbose
        if not isinstance(verbose, bool):
            verbose = list(map(str, verbose)) if OmegaConf.is_list(verbose) else [str(verbose)]
        return cls(
            _plugin(hydra, "launcher"),
            _plugin(hydra, "sweeper"),
            hydra.output_subdir,
            None if choices["hydra/job_logging"] in _QUIET else f"{hydra.job.name}.log",
            verbose,
            dict(hydra.job.env_set),
        )


def output_folder(config: DictConfig, typed: list[str], multirun: bool) -> Any:
    """The value of `out`, for which `hydra.run.dir` and `hydra.sweep.dir` are other names."""
    names = ["hydra.sweep.dir", "hydra.run.dir"][:: 1 if multirun else -1]
    given = [name for name in names if name in typed]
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
    target = str(hydra[kind]._target_)
    known = {
        "Basic": "basic",
        "Joblib": "joblib",
        "submitit_launcher.Local": "submitit_local",
        "submitit_launcher.Slurm": "submitit_slurm",
    }
    names = [name for start, name in known.items() if f".{start}{kind.title()}" in target]
    return names[0] if names else str(hydra.runtime.choices[f"hydra/{kind}"])


def _refuse_what_has_no_effect(hydra: DictConfig, typed: list[str]) -> None:
    def refuse(key: str, reason: str) -> None:
        raise UserError(f"{key} is not supported: {reason}.")

    raw: Any = OmegaConf.to_container(hydra)
    for key in typed:
        if f"{key}.".startswith(tuple(f"{name}." for name in _FILLED_IN)):
            refuse(key, "Hydra fills it in")
    known: dict[str, Any] = {"": HydraConf, "job.": JobConf, "run.": RunDir, "sweep.": SweepDir}
    # A plugin's own keys are checked when it is built.
    basic = [name for name in ("launcher", "sweeper") if _plugin(hydra, name) == "basic"]
    known |= {f"{name}.": OmegaConf.get_type(hydra[name]) for name in basic}
    for prefix, kind in known.items():
        node = raw[prefix[:-1]] if prefix else raw
        for key in node.keys() - {each.name for each in fields(kind)}:
            if node[key]:
                raise UserError(f"There is no key hydra.{prefix}{key}. See moebench --cfg hydra.")
    for key, (allowed, reason) in _FIXED.items():
        section, name = key.split(".")
        if raw[section].get(name) not in allowed:
            refuse(f"hydra.{key}", reason)
    for group, reason in {
        "job_logging": _OUR_LOG,
        "hydra_logging": _OUR_LOG,
        "help": "moebench --help does not load Hydra",
    }.items():
        choice = hydra.runtime.choices[f"hydra/{group}"]
        if choice not in ("default", *_QUIET):
            refuse(f"hydra/{group}={choice}", reason)
        if raw[group] != _shipped(group, choice):
            refuse(f"hydra.{group}", reason)


def _shipped(group: str, choice: str) -> Any:
    with files("hydra.conf").joinpath(f"hydra/{group}/{choice}.yaml").open() as file:
        return OmegaConf.to_container(OmegaConf.load(file))
