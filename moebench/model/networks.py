"""The network u(x) inside a gate. It may be anything: ε-LDP comes from the gate's last layer."""

import torch
from torch import Tensor, nn

from moebench.core import checks
from moebench.core.images import Image
from moebench.model.pixels import pixel_columns
from moebench.model.ramps import Ramps
from moebench.settings.parts import RAMPS

_MOST_CHANNELS, _MOST_RAMPS = 1024, 4096


class MLPNetwork(nn.Module):
    """u(x) = tanh(W2 relu(W1 x + b1) + b2), from [rows, in_features] to [rows, hidden]."""

    def __init__(self, in_features: int, hidden: int) -> None:
        super().__init__()
        self.layer1 = nn.Linear(in_features, hidden)
        self.layer2 = nn.Linear(hidden, hidden)

    def forward(self, x: Tensor) -> Tensor:
        # A product, not a call of the layer, so that x may be sparse.
        first = x @ self.layer1.weight.T + self.layer1.bias
        return self.layer2(first.relu()).tanh()


class TabularNetwork(MLPNetwork):
    """The paper's network, whose first layer also gets `ramps` of the numeric features.

    In training, a share `dropout` of the ramps and of the first layer's units is left out. So are
    the ramps of a feature that `train.dropout` hides.
    """

    # An engine sets these in training. What is `kept` is 0 where something is left out, and the
    # factor that makes up for it elsewhere. `boost` is that factor for the features.
    kept_units: Tensor | None  # [rows, hidden]
    kept_ramps: Tensor | None  # [rows, used]
    boost = 1.0

    def __init__(
        self, in_features: int, hidden: int, ramps: int = RAMPS, dropout: float = 0.1
    ) -> None:
        super().__init__(in_features, hidden)
        self.ramps = Ramps(checks.whole(0, _MOST_RAMPS)("model.network.ramps", ramps))
        self.dropout = checks.share("model.network.dropout", dropout)
        self.ramp_weight = nn.Parameter(torch.zeros(hidden, len(self.ramps.columns)))
        self.used = len(self.ramps.columns)  # an engine leaves out those that are not placed
        self.register_buffer("kept_units", None, persistent=False)
        self.register_buffer("kept_ramps", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        first = x @ self.layer1.weight.T
        if self.used:
            ramps = self.ramps(x, self.boost, self.used)
            ramps = ramps if self.kept_ramps is None else ramps * self.kept_ramps
            first = first + ramps @ self.ramp_weight[:, : self.used].T
        units = (first + self.layer1.bias).relu()
        return self.layer2(units if self.kept_units is None else units * self.kept_units).tanh()


# These take sparse rows, treat each row alone, and give a u in [−1, 1].
PLAIN_NETWORKS = (MLPNetwork, TabularNetwork)


class ConvNetwork(nn.Module):
    """Two stages that each halve the image, and a tanh layer. It passes over an intercept.

    A stage has a convolution of stride 2 and one of stride 1. The second has twice the `channels`.
    """

    columns: Tensor

    def __init__(self, in_features: int, hidden: int, image: Image, channels: int = 32) -> None:
        super().__init__()
        channels = checks.whole(1, _MOST_CHANNELS)("model.network.channels", channels)
        pixels = pixel_columns(image)
        colours, height, width = pixels.shape
        self.register_buffer("columns", torch.tensor(pixels.transpose(1, 2, 0)), persistent=False)
        self.convolutions = nn.Sequential(
            *_convolution(colours, channels, size=5, stride=2),
            *_convolution(channels, channels, size=3, stride=1),
            *_convolution(channels, 2 * channels, size=3, stride=2),
            *_convolution(2 * channels, 2 * channels, size=3, stride=1),
        )
        self.output = nn.Linear(2 * channels * -(-height // 4) * -(-width // 4), hidden, bias=False)
        self.normalise = nn.BatchNorm1d(hidden)

    def forward(self, x: Tensor) -> Tensor:
        # The channels come last in memory, where convolutions are quickest.
        maps = self.convolutions(x[:, self.columns].permute(0, 3, 1, 2))
        return self.normalise(self.output(maps.permute(0, 2, 3, 1).flatten(1))).tanh()


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
