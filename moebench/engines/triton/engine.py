"""Feeds a stack of jobs to the Triton kernel, which is imported only once an engine is made."""

import importlib.util
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from moebench.engines.base import CUDA_LOCK, Engine, Job
from moebench.engines.gate_form import gate_form
from moebench.engines.kernels import TRITON
from moebench.engines.shuffle import epoch_orders
from moebench.engines.triton import layout
from moebench.settings.learner import LearnerSettings
from moebench.settings.train import TrainSettings

_STEPS_PER_LAUNCH = 2**22  # of all runs together; bounds the memory that shuffling takes


class FusedEngine(Engine):
    """Shapes: r runs, m rows.

    An engine works on a CUDA stream of its own and waits for no other, so engines that are driven
    from different threads share the card.
    """

    name = "triton"

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        from moebench.engines.triton.kernel import train_steps

        super().__init__(jobs, recipe, device)
        assert len({self.stack_key(job, recipe) for job in jobs}) == 1
        tile = _tile_of(jobs[0])
        assert tile is not None
        self.kernel, self.tile = train_steps, tile
        self.models = [job.model for job in jobs]
        self.row_count, self.features = jobs[0].rows.shape
        self.stream = torch.cuda.Stream(device) if _is_cuda(device) else None
        with self._on_stream():
            self.weights = layout.packed(self.models, tile, device)
            forms = [gate_form(model.gate) for model in self.models]
            self.forms = torch.tensor(forms, dtype=torch.float32, device=device)
            self.seeds = torch.tensor([job.seed for job in jobs], device=device)
            self._upload_rows()

    @staticmethod
    def refusal(learner: LearnerSettings, device: str) -> str | None:
        if not _is_cuda(device) and os.environ.get("TRITON_INTERPRET") != "1":
            return "it runs on CUDA only"
        if lacking := TRITON.lacks(learner):
            return f"it trains by the paper's protocol only, and has no {', '.join(lacking)}"
        hidden, experts = learner.model.hidden, learner.experts
        if layout.tile_for(hidden, experts) is None:
            sizes = " or ".join(f"{t.hidden} and {t.experts}" for t in layout.TILES[1:])
            return f"{hidden} hidden units and {experts} experts do not fit on chip; {sizes} do"
        if importlib.util.find_spec("triton") is None:
            return "Triton is not installed"
        return None

    @staticmethod
    def stack_key(job: Job, recipe: TrainSettings) -> object:
        return job.rows.shape, _tile_of(job)

    def run_epochs(self, first: int, stop: int) -> None:
        together = max(1, _STEPS_PER_LAUNCH // (len(self.jobs) * self.row_count))
        with self._on_stream():
            for epoch in range(first, stop, together):
                self._launch(epoch, min(epoch + together, stop))

    def write_back(self) -> None:
        with self._on_stream():
            layout.unpack(self.weights, self.models)

    @contextmanager
    def _on_stream(self) -> Iterator[None]:
        """Queues the block's work on this engine's stream and device, then waits for it."""
        if self.stream is None:
            with CUDA_LOCK:  # the interpreter keeps its state in globals
                yield
            return
        with torch.cuda.device(self.stream.device), torch.cuda.stream(self.stream):
            with CUDA_LOCK:
                yield
            self.stream.synchronize()

    def _upload_rows(self) -> None:
        """The cells of each distinct matrix once, and [r, m] tables of every run's rows."""

        def joined(arrays: list[np.ndarray], dtype: type) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, dtype=dtype)).to(self.device)

        matrices = {id(job.rows): job.rows for job in self.jobs}
        # Two cells of one row in the same column would race.
        assert all(rows.has_canonical_format for rows in matrices.values())
        # An empty tensor has no address to give the kernel, so end on a spare cell.
        spare = np.zeros(1, np.int8)
        self.columns = joined([*(rows.indices for rows in matrices.values()), spare], np.int32)
        self.values = joined([*(rows.data for rows in matrices.values()), spare], np.float32)

        sizes = [0, *(len(rows.data) for rows in matrices.values())]
        offsets = dict(zip(matrices, np.cumsum(sizes, dtype=np.int64), strict=False))
        bounds = [
            job.rows.indptr[None].astype(np.int64) + offsets[id(job.rows)] for job in self.jobs
        ]
        self.starts = joined([bound[:, :-1] for bound in bounds], np.int64)
        self.lengths = joined([np.diff(bound) for bound in bounds], np.int32)
        self.scales = joined([job.label_over_norm()[None] for job in self.jobs], np.float32)

    def _launch(self, first: int, stop: int) -> None:
        epochs = torch.arange(first, stop, device=self.device)
        rows = torch.arange(self.row_count, device=self.device)
        order = epoch_orders(self.seeds[:, None, None], epochs[:, None], rows).flatten(1)
        # Looked up here, for all steps at once, the kernel has one dependent load fewer.
        examples = [table.gather(1, order) for table in (self.starts, self.lengths, self.scales)]
        self.kernel[(len(self.jobs),)](
            *self.weights,
            self.forms,
            self.columns,
            self.values,
            *examples,
            self.features,
            order.shape[1],
            float(self.recipe.lr),
            *self.tile,
            num_warps=8,
            num_stages=1,  # a pipelined load could overtake the previous step's stores
        )


def _is_cuda(device: str) -> bool:
    return torch.device(device).type == "cuda"


def _tile_of(job: Job) -> layout.Tile | None:
    return layout.tile_for(job.model.gate.hidden, job.model.gate.experts)
