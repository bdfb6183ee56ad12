"""From `model.kind` to its way of fitting."""

from moebench.learners.aggregate import AggregateFit
from moebench.learners.fit import Fit, TrainingData
from moebench.learners.mixture import MixtureFit
from moebench.settings.learner import LearnerSettings


def prepare(learner: LearnerSettings, data: TrainingData, seed: int) -> Fit:
    if learner.members:
        from moebench.learners.combination import CombinationFit  # loads scikit-learn

        return CombinationFit(learner, data, seed, prepare)
    if not learner.is_rival:
        return prepare_mixture(learner, data, seed)
    from moebench.learners.rival import RivalFit  # scikit-learn is slow to load

    return RivalFit(learner, data, seed)


def prepare_mixture(learner: LearnerSettings, data: TrainingData, seed: int) -> MixtureFit:
    return (AggregateFit if learner.model.kind == "aggregate" else MixtureFit)(learner, data, seed)
