"""How a mixture is trained: the `train.*` keys. Imports nothing heavy."""

import math
from dataclasses import dataclass
from typing import Any

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
# Warm-up minimises −ln(1 + c − loss), which still pulls on rows where the probit loss has gone
# flat. This c caps the pull of a row that is surely wrong.
WARMUP_SOFTENING = 0.01

AUTOMATIC_DROPOUT = 0.4  # what `train.dropout=auto` takes, unless pilot runs do better without

OPTIMIZERS = ("sgd", "adam", "lazy_adam")
SCHEDULES = ("constant", "cosine")


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's protocol."""

    epochs: int = 1000
    lr: float = 0.1
    batch_size: int = 1
    optimizer: str = "sgd"
    gate_lr_ratio: float = 1.0
    schedule: str = "constant"
    weight_decay: float = 0.0
    warmup: float = 0.0
    dropout: Any = 0.0  # a share; "auto" is settled before an engine sees the recipe
    sharpen: float = 1.0
    class_weight: Any = None  # or "balanced", or that of a row of each class
    shift: int = 0  # in each epoch, each image moves by up to so many pixels

    @property
    def is_plain_sgd(self) -> bool:
        """Whether each example simply moves all weights by one rate times its gradient."""
        one_rate = self.gate_lr_ratio == 1 and not self.weight_decay
        return self.optimizer == "sgd" and self.batch_size == 1 and one_rate

    def warms_up(self, epoch: int) -> bool:
        return epoch < self.warmup * self.epochs

    def rate_factor(self, epoch: int) -> float:
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        return 1.0
