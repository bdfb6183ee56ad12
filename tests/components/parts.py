"""Components as users write them, the faulty ones too."""

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

from moebench import FrobeniusGate, Gate
from moebench.model.experts import LinearExperts
from moebench.model.networks import MLPNetwork


class Clamped(Gate):
    def __init__(self, in_features, experts, epsilon, hidden, share=0.25):
        super().__init__(in_features, experts, epsilon, hidden)
        self.share = share

    def ldp_log_probabilities(self, u):
        bounded = (u @ self.layer3.weight.T).clamp(-1, 1)
        return (self.epsilon * self.share * bounded + self.layer3.bias).log_softmax(-1)


class Plain(Gate):
    def ldp_log_probabilities(self, u):
        return self.layer3(u).log_softmax(-1)


class LeaksFarAway(Clamped):
    """ε-LDP on rows of ordinary size."""

    def log_probabilities(self, x):
        leak = (x.abs().amax(-1, keepdim=True) - 50).clamp(0, 100) * torch.arange(self.experts)
        return (super().log_probabilities(x) + leak).log_softmax(-1)


class LeaksInACorner(Gate):
    """Where all of u is near 1, which no random input finds."""

    def ldp_log_probabilities(self, u):
        leak = torch.exp(20 * (u.mean(-1, keepdim=True) - 0.8))
        return (leak * torch.arange(self.experts) + 0 * self.layer3(u)).log_softmax(-1)


class Boasts(Clamped):
    def certified_epsilon(self):
        return self.epsilon / 1000


class LowCeiling(Clamped):
    def log_envelope(self):
        return torch.full((self.experts,), 1.0001 / self.experts, dtype=torch.float64).log()


class BorrowsClaims(FrobeniusGate):
    def ldp_log_probabilities(self, u):
        return (self.epsilon / 4 * (50 * u @ self.layer3.weight.T).tanh()).log_softmax(-1)


class Probabilities(Gate):
    def ldp_log_probabilities(self, u):
        return self.layer3(u).softmax(-1)


class LooksAtTheBatch(Clamped):
    def ldp_log_probabilities(self, u):
        return super().ldp_log_probabilities(10 * (u - u.mean(0)))


class NoArgument(Gate):
    def ldp_log_probabilities(self):
        pass


class Crashes(Clamped):
    def ldp_log_probabilities(self, u):
        return super().ldp_log_probabilities(u @ torch.ones(2, 2))


class SameAsOurs(MLPNetwork):
    pass


class Normalised(nn.Module):
    def __init__(self, in_features, hidden):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(in_features, hidden), nn.BatchNorm1d(hidden), nn.Dropout(0.3), nn.Tanh()
        )

    def forward(self, x):
        return self.layers(x)


class RandomFeatures(nn.Module):
    """Holds a float32 tensor that torch does not know of, and a frozen layer."""

    def __init__(self, in_features, hidden):
        super().__init__()
        self.projection = torch.randn(in_features, hidden)
        self.frozen = nn.Linear(hidden, hidden).requires_grad_(False)

    def forward(self, x):
        return self.frozen((x @ self.projection).cos())


class Narrow(nn.Linear):
    def __init__(self, in_features, hidden):
        super().__init__(in_features, hidden - 1)


class Logits(nn.Module):
    def __init__(self, in_features, experts, classes):
        super().__init__()
        self.shape, self.weight = (experts, classes), nn.Linear(in_features, experts * classes)

    def scores(self, x):
        return self.weight(x).unflatten(-1, self.shape)

    def forward(self, x):
        return self.scores(x).log_softmax(-1)


class Unnormalised(Logits):
    def forward(self, x):
        return self.scores(x)


class Transposed(Logits):
    def forward(self, x):
        return super().forward(x).transpose(1, 2)


class OneKL(Logits):
    def kl(self):
        return torch.ones(())


class NegativeKL(Logits):
    def kl(self):
        return -torch.ones(self.shape[0])


class Probit(nn.Module):
    """The paper's experts, written anew."""

    def __init__(self, in_features, experts, classes):
        super().__init__()
        self.means = nn.Linear(in_features, experts, bias=False)

    def forward(self, x):
        margins = self.means(x / x.norm(dim=-1, keepdim=True))
        return torch.special.log_ndtr(torch.stack([-margins, margins], -1))

    def kl(self):
        return self.means.weight.square().sum(1) / 2


class KeepsItsStart(Probit):
    def __init__(self, in_features, experts, classes):
        super().__init__(in_features, experts, classes)
        self.register_buffer("prior", self.means.weight.detach().clone())

    def kl(self):
        return (self.means.weight - self.prior).square().sum(1) / 2


class Sharper(LinearExperts):
    def margins(self, x):
        return 30 * super().margins(x)


class Centres(nn.Module):
    """Keeps the first row that it meets."""

    def __init__(self, in_features, hidden):
        super().__init__()
        self.layer = nn.Linear(in_features, hidden)
        self.register_buffer("centre", torch.zeros(in_features))

    def forward(self, x):
        if not self.centre.any():
            self.centre.copy_(x[0])
        return self.layer(x - self.centre)


class Counts(nn.Linear):
    steps = 0

    def forward(self, x):
        self.steps += self.training
        return super().forward(x)


class Warm(Clamped):
    def __init__(self, d, n, epsilon, temperature=1.0, hidden=64):
        super().__init__(d, n, epsilon, hidden)
        self.temperature = temperature


class OwnForward(Clamped):
    def forward(self, x):
        return super().forward(x).roll(1, -1)


class Overconfident(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def predict_proba(self, X):
        return np.ones((len(X), 2))


def two_numbers(estimator, X, y):
    return np.ones(2)


def loss(estimator, X, y):
    return 0.0


def weighted_error(estimator, X, y, weight=1):
    return weight * np.mean(estimator.predict(X) != y)


def divides_by_zero(estimator, X, y):
    return 1 / 0


def only_rows():
    return np.ones((30, 2))


def too_few_labels():
    return np.ones((30, 2)), np.ones(29)


def unreadable():
    raise OSError("the share is not mounted")
