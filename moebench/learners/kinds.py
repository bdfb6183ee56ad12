"""From `model.kind` to its way of fitting."""

from moebench.learners.aggregate import AggregateFit
from moebench.learners.fit import Fit, TrainingData
from moebench.learners.mixture import MixtureFit
from moebench.learners.rival import RivalFit
from moebench.settings.learner import LearnerSettings


def prepare(learner: LearnerSettings, data: TrainingData, seed: int) -> Fit:
    return (RivalFit if learner.is_rival else prepare_mixture)(learner, data, seed)


def prepare_mixture(learner: LearnerSettings, data: TrainingData, seed: int) -> MixtureFit:
    return (AggregateFit if learner.model.kind == "aggregate" else MixtureFit)(learner, data, seed)
