"""Training by torch's own autograd and optimisers, in float64: what every engine must match."""

import copy
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.class_weight import compute_sample_weight

from moebench.engines.base import Job
from moebench.engines.shuffle import FIRST_NOISE, FIRST_UNIT, dropout_threshold, row_keys, scramble
from moebench.model import objectives, penalties
from moebench.settings.train import WARMUP_SOFTENING
from tests.model.building import new_mixture

INPUT_WEIGHTS = ("layer1.weight", "experts.weight", "experts.module.weight")


def new_job(
    gate="frobenius",
    epsilon=2.0,
    rows=20,
    features=9,
    experts=5,
    hidden=12,
    seed=0,
    classes=2,
    density=0.6,
    **parts,
):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * (random.random((rows, features)) < density)
    model = new_mixture(gate, features, experts, hidden, epsilon, seed, classes, **parts)
    model.experts.weight.detach().mul_(5)  # experts that differ give the gate a gradient
    labels = random.choice(classes, rows)
    matrix = csr_array(x.astype(np.float32))
    return Job(model.adapt_to(matrix, labels), matrix, labels, seed)


def regression_job(gate="softmax", epsilon=3.0, rows=20, features=9, experts=5, seed=0, **parts):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * (random.random((rows, features)) < 0.6)
    model = new_mixture(gate, features, experts, 12, epsilon, seed, 0, **parts)
    matrix, targets = csr_array(x.astype(np.float32)), random.normal(size=rows).astype(np.float32)
    model.adapt_to(matrix, targets)
    for weight in model.experts.parameters():
        weight.detach().add_(torch.from_numpy(random.normal(0, 0.2, weight.shape)))
    return Job(model, matrix, targets, seed)


def gaussian_draws(keys, experts):
    uniform = (scramble(keys[:, None] + FIRST_NOISE + np.arange(2 * experts)) + 0.5) / 2**32
    return np.sqrt(-2 * np.log(uniform[:, ::2])) * np.cos(2 * np.pi * uniform[:, 1::2])


def trained_by_autograd(job, recipe):
    model = copy.deepcopy(job.model).double().train()
    x, y = torch.tensor(job.rows.toarray()).double(), torch.tensor(job.labels)
    groups = [
        {
            "params": [parameter],
            "lr": recipe.lr * (recipe.gate_lr_ratio if name.startswith("gate") else 1),
            "weight_decay": 0 if name.endswith("bias") else recipe.weight_decay,
        }
        for name, parameter in model.named_parameters()
    ]
    for group, (name, _) in zip(groups, model.named_parameters(), strict=True):
        if not name.endswith("bias"):
            each = 1 - np.exp(-recipe.run_decay / recipe.epochs / -(-len(y) // recipe.batch_size))
            group["weight_decay"] += each / group["lr"]
    adam = partial(torch.optim.AdamW, betas=(0.9, recipe.adam_beta2))
    optimiser = (torch.optim.SGD if recipe.optimizer == "sgd" else adam)(groups)
    by_feature = [w for name, w in model.named_parameters() if name.endswith(INPUT_WEIGHTS)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    rates, steps = (
        [group["lr"] for group in groups],
        recipe.epochs * -(-len(y) // recipe.batch_size),
    )
    step, network = 0, model.tabular
    for epoch in range(recipe.epochs):
        keys = row_keys(np.int64(job.seed), np.int64(epoch), np.arange(len(y)))
        kept = scramble(keys[:, None] + np.arange(x.shape[1])) >= dropout_threshold(recipe.dropout)
        seen = x * torch.tensor(kept) / (1 - recipe.dropout)
        for batch in torch.tensor(keys.argsort()).split(recipe.batch_size):
            if network:
                units = FIRST_UNIT + np.arange(sum(network.ramp_weight.shape))
                draws = scramble(keys[batch.numpy(), None] + units) / 2**32
                factors = torch.tensor(draws >= network.dropout).double() / (1 - network.dropout)
                network.kept_units, ramps = factors.split(list(network.ramp_weight.shape), 1)
                shown = torch.tensor(kept)[batch][:, network.ramps.columns]
                network.boost = 1 / (1 - recipe.dropout)
                network.kept_ramps = ramps * shown * network.boost
            if getattr(model.gate, "noise", 0):
                draws = gaussian_draws(keys[batch.numpy()], model.gate.experts)
                model.gate.draws = torch.tensor(draws)
            if recipe.schedule == "one_cycle":
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * np.interp((step + 0.5) / steps, [0, 0.1, 1], [0, 1, 0])
            step, is_warm = step + 1, epoch < recipe.warmup * recipe.epochs
            objective = None if is_warm else getattr(objectives, recipe.objective.split(".")[-1])
            told = (
                {} if job.estimates is None else {"estimates": torch.tensor(job.estimates)[batch]}
            )
            progress = (epoch + 0.5) / recipe.epochs
            losses = model(seen[batch], y[batch], objective, progress=progress, **told)
            if is_warm:
                losses = -torch.log(1 + WARMUP_SOFTENING - losses)
            if recipe.class_weight:
                losses = losses * torch.tensor(compute_sample_weight("balanced", job.labels))[batch]
            optimiser.zero_grad()
            total = losses.mean()
            for name, weight in recipe.penalties.items():
                total = total + weight * model(seen[batch], y[batch], getattr(penalties, name))
            total.backward()
            absent = (seen[batch] == 0).all(0) & (recipe.optimizer == "lazy_adam")
            _step_except(optimiser, by_feature, absent)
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
    if first_step and len(list(state())) > len(
        input_weights
    ):  # the moments have only now been made, from zero
        before = [t for w in before for t in (w, torch.zeros_like(w), torch.zeros_like(w))]
    for tensor, old in zip(state(), before, strict=True):
        tensor[:, absent] = old[:, absent]
