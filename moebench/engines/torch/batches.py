"""The rows of a stack of runs on the device, and each step's batch of them.

Shapes: r runs, m rows, b rows of a batch, d features.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from moebench.engines.base import Job
from moebench.engines.shuffle import dropout_threshold, row_keys, scramble
from moebench.model.pixels import shifted_columns
from moebench.settings.train import TrainSettings


class StackedBatches:
    """All runs' rows, end to end in CSR form. A batch past the last row has rows of no weight."""

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(device)

        self.recipe, self.device = recipe, device
        self.row_count, self.features = jobs[0].rows.shape
        self.size = min(recipe.batch_size, self.row_count)
        lengths = [np.diff(job.rows.indptr).astype(np.int64) for job in jobs]
        longest = max(1, max(int(length.max()) for length in lengths))
        self.reach = torch.arange(longest, device=device)
        self.lengths = joined(lengths)
        self.starts = self.lengths.cumsum(0) - self.lengths
        # Reading a short row as if it were the longest must stay inside the arrays.
        spare = np.zeros(longest, np.int32)
        self.columns = joined([*(job.rows.indices for job in jobs), spare])
        self.values = joined([*(job.rows.data for job in jobs), spare.astype(np.float32)])
        self.labels = joined([job.labels for job in jobs])
        self.row_weights = joined([job.row_weights(recipe) for job in jobs]).float()
        estimates = [job.estimates for job in jobs if job.estimates is not None]
        self.told = {"estimates": joined(estimates)} if estimates else {}
        if reach := recipe.shift:
            self.shifted = joined([shifted_columns(jobs[0].model.image, self.features, reach)])

        self.seeds = torch.tensor([[job.seed] for job in jobs], device=device)
        self.slots = torch.arange(self.size, device=device)
        self.order = self.seeds.new_zeros(
            len(jobs), recipe.steps_an_epoch(self.row_count) * self.size
        )
        self.keys = self.seeds.new_zeros(len(jobs), self.row_count)
        self.position = self.seeds.new_zeros(())

    def shuffle(self, epoch: int) -> None:
        rows = torch.arange(self.row_count, device=self.device)
        offsets = torch.arange(len(self.seeds), device=self.device)[:, None] * self.row_count
        self.keys.copy_(row_keys(self.seeds, epoch, rows))
        self.order[:, : self.row_count] = self.keys.argsort(-1) + offsets
        self.position.zero_()

    def next(self, size: int) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor], Tensor]:
        """x [r, b, d]; and each row's label, share of the mean, further values and key [r, b]."""
        slots = self.position + self.slots[:size]
        self.position += size
        real = slots < self.row_count
        rows = self.order.index_select(1, slots)
        keys = self.keys.flatten()[rows]
        cells = self.starts[rows][..., None] + self.reach
        present = (self.reach < self.lengths[rows][..., None]) & real[:, None]
        columns, values = self.columns[cells].long(), self.values[cells]
        if dropout := self.recipe.dropout:
            draws = scramble(keys[..., None] + columns)
            present = present & (draws >= dropout_threshold(dropout))
            values = values / (1 - dropout)
        if self.recipe.shift:
            shifts = scramble(keys + self.features) % len(self.shifted)
            columns = self.shifted[shifts[..., None], columns]
            present, columns = present & (columns >= 0), columns.clamp_min(0)
        x = values.new_zeros(*rows.shape, self.features)
        x.scatter_add_(-1, columns, torch.where(present, values, 0))
        told = {name: each[rows] for name, each in self.told.items()}
        told["is_real"] = real.expand_as(rows)
        return x, self.labels[rows], self.row_weights[rows] * (real / real.sum()), told, keys
