"""A cell: the checked settings of one point of a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from moebench.core import checks
from moebench.core.components import Component
from moebench.core.errors import UserError
from moebench.data.splits import Splitting
from moebench.evaluation.metrics import Metric, parse_metrics
from moebench.settings.by_task import for_task
from moebench.settings.data import DataSettings
from moebench.settings.flat import section
from moebench.settings.learner import LearnerSettings
from moebench.settings.model import is_of_learner
from moebench.settings.parts import without_top_k_arguments

_SEED_LIMIT = 2**32  # torch's generator reads no more bits
_RUNS = 10
_OF_REGRESSION = ("model.calibration_share", "train.mean_error", "model.scale_target")


@dataclass(frozen=True)
class Cell:
    """One combination of settings, and the seeds of its runs."""

    dataset: DataSettings
    learner: LearnerSettings  # for classes; the task is known only once the data is read
    regressor: LearnerSettings
    splitting: Splitting
    seeds: range
    metrics: tuple[Metric, ...]  # likewise
    regression_metrics: tuple[Metric, ...]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Cell":
        splitting, runs = Splitting.parse(values), values["runs"]
        data, metrics = DataSettings.parse(section(values, "dataset")), values.get("metrics")
        folds = None if data.has_fixed_split else splitting.folds
        usual = folds or (_RUNS if splitting.test_size else 1)
        runs = checks.whole(1)("runs", usual if runs is None else runs)
        # With folds a seed names a whole partition, and each of its runs has a number of its own.
        first = checks.whole(0)("seed", values["seed"]) * (folds or 1)
        if first + runs > _SEED_LIMIT:
            raise UserError(f"seed + runs must be at most {_SEED_LIMIT}; got {first + runs}.")
        values = _without_unread_arguments(values)
        learner, regressor = (LearnerSettings.parse(values, task) for task in (False, True))
        seeds = range(first, first + runs)
        by_task = (parse_metrics(for_task(metrics, task)) for task in (False, True))
        return cls(data, learner, regressor, splitting, seeds, *by_task)

    def asked_metrics(self, is_regression: bool) -> tuple[Metric, ...]:
        return self.regression_metrics if is_regression else self.metrics

    def for_task(self, is_regression: bool) -> "Cell":
        """With the `learner` and the `metrics` of that task alone."""
        learner = self.regressor if is_regression else self.learner
        metrics = tuple(m for m in self.asked_metrics(is_regression) if m.serves(is_regression))
        return Cell(self.dataset, learner, learner, self.splitting, self.seeds, metrics, metrics)

    @property
    def seems_regression(self) -> bool:
        """A guess, for data that cannot be had. Its lack is the fault to report, not a metric."""
        if self.dataset.problem != "auto" or not self.dataset.applies("dataset.problem"):
            return self.dataset.problem == "regression"
        return not all(metric.serves(False) for metric in self.metrics)

    @property
    def components(self) -> list[Component]:
        """Those that decide a run's numbers. A loader does so only through its data."""
        return [*self.learner.components, *(metric.component for metric in self.metrics)]

    def sources(self) -> dict[str, str]:
        return {path: found for part in self.components for path, found in part.sources().items()}

    def metric_columns(self) -> dict[str, Any]:
        """The key `metrics` as reports show it, where there are any."""
        values = [metric.component.value for metric in self.metrics]
        return {"metrics": values} if values else {}

    def ignores(self, key: str) -> str | None:
        """The choice because of which `key` does not apply here, if it does not."""
        if self.learner.members and is_of_learner(key) and key not in self.learner.applicable():
            is_read = any(not replace(self, learner=m).ignores(key) for m in self.learner.members)
            return None if is_read else f"model.members=[{','.join(self.learner.model.members)}]"
        gate, is_of_top_k = self.learner.model.gate, key in ("model.gate.k", "model.gate.noise")
        if is_of_top_k and self.learner.has_one_gate and key not in gate.columns():
            return str(gate)
        key = ".".join(key.split(".")[:2])  # a component's arguments go with it
        if key.startswith("dataset.") and not self.dataset.applies(key):
            return f"dataset={self.dataset.label}"
        is_fixed = self.dataset.has_fixed_split
        of_the_split = key in ("test_size", "test_seed", "folds", "stratify")
        if of_the_split and key not in self.splitting.settings(is_fixed):
            if is_fixed:
                return f"the fixed splits of dataset={self.dataset.label}"
            if not self.splitting.test_size and key != "folds":
                return "test_size=0"
            return f"folds={self.splitting.folds}" if key == "test_size" else None
        if is_of_learner(key) and key not in self.learner.applicable():
            if key == "train.adam_beta2" and not self.learner.is_rival:
                return f"train.optimizer={self.learner.train.optimizer}"
            if key in _OF_REGRESSION and not self.learner.task.is_regression:
                return f"the classes of dataset={self.dataset.label}"
            if key == "train.sharpen" and not self.learner.is_rival:
                part = gate if self.learner.has_one_gate else f"model={self.learner.model.name}"
                return f"a regression under {part}"
            if key == "model.calibration_share" and self.learner.has_one_gate:
                return str(gate if self.learner.is_ranked else self.learner.train.objective)
            if (
                key in ("epsilon", "model.networks", "train.mean_error")
                and self.learner.has_one_gate
            ):
                return str(gate)
            return f"model={self.learner.model.name}"
        return None


def _without_unread_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    members = [_without_unread_arguments(m) for m in values.get("model.member_settings") or ()]
    gate = without_top_k_arguments(values["model.gate"])
    return {**values, "model.gate": gate, "model.member_settings": members}
