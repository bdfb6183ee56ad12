"""Shorthands for learners and mixtures."""

from moebench.learners.kinds import parse_learner
from moebench.learners.presets import mixture_preset


def learner(preset="paper", **settings):
    changes = {f"model.{key}": value for key, value in settings.items()}
    return parse_learner(mixture_preset(preset) | changes)


def new_mixture(gate, features, experts, hidden, epsilon, seed, **parts):
    settings = {"gate": gate, "experts": experts, "hidden": hidden, **parts}
    architecture = parse_learner({f"model.{k}": v for k, v in settings.items()}).architecture
    return architecture.build(features, epsilon, seed)
