"""Hydra's and OmegaConf's errors as a `UserError` of one line."""

from omegaconf.errors import InterpolationResolutionError, OmegaConfBaseException

from moebench.core.errors import UserError, did_you_mean
from moebench.sweep.hydra.overrides import Override, is_hydras

_EXTRAS = {"joblib": "joblib", "submitit": "slurm", "optuna": "optuna"}


def user_error(error: Exception) -> UserError:
    if isinstance(error, KeyError) and not isinstance(error, OmegaConfBaseException):
        return UserError(f"hydra.job.env_copy names {error}, which is not in the environment.")
    lines = (str(error) or str(error.__cause__)).strip().splitlines()
    is_interpolation = isinstance(error, InterpolationResolutionError)
    hint = " To keep a ${ as it is, write \\${." if is_interpolation else ""
    return UserError(" ".join(line.strip() for line in lines[:2]).removesuffix(".") + f".{hint}")


def check_choice(override: Override, choices: list[str]) -> None:
    group, choice = override.key, override.value
    if not isinstance(choice, str) or choice in choices or "${" in choice:
        return
    if is_hydras(group) and (extra := _EXTRAS.get(choice.partition("_")[0])):
        raise UserError(f'{group}={choice} needs an extra: pip install ".[{extra}]" in the clone.')
    hint = did_you_mean(choice, choices)
    raise UserError(f"{group} must be one of {', '.join(choices)}; got {choice!r}.{hint}")
