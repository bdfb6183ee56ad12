"""How a mixture is trained: the `train.*` keys. Imports nothing heavy."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

ADAM_BETA1 = 0.9
ADAM_EPSILON = 1e-8
# Warm-up minimises −ln(1 + c − loss), which still pulls on rows where the probit loss has gone
# flat. This c caps the pull of a row that is surely wrong.
WARMUP_SOFTENING = 0.01

AUTOMATIC_DROPOUT = 0.4  # what `train.dropout=auto` takes, unless pilot runs do better without

OPTIMIZERS = ("sgd", "adam", "lazy_adam")
SCHEDULES = ("constant", "cosine", "one_cycle")
PENALTIES = ("balance", "entropy", "z_loss", "mean_error")

_MOST_EPOCHS, _ROWS_FOR_MOST_EPOCHS = 100, 6000
# What pilots try: how many times shorter, and with how much dropout. The log loss never asks for a
# long run with dropout.
_USUAL = ((1, AUTOMATIC_DROPOUT), (1, 0.0), (8, AUTOMATIC_DROPOUT), (8, 0.0))
_BY_LOG_LOSS = ((3, 0.15), (1, 0.0), (8, 0.3))
# A gate that divides the rows from the start gives each expert a region of its own. One that does
# not may learn the labels itself, with experts that each stand for a class.
_GATE_SCALES = (1.0, 30.0)
_ROWS_FOR_EXPERTS, _MOST_EPOCHS_FOR_EXPERTS = 2**19, 500  # passed in all, under a ranked gate
AMPLE_ROWS_A_FEATURE = 20
# A target with little noise gains from thousands of steps, even on few rows.
_STEPS_FOR_NUMBERS, _ROWS_FOR_MORE_STEPS = 6000, 50_000
_LEAST_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS_FOR_NUMBERS = 80, 15, 2000  # that its pilots try
_RISE = 0.1  # the share of `one_cycle` in which the rates rise


@dataclass(frozen=True)
class TrainSettings:
    """The defaults are the paper's protocol. Once checked, a component's key holds one."""

    epochs: Any = 1000  # "auto" is settled before an engine sees the recipe, as is dropout's
    lr: float = 0.1
    batch_size: int = 1
    optimizer: str = "sgd"
    adam_beta2: float = 0.999
    gate_lr_ratio: float = 1.0
    schedule: str = "constant"
    weight_decay: float = 0.0
    warmup: float = 0.0
    dropout: Any = 0.0  # a share of the features
    sharpen: float = 1.0
    class_weight: Any = None  # or "balanced", or that of a row of each class
    shift: int = 0  # in each epoch, each image moves by up to so many pixels
    objective: Any = "loss"  # what is minimised after the warm-up
    penalty: Any = None  # added to it throughout
    run_decay: float = 0.0  # weight decay that is stated for the whole run, whatever the rates
    gate_scale: Any = 1.0  # on W3 at the start; or "auto"
    balance: float = 0.0
    entropy: float = 0.0
    z_loss: float = 0.0
    mean_error: float = 0.0  # of a regression

    @property
    def penalties(self) -> dict[str, float]:
        """The weights of those usual ones that are switched on."""
        return {name: getattr(self, name) for name in PENALTIES if getattr(self, name)}

    def most_epochs(self, rows: int) -> int:
        """`auto` gives a larger table fewer epochs, though more steps."""
        if self.epochs != "auto":
            return int(self.epochs)
        return max(2, round(_MOST_EPOCHS * min(1, _ROWS_FOR_MOST_EPOCHS / rows) ** 0.75))

    def candidates(self, rows: int, by_log_loss: bool = False) -> list[Self]:
        """What each `auto` may become on so many rows. Pilot runs choose."""
        most, found = self.most_epochs(rows), []
        for scale in _GATE_SCALES if self.gate_scale == "auto" else [self.gate_scale]:
            for shorter, share in _BY_LOG_LOSS if by_log_loss else _USUAL:
                epochs = math.ceil(most / shorter) if self.epochs == "auto" else most
                dropout = share if self.dropout == "auto" else self.dropout
                found.append(replace(self, epochs=epochs, dropout=dropout, gate_scale=scale))
        return list(dict.fromkeys(found))

    def candidates_for_numbers(self, rows: int) -> list[Self]:
        """Those of a regression, shortest first. Each is four times as long as the one before."""
        steps = _STEPS_FOR_NUMBERS * max(1, rows / _ROWS_FOR_MORE_STEPS) ** 0.75
        an_epoch = self.steps_an_epoch(rows)
        lengths = [min(_MOST_EPOCHS_FOR_NUMBERS, math.ceil(steps / an_epoch))]
        while lengths[0] // 4 >= max(_LEAST_EPOCHS, _LEAST_STEPS / an_epoch):
            lengths.insert(0, lengths[0] // 4)
        each = [replace(self, epochs=n) for n in lengths] if self.epochs == "auto" else [self]
        return [found for one in each for found in one.candidates(rows, by_log_loss=True)]

    def settled_for_experts(self, rows: int, features: int, of_networks: float) -> Self:
        """Under a ranked gate they follow its networks, and so need no early stop.

        They take the networks' dropout only where the rows are few enough to be learned by heart.
        """
        enough = min(math.ceil(_ROWS_FOR_EXPERTS / rows), _MOST_EPOCHS_FOR_EXPERTS)
        epochs = max(self.most_epochs(rows), enough if self.epochs == "auto" else 0)
        is_needless = self.dropout == "auto" and rows >= AMPLE_ROWS_A_FEATURE * features
        return replace(
            self, epochs=epochs, dropout=0.0 if is_needless else of_networks, gate_scale=1.0
        )

    def progress(self, epoch: int) -> float:
        return (epoch + 0.5) / self.epochs

    def steps_an_epoch(self, rows: int) -> int:
        return -(-rows // self.batch_size)

    def decay_a_step(self, rows: int) -> float:
        """The share of each weight that `run_decay` takes in a step, at the full rate."""
        return -math.expm1(-self.run_decay / max(1, self.epochs * self.steps_an_epoch(rows)))

    def warms_up(self, epoch: int) -> bool:
        return epoch < self.warmup * self.epochs

    def rate_factors(self, epoch: int, rows: int) -> np.ndarray:
        """What the schedule makes of the learning rates, in each step of an epoch."""
        steps = self.steps_an_epoch(rows)
        if self.schedule == "one_cycle":
            done = (epoch + (np.arange(steps) + 0.5) / steps) / self.epochs
            return np.minimum(done / _RISE, (1 - done) / (1 - _RISE))
        cosine = (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        return np.full(steps, cosine if self.schedule == "cosine" else 1.0)
