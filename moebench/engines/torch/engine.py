"""Autograd on the definition, for a stack of runs at once.

A step reads and writes only tensors that stay on the device, its own counters included. So it
never waits for the host, and on CUDA it is captured once and replayed as a graph. A user's parts
may do what a graph cannot, so they are never captured, and are stacked only where that is safe.
Nor is the convolutional network, whose batch statistics need the batches as they are.
"""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from moebench.core.errors import ComponentError
from moebench.engines.base import CUDA_LOCK, Engine, Job
from moebench.engines.denormals import denormals_flushed
from moebench.engines.shuffle import (
    FIRST_NOISE,
    FIRST_UNIT,
    dropout_threshold,
    epoch_orders,
    row_keys,
    scramble,
)
from moebench.engines.torch.batches import StackedBatches
from moebench.engines.torch.optimiser import StackedOptimiser
from moebench.engines.torch.stacking import GateOfAnyEpsilon, behaviour_of, counters_of
from moebench.model.building import seeded
from moebench.model.networks import PLAIN_NETWORKS, ConvNetwork, TabularNetwork
from moebench.model.objectives import objective_of
from moebench.model.sparse_gates import TopKGate
from moebench.settings.train import TrainSettings

Named = dict[str, Tensor]
_STEPS_PER_REPORT = 16
_ROWS_FOR_STATISTICS, _ROWS_AT_ONCE = 4096, 256


class StackedEngine(Engine):
    """Shapes: r runs, m rows, b rows of a batch, d features."""

    name = "torch"

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        super().__init__(jobs, recipe, device)
        is_cuda = torch.device(device).type == "cuda"
        self.turn = CUDA_LOCK if is_cuda else nullcontext()
        model, self.objective = jobs[0].model, objective_of(recipe)
        is_plain = model.is_plain and self.objective.is_built_in
        self.is_stacked = behaviour_of(model, self.objective) is not None
        self.may_draw = not (self.is_stacked or (model.is_built_in and self.objective.is_built_in))
        with self.turn:
            self._upload_weights()
            self.batches = StackedBatches(jobs, recipe, device)
            rows, size = self.batches.row_count, self.batches.size
            # A plain mixture's last batch is filled up, to keep shapes fixed. A penalty or batch
            # normalisation would count the filling, and the latter cannot take a single row.
            self.batch_sizes = [size] * recipe.steps_an_epoch(rows)
            self.factors = torch.ones(len(self.batch_sizes), device=device)
            if not is_plain and (rest := rows % size):
                takes_one = self.is_stacked or model.is_plain
                self.batch_sizes[-1:] = [rest] if rest > 1 or takes_one else []
            self.warm = torch.zeros((), dtype=torch.bool, device=device)
            self.progress = torch.zeros((), device=device)
            self.counters = counters_of(self.template)
            self.replay = self._captured() if is_cuda and is_plain else None

    @staticmethod
    def stack_key(job: Job, recipe: TrainSettings) -> object:
        gate, objective = job.model.gate, objective_of(recipe)
        sizes = job.rows.shape, gate.hidden, gate.experts, job.model.task.classes
        takes_any = job.model.is_plain and objective.is_built_in and job.estimates is None
        epsilon = None if takes_any else gate.epsilon
        behaviour = behaviour_of(job.model, objective)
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
            if self.warm.is_cuda:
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

    def _upload_weights(self) -> None:
        jobs, recipe, device = self.jobs, self.recipe, self.device
        self.template = copy.deepcopy(jobs[0].model).to(device).train()
        if isinstance(network := self.template.gate.network, TabularNetwork):
            network.boost = 1 / (1 - recipe.dropout)
        models = [dict(job.model.named_parameters()) for job in jobs]
        self.weights = {
            name: torch.stack([model[name].detach() for model in models]).to(device)
            for name in models[0]
        }
        trained = {name: self.weights[name] for name, w in models[0].items() if w.requires_grad}
        linear = self.template.expert_weight
        by_feature = {name for name, each in self.template.named_parameters() if each is linear}
        if type(network) in PLAIN_NETWORKS:
            by_feature.add("gate.network.layer1.weight")
        self.optimiser = StackedOptimiser(trained, by_feature, recipe, len(jobs[0].labels))
        self._upload_what_differs()

    def _upload_what_differs(self) -> None:
        """Beside their parameters, the runs of a stack have their own ramps, least σ and ε."""
        models = [job.model for job in self.jobs]
        for name, _ in models[0].named_buffers():
            if name.startswith("gate.network.ramps.") or name == "experts.least_sigma":
                stacked = torch.stack([model.get_buffer(name) for model in models])
                self.weights[name] = stacked.to(self.device)
        own = [model.gate.epsilon for model in models]
        if len(epsilons := sorted(set(own))) > 1:
            self.template.gate = GateOfAnyEpsilon(self.template.gate, epsilons)
            which = [epsilons.index(epsilon) for epsilon in own]
            self.weights["gate.which"] = torch.tensor(which, device=self.device)

    def _start_epoch(self, epoch: int) -> None:
        self.batches.shuffle(epoch)
        self.warm.fill_(self.recipe.warms_up(epoch))
        self.progress.fill_(self.recipe.progress(epoch))
        factors = self.recipe.rate_factors(epoch, self.batches.row_count)
        self.factors.copy_(torch.from_numpy(factors))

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

    def _noise(self, keys: Tensor) -> dict[str, Tensor]:
        """The draws of a top-k gate, by Box and Muller's method."""
        gate = self.template.gate
        if not (isinstance(gate, TopKGate) and gate.noise):
            return {}
        salts = FIRST_NOISE + 2 * torch.arange(gate.experts, device=keys.device)
        radius, angle = (
            (scramble(keys[..., None] + salts + j).double() + 0.5) / 2**32 for j in (0, 1)
        )
        return {"gate.draws": ((-2 * radius.log()).sqrt() * (math.tau * angle).cos()).float()}

    def _total(self, weights: Named, x: Tensor, y: Tensor, shares: Tensor, told: Named) -> Tensor:
        is_warm = self.warm if self.recipe.warmup else None
        is_lone_rest = len(y) == 1 < self.batches.size  # which has no variance, nor any balance
        measure = partial(
            self.objective, weights=shares, is_warm=is_warm, penalise=not is_lone_rest
        )
        told = told | {"progress": self.progress}
        return torch.func.functional_call(self.template, weights, (x, y, measure), told)

    def _step(self, size: int) -> None:
        factor = self.factors.index_select(0, self.batches.position[None] // self.batches.size)[0]
        x, y, shares, told, keys = self.batches.next(size)
        with torch.enable_grad():
            leaves = {
                name: w.detach().requires_grad_() for name, w in self.optimiser.weights.items()
            }
            weights = self.weights | leaves | self._kept_units(keys) | self._noise(keys)
            if self.is_stacked:
                total = torch.vmap(self._total)(weights, x, y, shares, told).sum()
            else:
                total = self._total(_first(weights), x[0], y[0], shares[0], _first(told))
            gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        self.optimiser.step(dict(zip(leaves, gradients, strict=True)), factor, x)

    def _captured(self) -> Callable[[], None]:
        """The step as a CUDA graph. Capture needs a few real steps first, which are undone."""
        state = self.optimiser.state()
        saved = [tensor.clone() for tensor in state]
        # Streams come from pools. This one is not that of a Triton engine, which may be waiting.
        side_stream = torch.cuda.Stream(priority=-1)
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(3):
                self._step(self.batches.size)
                self.batches.position.zero_()
        torch.cuda.current_stream().wait_stream(side_stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side_stream, capture_error_mode="thread_local"):
            self._step(self.batches.size)
        for tensor, original in zip(state, saved, strict=True):
            tensor.copy_(original)
        return graph.replay


def _first(stacked: Named) -> Named:
    return {name: tensor[0] for name, tensor in stacked.items()}


def _measure_batch_statistics(job: Job) -> None:
    """Running means lag behind the weights, by far after few steps, and saw shifted rows."""
    rows = epoch_orders(np.int64(job.seed), np.int64(0), np.arange(len(job.labels)))
    rows = rows[:_ROWS_FOR_STATISTICS]
    batches = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
    images = (torch.from_numpy(job.rows[batch].toarray()) for batch in batches)
    torch.optim.swa_utils.update_bn(images, job.model.gate.network)
