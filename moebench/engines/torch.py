"""The general engine: autograd on the definition, for a stack of runs at once, on any device.

A step reads and writes only tensors that stay on the device, its own counters included. So it
never waits for the host, and on CUDA it is captured once and replayed as a graph. A user's modules
may do what a graph cannot, so they are never captured, and are stacked only where that is safe.
Nor is the convolutional network, whose batch statistics need the batches as they are.
"""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from moebench.core.errors import ComponentError
from moebench.engines.base import CUDA_LOCK, Engine, Job
from moebench.engines.denormals import denormals_flushed
from moebench.engines.shuffle import FIRST_UNIT, dropout_threshold, epoch_orders, row_keys, scramble
from moebench.engines.stacking import GateOfAnyEpsilon, behaviour_of, counters_of
from moebench.model.building import seeded
from moebench.model.networks import PLAIN_NETWORKS, ConvNetwork, TabularNetwork
from moebench.model.pixels import shifted_columns
from moebench.settings.train import ADAM_BETAS, ADAM_EPSILON, WARMUP_SOFTENING, TrainSettings

_STEPS_PER_REPORT = 16
_ROWS_FOR_STATISTICS, _ROWS_AT_ONCE = 4096, 256


class StackedEngine(Engine):
    """Shapes: r runs, m rows, b rows of a batch, d features."""

    name = "torch"

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        super().__init__(jobs, recipe, device)
        is_cuda = torch.device(device).type == "cuda"
        self.turn = CUDA_LOCK if is_cuda else nullcontext()
        self.is_plain = jobs[0].model.is_plain
        self.is_stacked = behaviour_of(jobs[0].model) is not None
        self.may_draw = not (self.is_stacked or jobs[0].model.is_built_in)
        with self.turn:
            self._upload()
            self.counters = counters_of(self.template)
            self.replay = self._captured() if is_cuda and self.is_plain else None

    @staticmethod
    def stack_key(job: Job) -> object:
        gate, behaviour = job.model.gate, behaviour_of(job.model)
        sizes = job.rows.shape, gate.hidden, gate.experts, job.model.classes
        epsilon = None if job.model.is_plain else gate.epsilon
        return id(job) if behaviour is None else (sizes, epsilon, behaviour)

    def run_epochs(self, first: int, stop: int) -> None:
        with self.turn, denormals_flushed():
            for epoch in range(first, stop):
                self._start_epoch(epoch)
                # What a module draws, as its dropout does, follows the run's seed and the epoch.
                seed = int(row_keys(self.jobs[0].seed, epoch, -1))
                with seeded(seed, self.device) if self.may_draw else nullcontext():
                    for step, size in enumerate(self.batch_sizes):
                        if step and not step % _STEPS_PER_REPORT:
                            self.on_progress(epoch + step / len(self.batch_sizes))
                        self.replay() if self.replay else self._step(size)
            if self.seeds.is_cuda:
                torch.cuda.current_stream(self.device).synchronize()

    def write_back(self) -> None:
        if changed := counters_of(self.template).items() - self.counters.items():
            raise ComponentError(
                f"{min(changed)[0]} changes in training, but only parameters and buffers are "
                "kept. Hold it in a buffer, with register_buffer."
            )
        with self.turn:
            for run, job in enumerate(self.jobs):
                for name, parameter in job.model.named_parameters():
                    parameter.detach().copy_(self.weights[name][run])
                for name, buffer in job.model.named_buffers():
                    if name not in self.weights:
                        buffer.copy_(self.template.get_buffer(name))
        if type(self.template.gate.network) is ConvNetwork:
            _measure_batch_statistics(self.jobs[0])

    def _upload(self) -> None:
        jobs, recipe, device = self.jobs, self.recipe, self.device
        self.template = copy.deepcopy(jobs[0].model).to(device).train()
        if isinstance(network := self.template.gate.network, TabularNetwork):
            network.boost = 1 / (1 - recipe.dropout)
        models = [dict(job.model.named_parameters()) for job in jobs]
        self.weights = {
            name: torch.stack([model[name].detach() for model in models]).to(device)
            for name in models[0]
        }
        self.trained = [name for name, weight in models[0].items() if weight.requires_grad]
        # `lazy_adam` needs to know which weights belong to which feature.
        self.by_feature = {"experts.weight"} if self.template.linear else set()
        if type(self.template.gate.network) in PLAIN_NETWORKS:
            self.by_feature.add("gate.network.layer1.weight")
        self.moments = {
            name: (torch.zeros_like(weight), torch.zeros_like(weight))
            for name, weight in self.weights.items()
            if recipe.optimizer != "sgd"
        }
        self._upload_what_differs()
        self.row_count, self.features = jobs[0].rows.shape
        batch_size = min(recipe.batch_size, self.row_count)
        batches = recipe.steps_an_epoch(self.row_count)
        # For plain mixtures the last batch is filled up with rows of no weight, to keep shapes
        # fixed. Batch normalisation would count those, and cannot take a single row.
        self.batch_sizes = [batch_size] * batches
        if not self.is_plain and (rest := self.row_count % batch_size):
            self.batch_sizes[-1:] = [rest] if rest > 1 or self.is_stacked else []

        self._upload_rows()
        self.seeds = torch.tensor([[job.seed] for job in jobs], device=device)
        self.slots = torch.arange(batch_size, device=device)
        self.order = self.seeds.new_zeros(len(jobs), batches * batch_size)
        self.position = self.seeds.new_zeros(())
        self.steps = torch.zeros((), dtype=torch.float64, device=device)
        self.keys = self.seeds.new_zeros(len(jobs), self.row_count)
        self.factors = torch.ones(batches, device=device)
        self.warm = torch.zeros((), dtype=torch.bool, device=device)

    def _start_epoch(self, epoch: int) -> None:
        rows = torch.arange(self.row_count, device=self.device)
        offsets = torch.arange(len(self.jobs), device=self.device)[:, None] * self.row_count
        self.keys.copy_(row_keys(self.seeds, epoch, rows))
        self.order[:, : self.row_count] = self.keys.argsort(-1) + offsets
        self.warm.fill_(self.recipe.warms_up(epoch))
        self.position.zero_()
        self.factors.copy_(torch.from_numpy(self.recipe.rate_factors(epoch, self.row_count)))

    def _upload_what_differs(self) -> None:
        """Beside their parameters, the runs of a stack have their own ramps and their own ε."""
        models = [job.model for job in self.jobs]
        for name, _ in models[0].named_buffers():
            if name.startswith("gate.network.ramps."):
                stacked = torch.stack([model.get_buffer(name) for model in models])
                self.weights[name] = stacked.to(self.device)
        own = [model.gate.epsilon for model in models]
        if len(epsilons := sorted(set(own))) > 1:
            self.template.gate = GateOfAnyEpsilon(self.template.gate, epsilons)
            which = [epsilons.index(epsilon) for epsilon in own]
            self.weights["gate.which"] = torch.tensor(which, device=self.device)

    def _upload_rows(self) -> None:
        """All runs' rows, end to end in CSR form."""

        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(self.device)

        lengths = [np.diff(job.rows.indptr).astype(np.int64) for job in self.jobs]
        longest = max(1, max(int(length.max()) for length in lengths))
        self.reach = torch.arange(longest, device=self.device)
        self.lengths = joined(lengths)
        self.starts = self.lengths.cumsum(0) - self.lengths
        # Reading a short row as if it were the longest must stay inside the arrays.
        spare = np.zeros(longest, np.int32)
        self.columns = joined([*(job.rows.indices for job in self.jobs), spare])
        self.values = joined([*(job.rows.data for job in self.jobs), spare.astype(np.float32)])
        self.labels = joined([job.labels for job in self.jobs])
        weights = [job.class_weights(self.recipe)[job.labels] for job in self.jobs]
        self.row_weights = joined(weights).float()
        if reach := self.recipe.shift:
            self.shifted = joined([shifted_columns(self.template.image, self.features, reach)])

    def _next_batch(self, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """x [r, b, d], and each row's label, its share of the batch's mean, and its key [r, b]."""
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
        return x, self.labels[rows], self.row_weights[rows] * (real / real.sum()), keys

    def _kept_units(self, keys: Tensor) -> dict[str, Tensor]:
        """The tabular network's dropout, as the buffer that it reads."""
        network, hiding = self.template.gate.network, self.recipe.dropout
        if not isinstance(network, TabularNetwork):
            return {}
        units = FIRST_UNIT + torch.arange(sum(network.ramp_weight.shape), device=keys.device)
        features = self.weights["gate.network.ramps.columns"][:, None]
        kept, shown = (
            (scramble(keys[..., None] + salts) >= dropout_threshold(share)) / (1 - share)
            for salts, share in ((units, network.dropout), (features, hiding))
        )
        hidden = len(network.ramp_weight)
        return {
            "gate.network.kept": torch.cat([kept[..., :hidden], kept[..., hidden:] * shown], -1)
        }

    def _objective(self, weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        recipe, call = self.recipe, torch.func.functional_call
        later = call(self.template, weights, (x, y, recipe.is_guided))
        if not recipe.warmup:
            return later
        losses = call(self.template, weights, (x, y)) if recipe.is_guided else later
        return torch.where(self.warm, -(1 + WARMUP_SOFTENING - losses).log(), later)

    def _step(self, size: int) -> None:
        factor = self.factors.index_select(0, self.position[None] // len(self.slots))[0]
        x, y, shares, keys = self._next_batch(size)
        with torch.enable_grad():
            leaves = {name: self.weights[name].detach().requires_grad_() for name in self.trained}
            weights = self.weights | leaves | self._kept_units(keys)
            if self.is_stacked:
                losses = torch.vmap(self._objective)(weights, x, y)
            else:
                losses = self._objective({name: w[0] for name, w in weights.items()}, x[0], y[0])
            total = (losses * shares).sum()
            gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        self.steps += 1
        seen = (x != 0).any(1, keepdim=True) if self.recipe.optimizer == "lazy_adam" else None
        for name, gradient in zip(leaves, gradients, strict=True):
            self._move(name, gradient, factor, seen if name in self.by_feature else None)

    def _move(self, name: str, gradient: Tensor, factor: Tensor, seen: Tensor | None) -> None:
        """One parameter's update; with `seen` [r, 1, d], only for the batch's features."""

        def assign(tensor: Tensor, new: Tensor) -> None:
            tensor.copy_(new if seen is None else torch.where(seen, new, tensor))

        recipe, weight, move = self.recipe, self.weights[name], gradient
        rate = factor * (recipe.lr * (recipe.gate_lr_ratio if name.startswith("gate.") else 1))
        if name in self.moments:
            (mean, variance), (beta1, beta2) = self.moments[name], ADAM_BETAS
            assign(mean, mean * beta1 + gradient * (1 - beta1))
            assign(variance, variance * beta2 + gradient * gradient * (1 - beta2))
            spread = (variance / (1 - beta2**self.steps)).sqrt() + ADAM_EPSILON
            move = mean / (1 - beta1**self.steps) / spread
        kept = weight
        if (recipe.weight_decay or recipe.run_decay) and not name.endswith("bias"):
            left = 1 - factor * recipe.decay_a_step(self.row_count)
            kept = weight * (left - rate * recipe.weight_decay)
        assign(weight, kept - move * rate)

    def _captured(self) -> Callable[[], None]:
        """The step as a CUDA graph. Capture needs a few real steps first, which are undone."""
        moments = [tensor for pair in self.moments.values() for tensor in pair]
        state = [*self.weights.values(), *moments, self.steps]
        saved = [tensor.clone() for tensor in state]
        # Streams come from pools. This one is not that of a Triton engine, which may be waiting.
        side_stream = torch.cuda.Stream(priority=-1)
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(3):
                self._step(len(self.slots))
                self.position.zero_()
        torch.cuda.current_stream().wait_stream(side_stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side_stream, capture_error_mode="thread_local"):
            self._step(len(self.slots))
        for tensor, original in zip(state, saved, strict=True):
            tensor.copy_(original)
        return graph.replay


def _measure_batch_statistics(job: Job) -> None:
    """Running means lag behind the weights, by far after few steps, and saw shifted rows."""
    rows = epoch_orders(np.int64(job.seed), np.int64(0), np.arange(len(job.labels)))
    rows = rows[:_ROWS_FOR_STATISTICS]
    batches = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
    images = (torch.from_numpy(job.rows[batch].toarray()) for batch in batches)
    torch.optim.swa_utils.update_bn(images, job.model.gate.network)
