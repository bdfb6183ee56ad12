"""Feeds a job to one of the two compiled kernels. They release the GIL, so runs use threads."""

from collections.abc import Sequence

import numpy as np

from moebench.engines.base import Engine, Job
from moebench.engines.denormals import denormals_flushed
from moebench.engines.kernels import SINGLE, lacking_on_cpu
from moebench.engines.numba.batch.kernel import BatchKernel
from moebench.engines.numba.compiling import Epochs
from moebench.engines.numba.single.kernel import ExampleKernel
from moebench.engines.shuffle import row_keys
from moebench.settings.learner import LearnerSettings
from moebench.settings.train import TrainSettings


class CompiledEngine(Engine):
    name = "numba"
    stacks = False

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        super().__init__(jobs, recipe, device)
        (self.job,) = jobs
        model = self.job.model
        is_single = not (SINGLE.lacks_of(recipe) or model.tabular or model.gaussian)
        self.kernel = (ExampleKernel if is_single else BatchKernel)(self.job, recipe)

    @staticmethod
    def refusal(learner: LearnerSettings, device: str) -> str | None:
        if device != "cpu":
            return "it runs on the CPU only"
        lacking = lacking_on_cpu(learner)
        return f"it has no {lacking[0]}" if lacking else None

    @staticmethod
    def stack_key(job: Job, recipe: TrainSettings) -> object:
        return id(job)

    def run_epochs(self, first: int, stop: int) -> None:
        numbers, rows = np.arange(first, stop), len(self.job.labels)
        keys = row_keys(np.int64(self.job.seed), numbers[:, None], np.arange(rows))
        factors = np.array([self.recipe.rate_factors(epoch, rows) for epoch in range(first, stop)])
        warm = np.array([self.recipe.warms_up(epoch) for epoch in range(first, stop)])
        progress = np.array([self.recipe.progress(epoch) for epoch in range(first, stop)])
        with denormals_flushed():
            self.kernel.train(Epochs(first, keys, keys.argsort(-1), factors, warm, progress))

    def write_back(self) -> None:
        self.kernel.write_back()
