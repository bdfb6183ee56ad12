"""The network u(x) inside a gate. It may be anything: ε-LDP comes from the gate's last layer."""

from torch import Tensor, nn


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
