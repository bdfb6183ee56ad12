"""A sweep's settings as YAML: settings.yaml to be read, and .hydra/ to repeat it by.

The config that repeats it holds no launcher, sweeper or --config-dir, so a search repeats its
trials as a plain sweep. Its relative paths start from the working folder.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from moebench.core.text import literal
from moebench.sweep.hydra.grid import HydraJob, Sweep

_HYDRA_FILES = ("config.yaml", "hydra.yaml", "overrides.yaml")


class _Dumper(yaml.SafeDumper):
    """OmegaConf's own cannot write a file name that is not UTF-8."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


# OmegaConf reads 1e3 as a number, so such a text needs quotes.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_.]*[eE][-+]?\d+$"), list("-+0123456789")
)


def as_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def snapshot_names(sweep: Sweep) -> list[str]:
    folder = sweep.hydra.output_subdir
    return ["settings.yaml", *(f"{folder}/{name}" for name in _HYDRA_FILES if folder)]


def snapshot_files(sweep: Sweep, jobs: Sequence[HydraJob]) -> dict[str, str]:
    hydra: Any = OmegaConf.to_container(sweep.config.hydra, enum_to_str=True)
    hydras = _repeating(sweep, jobs), {"hydra": hydra}, hydra["overrides"]["task"]
    contents = settings_yaml(sweep, jobs), *map(as_yaml, hydras)
    return dict(zip(snapshot_names(sweep), contents, strict=False))


def settings_yaml(sweep: Sweep, jobs: Sequence[HydraJob]) -> str:
    """Each cell's checked settings, without those that do not apply to it."""
    cells = [
        {"dataset": cell.dataset.label, **cell.learner.values(), **cell.learner.columns()}
        | ({"dataset.problem": "regression"} if cell.learner.task.is_regression else {})
        | cell.dataset.as_columns()
        | cell.metric_columns()
        | cell.splitting.settings(cell.dataset.has_fixed_split)
        | {"seed": seed, "runs": len(cell.seeds)}
        for cell, seed in ((job.cell, int(job.values["seed"])) for job in jobs)
    ]
    common = {k: str(v) if isinstance(v, Path) else v for k, v in asdict(sweep.execution).items()}
    return as_yaml({**common, "cells": cells})


def _repeating(sweep: Sweep, jobs: Sequence[HydraJob]) -> dict[str, Any]:
    """A primary config that needs no preset: the first job's, with each job's differences."""
    first = {key: value for key, value in jobs[0].values.items() if key in sweep.composer.defaults}
    varied = [key for key in first if any(job.values.get(key) != first[key] for job in jobs)]
    cells = [{key: job.values.get(key) for key in varied} for job in jobs] if varied else []
    config: dict[str, Any] = {}
    own = {"out": None, "grids": [], "cells": cells, "search": sweep.search}
    for key, value in (first | own).items():
        *sections, name = key.split(".")
        node = config
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = value
    return literal(config)
