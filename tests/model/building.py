"""Shorthands for learners and mixtures."""

from moebench.learners.kinds import parse_learner
from moebench.settings.presets import mixture_preset


def learner(preset="paper", **settings):
    changes = {f"model.{key}": value for key, value in settings.items()}
    return parse_learner(mixture_preset(preset) | changes)


def new_mixture(gate, features, experts, hidden, epsilon, seed, classes=2, image=(), **parts):
    settings = {"gate": gate, "experts": experts, "hidden": hidden, **parts}
    parsed = parse_learner({f"model.{k}": v for k, v in settings.items()})
    return parsed.for_data(classes, image).architecture.build(features, epsilon, seed)
