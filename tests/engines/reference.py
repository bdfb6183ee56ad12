"""Training by torch's own autograd and optimisers, in float64: what every engine must match."""

import copy

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.class_weight import compute_sample_weight

from moebench.engines.base import Job
from moebench.engines.recipe import WARMUP_SOFTENING
from moebench.engines.shuffle import dropout_threshold, row_keys, scramble
from tests.model.building import new_mixture


def new_job(
    gate="frobenius", epsilon=2.0, rows=20, features=9, experts=5, hidden=12, seed=0, classes=2
):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * (random.random((rows, features)) < 0.6)
    model = new_mixture(gate, features, experts, hidden, epsilon, seed, classes)
    model.experts.weight.detach().mul_(5)  # experts that differ give the gate a gradient
    labels = random.choice(classes, rows)
    return Job(model, csr_array(x.astype(np.float32)), labels, seed)


def trained_by_autograd(job, recipe):
    model = copy.deepcopy(job.model).double()
    x, y = torch.tensor(job.rows.toarray()).double(), torch.tensor(job.labels)
    groups = [
        {
            "params": [parameter],
            "lr": recipe.lr * (recipe.gate_lr_ratio if name.startswith("gate") else 1),
            "weight_decay": 0 if name.endswith("bias") else recipe.weight_decay,
        }
        for name, parameter in model.named_parameters()
    ]
    optimiser = (torch.optim.SGD if recipe.optimizer == "sgd" else torch.optim.AdamW)(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    for epoch in range(recipe.epochs):
        keys = row_keys(np.int64(job.seed), np.int64(epoch), np.arange(len(y)))
        kept = scramble(keys[:, None] + np.arange(x.shape[1])) >= dropout_threshold(recipe.dropout)
        seen = x * torch.tensor(kept) / (1 - recipe.dropout)
        for batch in torch.tensor(keys.argsort()).split(recipe.batch_size):
            losses = model(seen[batch], y[batch])
            if epoch < recipe.warmup * recipe.epochs:
                losses = -torch.log(1 + WARMUP_SOFTENING - losses)
            if recipe.class_weight:
                losses = losses * torch.tensor(compute_sample_weight("balanced", job.labels))[batch]
            optimiser.zero_grad()
            losses.mean().backward()
            absent = (seen[batch] == 0).all(0) & (recipe.optimizer == "lazy_adam")
            _step_except(optimiser, [model.gate.layer1.weight, model.experts.weight], absent)
        if recipe.schedule == "cosine":
            schedule.step()
    return model


def _step_except(optimiser, input_weights, absent):
    def state():
        for weight in input_weights:
            yield weight.detach()
            yield from (t for t in optimiser.state[weight].values() if t.ndim == 2)

    first_step = not optimiser.state
    before = [tensor.clone() for tensor in state()]
    optimiser.step()
    if first_step and len(list(state())) > 2:  # the moments have only now been made, from zero
        before = [t for w in before for t in (w, torch.zeros_like(w), torch.zeros_like(w))]
    for tensor, old in zip(state(), before, strict=True):
        tensor[:, absent] = old[:, absent]
