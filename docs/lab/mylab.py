"""One of each kind of component. docs/extending.md goes through them."""

import numpy as np
import torch
from torch import nn

import moebench
from moebench import bounds


def ring(rows=600, noise=0.2):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 2))
    return X, np.hypot(*X.T) + random.normal(0, noise, rows) > 1.2


class ClampedGate(moebench.Gate):
    def ldp_log_probabilities(self, u):
        bounded = (u @ self.layer3.weight.T).clamp(-1, 1)
        return (self.epsilon / 4 * bounded + self.layer3.bias).log_softmax(-1)


class BestTwo(moebench.Gate):
    def log_weights(self, u):
        scores = self.layer3(u)
        second = scores.topk(2).values[..., 1:]
        return scores.masked_fill(scores < second, -torch.inf)


def focal(batch, gamma=2.0):
    log_right = (batch.log_gate + batch.log_likelihood).logsumexp(-1)
    return -((1 - log_right.exp()) ** gamma) * log_right


def balance(batch, weight=0.1):
    load = batch.log_gate.exp().mean(0)
    return weight * len(load) * load.square().sum()


class SineNetwork(nn.Module):
    def __init__(self, in_features, hidden, frequency=2.0):
        super().__init__()
        self.layer, self.frequency = nn.Linear(in_features, hidden), frequency

    def forward(self, x):
        return torch.sin(self.frequency * self.layer(x))


class QuadraticExperts(nn.Module):
    """Each draws w ~ N(w_i, I), and answers with the sign of ⟨w, (x, x²)⟩."""

    def __init__(self, in_features, experts, classes):
        super().__init__()
        self.means = nn.Linear(2 * in_features, experts, bias=False)

    def forward(self, x):
        margins = self.means(nn.functional.normalize(torch.cat([x, x * x], -1), dim=-1))
        return torch.special.log_ndtr(torch.stack([-margins, margins], -1))

    def kl(self):
        return self.means.weight.square().sum(1) / 2


class QuadraticMeans(nn.Module):
    """For a regression."""

    def __init__(self, in_features, experts):
        super().__init__()
        self.means = nn.Linear(2 * in_features, experts, bias=False)

    def forward(self, x):
        return self.means(torch.cat([x, x * x], -1))


def absolute_error(batch):
    return (batch.log_gate.exp() * (batch.means - batch.y[:, None]).abs()).sum(-1)


def worst_expert_bound(estimator, X, y):
    """Any gate's risk is at most its worst expert's. A bound only on the training rows."""
    losses, delta = estimator.expert_losses(X, y).mean(0), estimator.delta / len(estimator.kls_)
    pairs = zip(losses, estimator.kls_, strict=True)
    return max(bounds.split_bound(loss, kl=kl, rows=len(y), delta=delta) for loss, kl in pairs)
