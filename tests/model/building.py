"""Shorthands for learners and mixtures."""

from moebench.model.building import build_mixture
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import mixture_preset


def learner(preset="paper", **settings):
    changes = {f"model.{key}": value for key, value in settings.items()}
    return LearnerSettings.parse(mixture_preset(preset) | changes)


def new_mixture(gate, features, experts, hidden, epsilon, seed, classes=2, image=(), **parts):
    settings = {"gate": gate, "experts": experts, "hidden": hidden, **parts}
    parsed = LearnerSettings.parse({f"model.{k}": v for k, v in settings.items()}, not classes)
    return build_mixture(parsed.for_data(classes, image), features, epsilon, seed)
