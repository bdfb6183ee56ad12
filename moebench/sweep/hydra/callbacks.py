"""`hydra.callbacks`, called in the command's own process, with a job for each cell."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from moebench.core import messages
from moebench.core.components import Component
from moebench.core.errors import ComponentError, UserError, described
from moebench.core.text import literal
from moebench.sweep.hydra.composition import resolve_by_task
from moebench.sweep.hydra.grid import HydraJob, Sweep

_HOOKS = [f"on_{what}_{when}" for what in ("run", "multirun", "job") for when in ("start", "end")]


class Callbacks:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.out = sweep, Path()
        self.kind = "multirun" if sweep.composer.multirun else "run"
        self.components = {
            f"hydra.callbacks.{name}": name for name in sweep.config.hydra.callbacks or ()
        }
        self.callbacks: list[Any] = []
        self.numbers: dict[int, int] = {}  # of the jobs that have started, by their `id`
        self.last: JobReturn | None = None
        for key in self.components:  # now, since a dry run should find a wrong path
            raw: Any = OmegaConf.to_container(sweep.config.hydra.callbacks)
            target = Component.parse(key, raw[self.components[key]]).target
            if isinstance(target, type) and not any(hasattr(target, hook) for hook in _HOOKS):
                raise ComponentError(f"{key} has none of {', '.join(_HOOKS)}.")

    def __bool__(self) -> bool:
        return bool(self.components)

    def start(self, out: Path) -> None:
        self.out = out
        config = self._entered(self.sweep.config, self.sweep.jobs)
        for key, name in self.components.items():
            try:
                values = OmegaConf.to_container(config.hydra.callbacks[name], resolve=True)
                self.callbacks.append(Component.parse(key, values).build())
            except UserError:
                raise
            except Exception as error:
                raise ComponentError(f"{key} cannot be built. {described(error)}") from error
        self._call(f"on_{self.kind}_start", config=config, config_name=self.sweep.composer.name)

    def end(self) -> None:
        returned = {"job_return": self.last} if self.kind == "run" else {}
        config, name = self._entered(self.sweep.config, self.sweep.jobs), self.sweep.composer.name
        self._call(f"on_{self.kind}_end", config=config, config_name=name, **returned)

    def start_job(self, job: HydraJob, task_function: Callable[..., Any]) -> None:
        self.numbers[id(job)] = len(self.numbers)
        if self:
            self._call("on_job_start", config=self._of(job), task_function=task_function)

    def end_job(self, job: HydraJob, value: dict[str, Any] | Exception) -> None:
        """`value` is the cell's summary, or why no run of it finished."""
        config = self._of(job)
        self.last = JobReturn(
            overrides=list(config.hydra.overrides.task),
            cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
            working_dir=os.getcwd(),
            task_name=config.hydra.job.name,
            status=JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED,
        )
        self.last.return_value = value
        self._call("on_job_end", config=config, job_return=self.last)

    def _of(self, job: HydraJob) -> DictConfig:
        argv = [str(each) for key, each in job.overrides.items() if not key.startswith("hydra")]
        number = self.numbers[id(job)]
        facts = {"job.num": number, "job.id": str(number), "overrides.task": literal(argv)}
        return self._entered(self.sweep.composer.config(job.overrides), [job], facts)

    def _entered(
        self, config: DictConfig, jobs: list[HydraJob], facts: dict[str, Any] | None = None
    ) -> DictConfig:
        """A copy with what Hydra fills in for a job, which `HydraConfig.get()` then gives too.

        Where `jobs` share a task it has that task's values, which a tracker may log.
        """
        tasks = {job.cell.learner.task.is_regression for job in jobs}
        config, folder = copy.deepcopy(config), literal(str(self.out.resolve()))
        folders = dict.fromkeys(("runtime.output_dir", "run.dir", "sweep.dir"), folder)
        with read_write(config.hydra), open_dict(config):
            for key, value in (folders | {"mode": self.kind.upper()} | (facts or {})).items():
                OmegaConf.update(config.hydra, key, value, merge=False)
            config.out = literal(str(self.out))
            if len(tasks) == 1:
                resolve_by_task(config, *tasks)
        HydraConfig.instance().set_config(config)
        return config

    def _call(self, hook: str, **arguments: Any) -> None:
        """As in Hydra, those that end go in reverse order, and an exception is only a warning."""
        for callback in self.callbacks[:: -1 if hook.endswith("end") else 1]:
            try:
                getattr(callback, hook, lambda **_: None)(**arguments)
            except Exception as error:
                messages.warn(f"{type(callback).__name__}.{hook} failed. {described(error)}")
