"""The rows of a stack of runs on the device, and each step's batch of them.

Shapes: r runs, m rows, b rows of a batch, d features.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from moebench.engines.base import Job
from moebench.engines.shuffle import row_keys, scramble
from moebench.engines.torch.draws import is_kept, threshold_of
from moebench.model.pixels import shifted_columns
from moebench.settings.train import TrainSettings

Named = dict[str, Tensor]
_CELLS_IN_A_WINDOW, _STEPS_IN_A_WINDOW = 2**18, 256  # of one run, at most
_SPARSE = 8  # times as many features as a row has; with fewer, the zeros are stored too


class StackedBatches:
    """A step reads its batch from a window of the next few, which `fill` gathers in bulk.

    So no shape that a step sees depends on the number of rows, and one compiled step serves all
    splits. The last batch is filled up with copies of its last row, which have no weight.
    """

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            whole = np.concatenate(arrays) if len(arrays) > 1 else np.require(arrays[0], None, "W")
            return torch.from_numpy(whole).to(device)

        self.recipe, self.device = recipe, device
        self.row_count, self.features = jobs[0].rows.shape
        self.size = min(recipe.batch_size, self.row_count)
        self.by_row = {
            "y": joined([job.labels for job in jobs]),
            "shares": joined([job.row_weights(recipe) for job in jobs]).float(),
        }
        if estimates := [job.estimates for job in jobs if job.estimates is not None]:
            self.by_row["estimates"] = joined(estimates)
        lengths = [np.diff(job.rows.indptr).astype(np.int64) for job in jobs]
        longest = max(1, *(int(each.max()) for each in lengths))
        width = min(2 ** (longest - 1).bit_length(), self.features)  # which splits agree on
        self.is_sparse = _SPARSE * np.mean(lengths) < self.features
        if self.is_sparse:
            self.reach = torch.arange(width, device=device)
            self.lengths = joined(lengths)
            self.starts = self.lengths.cumsum(0) - self.lengths
            # Reading a short row as if it were the longest must stay inside the arrays.
            spare = np.zeros(width, np.int32)
            self.columns = joined([*(job.rows.indices for job in jobs), spare])
            self.values = joined([*(job.rows.data for job in jobs), spare.astype(np.float32)])
        else:
            self.by_row["values"] = joined([job.rows.toarray() for job in jobs])
            width = self.features
        if reach := recipe.shift:
            self.shifted = joined([shifted_columns(jobs[0].model.image, self.features, reach)])

        self.threshold = threshold_of(recipe.dropout, device)
        self.seeds = torch.tensor([[job.seed] for job in jobs], device=device)
        self.first_rows = torch.arange(len(jobs), device=device)[:, None] * self.row_count
        places = torch.arange(recipe.steps_an_epoch(self.row_count) * self.size, device=device)
        self.places = places.clamp_max(self.row_count - 1)
        self.is_real = (places < self.row_count).view(-1, 1, self.size)
        self.shares = self.is_real / self.is_real.sum(-1, keepdim=True)
        self.steps = max(1, min(_STEPS_IN_A_WINDOW, _CELLS_IN_A_WINDOW // (self.size * width)))
        self.position = self.seeds.new_zeros(1)
        self.window: Named = {}

    def shuffle(self, epoch: int, rates: np.ndarray) -> None:
        """`rates` has a row for each step, which the step gets with its batch."""
        if self.device == "cpu":  # NumPy is several times quicker at this
            found = row_keys(self.seeds.numpy(), epoch, np.arange(self.row_count))
            keys, order = torch.from_numpy(found), torch.from_numpy(found.argsort())
        else:
            keys = row_keys(self.seeds, epoch, torch.arange(self.row_count, device=self.device))
            order = keys.argsort()
        order = order.index_select(1, self.places) + self.first_rows
        self.order = order.unflatten(1, (-1, self.size)).transpose(0, 1)
        self.keys = keys.flatten()
        self.rates = torch.from_numpy(rates.astype(np.float32)).to(self.device)

    def fill(self, first: int) -> None:
        """With that step's batch and the next ones. The window stays where it is in memory."""
        some = slice(first, first + self.steps)
        rows = self.order[some]
        found = {"rates": self.rates[some], "is_real": self.is_real[some].expand(rows.shape)}
        for name, each in (self.by_row | {"keys": self.keys}).items():
            found[name] = each.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        found["shares"] *= self.shares[some]
        if self.is_sparse:
            cells = self.starts[rows][..., None] + self.reach
            is_present = self.reach < self.lengths[rows][..., None]
            found["columns"] = self.columns.take(cells)
            found["values"] = self.values.take(cells) * is_present
        for name, each in found.items():
            if name not in self.window:
                self.window[name] = each.new_zeros(self.steps, *each.shape[1:])
            self.window[name][: len(each)] = each
        self.position.zero_()

    def next(self, size: int) -> Named:
        """`x` [r, b, d]; `y`, `shares` of the mean, `keys` and `is_real` [r, b]; and `rates`."""
        batch = {name: each.index_select(0, self.position)[0] for name, each in self.window.items()}
        self.position += 1
        if size < self.size:
            batch = {name: x if name == "rates" else x[:, :size] for name, x in batch.items()}
        values, keys = batch.pop("values"), batch["keys"]
        every = torch.arange(self.features, device=self.device)
        columns = batch.pop("columns", every).long()
        if dropout := self.recipe.dropout:
            values = values / (1 - dropout) * is_kept(keys, columns, self.threshold)
        if self.recipe.shift:
            shifts = scramble(keys + self.features) % len(self.shifted)
            columns = self.shifted[shifts[..., None], columns]
            values, columns = values * (columns >= 0), columns.clamp_min(0)
        if self.is_sparse or self.recipe.shift:
            values = values.new_zeros(*keys.shape, self.features).scatter_add_(-1, columns, values)
        return batch | {"x": values}
