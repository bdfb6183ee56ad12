"""One step of training for a stack of runs: a batch, autograd on the definition, the optimiser.

It reads and writes only tensors that stay where they are on the device, its own counter included.
So it never waits for the host, and a recording of it can be compiled or replayed.

Shapes: r runs, b rows of a batch.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from moebench.engines.base import Job
from moebench.engines.shuffle import FIRST_UNIT
from moebench.engines.torch.batches import Named, StackedBatches
from moebench.engines.torch.draws import is_kept, normal_draws, threshold_of
from moebench.engines.torch.optimiser import StackedOptimiser
from moebench.engines.torch.stacking import GateOfAnyEpsilon, ramps_in_use
from moebench.model.networks import PLAIN_NETWORKS, TabularNetwork
from moebench.model.objectives import objective_of
from moebench.model.sparse_gates import TopKGate
from moebench.settings.train import TrainSettings

_RAMPS, _RAMP_WEIGHT = "gate.network.ramps.", "gate.network.ramp_weight"


class Step:
    def __init__(
        self, jobs: Sequence[Job], recipe: TrainSettings, device: str, is_stacked: bool
    ) -> None:
        self.jobs, self.recipe, self.device, self.is_stacked = jobs, recipe, device, is_stacked
        self.objective = objective_of(recipe)
        self.template = copy.deepcopy(jobs[0].model).to(device).train()
        models = [dict(job.model.named_parameters()) for job in jobs]
        self.weights = {
            name: torch.stack([model[name].detach() for model in models]).to(device)
            for name in models[0]
        }
        if isinstance(network := self.template.gate.network, TabularNetwork):
            network.boost = 1 / (1 - recipe.dropout)
            network.used = ramps_in_use(jobs[0].model, is_stacked)
            self.weights[_RAMP_WEIGHT] = self.weights[_RAMP_WEIGHT][..., : network.used].clone()
            units = torch.arange(len(network.ramp_weight) + network.used, device=device)
            self.units = (FIRST_UNIT + units).int()
            self.threshold = threshold_of(network.dropout, device)
        trained = {name: self.weights[name] for name, w in models[0].items() if w.requires_grad}
        linear = self.template.expert_weight
        by_feature = {name for name, each in self.template.named_parameters() if each is linear}
        if type(network) in PLAIN_NETWORKS:
            by_feature.add("gate.network.layer1.weight")
        self.optimiser = StackedOptimiser(trained, by_feature, recipe, len(jobs[0].labels))
        self._upload_what_differs()
        self.batches = StackedBatches(jobs, recipe, device)
        self.is_warm = torch.zeros((), dtype=torch.bool, device=device)
        self.progress = torch.zeros((), device=device)

    def __call__(self, size: int) -> None:
        """On so many rows of the next batch."""
        told = self.batches.next(size)
        x, y, shares, keys, rates = map(told.pop, ("x", "y", "shares", "keys", "rates"))
        with torch.enable_grad():
            leaves = {k: w.detach().requires_grad_() for k, w in self.optimiser.weights.items()}
            weights = self.weights | leaves | self._noise(keys)
            weights |= self._for_ramps(weights, keys)
            if self.is_stacked:  # a stack of one too, which then rounds as it would in company
                total = torch.vmap(self._total)(weights, x, y, shares, told).sum()
            else:
                total = self._total(_first(weights), x[0], y[0], shares[0], _first(told))
            gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        self.optimiser.step(dict(zip(leaves, gradients, strict=True)), rates, x)

    def start_epoch(self, epoch: int, steps: int) -> None:
        self.batches.shuffle(epoch, self.optimiser.rates(epoch, steps))
        self.is_warm.fill_(self.recipe.warms_up(epoch))
        self.progress.fill_(self.recipe.progress(epoch))

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Before training, ready for a step in which Adam makes no full move of mere rounding."""
        self.start_epoch(0, self.recipe.steps_an_epoch(self.batches.row_count))
        self.batches.fill(0)
        self.optimiser.set_variances(1)
        yield
        self.optimiser.set_variances(0)

    def write_back(self) -> None:
        for run, job in enumerate(self.jobs):
            for name, parameter in job.model.named_parameters():
                trained = self.weights[name][run]
                parameter.detach()[tuple(map(slice, trained.shape))].copy_(trained)
            for name, buffer in job.model.named_buffers():
                if name not in self.weights:
                    buffer.copy_(self.template.get_buffer(name))

    def _upload_what_differs(self) -> None:
        """Beside their parameters, the runs of a stack have their own ramps, least σ and ε."""
        models = [job.model for job in self.jobs]
        for name, _ in models[0].named_buffers():
            if name.startswith(_RAMPS) or name == "experts.least_sigma":
                stacked = torch.stack([model.get_buffer(name) for model in models])
                self.weights[name] = stacked.to(self.device)
        own = [model.gate.epsilon for model in models]
        if len(epsilons := sorted(set(own))) > 1:
            self.template.gate = GateOfAnyEpsilon(self.template.gate, epsilons)
            which = [epsilons.index(epsilon) for epsilon in own]
            self.weights["gate.which"] = torch.tensor(which, device=self.device)

    def _for_ramps(self, weights: Named, keys: Tensor) -> Named:
        """The tabular network's weights at their full width, and its dropout."""
        network, hiding = self.template.gate.network, self.recipe.dropout
        if not isinstance(network, TabularNetwork):
            return {}
        (hidden, ramps), used = network.ramp_weight.shape, network.used
        found = {}
        if used < ramps:
            found[_RAMP_WEIGHT] = torch.nn.functional.pad(weights[_RAMP_WEIGHT], (0, ramps - used))
        if share := network.dropout:
            for name, units in (("units", self.units[:hidden]), ("ramps", self.units[hidden:])):
                kept = is_kept(keys, units, self.threshold) * (1 / (1 - share))
                found[f"gate.network.kept_{name}"] = kept
        if hiding:
            features = weights[f"{_RAMPS}columns"][:, None, :used]
            shown = is_kept(keys, features, self.batches.threshold) * (1 / (1 - hiding))
            found["gate.network.kept_ramps"] = found.get("gate.network.kept_ramps", 1) * shown
        return found

    def _noise(self, keys: Tensor) -> Named:
        gate = self.template.gate
        is_noisy = isinstance(gate, TopKGate) and gate.noise
        return {"gate.draws": normal_draws(keys, gate.experts)} if is_noisy else {}

    def _total(self, weights: Named, x: Tensor, y: Tensor, shares: Tensor, told: Named) -> Tensor:
        is_warm = self.is_warm if self.recipe.warmup else None
        is_lone_rest = len(y) == 1 < self.batches.size  # which has no variance, nor any balance
        measure = partial(
            self.objective, weights=shares, is_warm=is_warm, penalise=not is_lone_rest
        )
        told = told | {"progress": self.progress}
        return torch.func.functional_call(self.template, weights, (x, y, measure), told)


def _first(stacked: Named) -> Named:
    return {name: tensor.squeeze(0) for name, tensor in stacked.items()}
