"""SGD, Adam and lazy Adam on the stacked weights of several runs, in place and on the device."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from moebench.settings.train import ADAM_BETA1, ADAM_EPSILON, TrainSettings


class StackedOptimiser:
    def __init__(
        self,
        weights: dict[str, Tensor],
        by_feature: Collection[str],
        recipe: TrainSettings,
        rows: int,
    ) -> None:
        """`by_feature` names the weights with a column for each feature, as `lazy_adam` needs."""
        self.weights, self.recipe, self.rows = weights, recipe, rows
        self.lazy = by_feature if recipe.optimizer == "lazy_adam" else ()
        self.moments = {
            name: (torch.zeros_like(weight), torch.zeros_like(weight))
            for name, weight in weights.items()
            if recipe.optimizer != "sgd"
        }

    def set_variances(self, value: float) -> None:
        for _, variance in self.moments.values():
            variance.fill_(value)

    def rates(self, epoch: int, steps: int) -> np.ndarray:
        """What `step` needs to know in each step of an epoch, which has so many."""
        recipe = self.recipe
        factors = recipe.rate_factors(epoch, self.rows)[:steps, None]
        rates = factors * recipe.lr * np.array([1, recipe.gate_lr_ratio])
        decays = factors * recipe.decay_a_step(self.rows) + rates * recipe.weight_decay
        taken = epoch * steps + np.arange(1, steps + 1)[:, None]
        corrections = 1 - np.array([ADAM_BETA1, recipe.adam_beta2]) ** taken
        rates = rates / corrections[:, :1] if self.moments else rates
        return np.hstack([rates, decays, corrections[:, 1:] ** -0.5])

    def step(self, gradients: dict[str, Tensor], rates: Tensor, x: Tensor) -> None:
        """Under `lazy_adam`, nothing changes for a feature that the batch `x` lacks."""
        recipe = self.recipe
        experts_rate, gates_rate, experts_decay, gates_decay, correction = rates.unbind()
        seen = x.abs().amax(1, keepdim=True).sign() if self.lazy else None
        for name, move in gradients.items():
            weight, is_gates = self.weights[name], name.startswith("gate.")
            rate, decay = (gates_rate, gates_decay) if is_gates else (experts_rate, experts_decay)
            shares: list[Tensor | float] = [rate, decay, 1 - ADAM_BETA1, 1 - recipe.adam_beta2]
            if seen is not None and name in self.lazy:
                shares = [seen * share for share in shares]
            step_size, shrinking, of_mean, of_variance = shares
            # Fused operations, such as lerp, may round by a weight's place in the stack.
            if name in self.moments:
                mean, variance = self.moments[name]
                mean.add_((move - mean).mul_(of_mean))
                variance.add_((move * move).sub_(variance).mul_(of_variance))
                move = mean / variance.sqrt().mul_(correction).add_(ADAM_EPSILON)
            if (recipe.weight_decay or recipe.run_decay) and not name.endswith("bias"):
                weight.mul_(1 - shrinking)
            weight.sub_(move * step_size)
