"""SGD, Adam and lazy Adam on the stacked weights of several runs, in place and on the device."""

from collections.abc import Collection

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
        self.weights, self.recipe, self.decay = weights, recipe, recipe.decay_a_step(rows)
        self.lazy = by_feature if recipe.optimizer == "lazy_adam" else ()
        self.moments = {
            name: (torch.zeros_like(weight), torch.zeros_like(weight))
            for name, weight in weights.items()
            if recipe.optimizer != "sgd"
        }
        self.steps = next(iter(weights.values())).new_zeros((), dtype=torch.float64)

    def state(self) -> list[Tensor]:
        """All that a step changes."""
        moments = [tensor for pair in self.moments.values() for tensor in pair]
        return [*self.weights.values(), *moments, self.steps]

    def step(self, gradients: dict[str, Tensor], factor: Tensor, x: Tensor) -> None:
        """`factor` is the schedule's, and `x` the batch."""
        self.steps += 1
        seen = (x != 0).any(1, keepdim=True) if self.lazy else None
        for name, gradient in gradients.items():
            self._move(name, gradient, factor, seen if name in self.lazy else None)

    def _move(self, name: str, gradient: Tensor, factor: Tensor, seen: Tensor | None) -> None:
        """One parameter's update; with `seen` [r, 1, d], only for the batch's features."""

        def assign(tensor: Tensor, new: Tensor) -> None:
            tensor.copy_(new if seen is None else torch.where(seen, new, tensor))

        recipe, weight, move = self.recipe, self.weights[name], gradient
        rate = factor * (recipe.lr * (recipe.gate_lr_ratio if name.startswith("gate.") else 1))
        if name in self.moments:
            (mean, variance), beta1, beta2 = self.moments[name], ADAM_BETA1, recipe.adam_beta2
            assign(mean, mean * beta1 + gradient * (1 - beta1))
            assign(variance, variance * beta2 + gradient * gradient * (1 - beta2))
            spread = (variance / (1 - beta2**self.steps)).sqrt() + ADAM_EPSILON
            move = mean / (1 - beta1**self.steps) / spread
        kept = weight
        if (recipe.weight_decay or recipe.run_decay) and not name.endswith("bias"):
            kept = weight * (1 - factor * self.decay - rate * recipe.weight_decay)
        assign(weight, kept - move * rate)
