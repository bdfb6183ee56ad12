"""From `model.kind` to its learner."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from moebench.core import checks
from moebench.learners.aggregate import AggregateLearner
from moebench.learners.base import Learner
from moebench.learners.certified import CertifiedLearner
from moebench.learners.mixture import LinearLearner, MixtureLearner
from moebench.learners.rival import RivalLearner
from moebench.settings.model import DEFAULTS, kind_of

MIXTURES: dict[str, type[MixtureLearner]] = {
    "mixture": MixtureLearner,
    "certified": CertifiedLearner,
    "aggregate": AggregateLearner,
    "linear": LinearLearner,
}
LEARNERS: dict[str, type[Learner]] = {**MIXTURES, "estimator": RivalLearner}


def parse_learner(values: Mapping[str, Any]) -> Learner:
    kind = checks.one_of(LEARNERS)("model.kind", kind_of(values))
    return LEARNERS[kind].parse({**values, "model.kind": kind})


def parse_mixture(values: Mapping[str, Any]) -> MixtureLearner:
    kind = checks.one_of(MIXTURES)("model.kind", kind_of(values))
    return MIXTURES[kind].parse({**values, "model.kind": kind})


def is_the_papers(learner: Learner, epochs: int) -> bool:
    """Whether it follows the paper's protocol, at whatever ε and δ."""
    return learner == replace(_the_papers(epochs), epsilon=learner.epsilon, delta=learner.delta)


@functools.cache
def _the_papers(epochs: int) -> Learner:
    return parse_learner(DEFAULTS | {"train.epochs": epochs})
