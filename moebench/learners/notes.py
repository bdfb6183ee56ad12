"""What a user should know about some settings before a fit. Loads no torch."""

import math

from moebench.core.components import is_ours
from moebench.engines.kernels import lacking_on_cpu
from moebench.learners.rival_scaling import scaling_notes
from moebench.settings.learner import LearnerSettings
from moebench.settings.parts import BUILT_IN, has_epsilon, name_of


def notes(learner: LearnerSettings) -> list[str]:
    """What the user should know beforehand about how these settings are met."""
    if learner.members:
        return _combination_notes(learner)
    if learner.is_rival:
        return scaling_notes(learner.model)
    gate, expert = learner.model.gate, learner.model.expert
    lacking = lacking_on_cpu(learner)[:1]
    found = [f"{each} trains on the torch engine, as no kernel has it." for each in lacking]
    if not gate.is_built_in and learner.has_one_gate and learner.epsilon == math.inf:
        found.append(
            f"At ε = ∞, {gate} is the plain softmax, as every gate with an ε is. A gate without "
            "one defines log_weights."
        )
    found += routing_notes(learner)
    sharpens, is_users = learner.train.sharpen != 1, name_of(gate) not in BUILT_IN[gate.key]
    if sharpens and is_users and not has_epsilon(gate) and is_ours(gate.target.sharpen):
        found.append(f"train.sharpen leaves {gate} alone, as it defines no sharpen(factor).")
    if sharpens and name_of(expert) not in BUILT_IN[expert.key]:
        from moebench.model.pool import has_kl  # the user's module has loaded torch

        if has_kl(expert.target):
            found.append(f"train.sharpen leaves {expert} alone, so that its kl() stays true.")
    return found


def _combination_notes(learner: LearnerSettings) -> list[str]:
    named = zip(learner.model.members, learner.members, strict=True)
    return [note for member in learner.members for note in notes(member)] + [
        f"The member {name} is held to the key epsilon, but a combination of named members has no "
        "ε. epsilon=inf lifts that limit."
        for name, member in named
        if member.epsilon not in (None, math.inf)
    ]


def routing_notes(learner: LearnerSettings) -> list[str]:
    """Settings that do less than they seem to."""
    recipe, is_private = learner.train, any(map(math.isfinite, learner.epsilons))
    is_users = name_of(recipe.objective) not in BUILT_IN[recipe.objective.key]
    has_sigmas = name_of(recipe.objective) == "likelihood"
    notes = {
        "Under model.mixing=average the paper's bounds do not hold, and ε limits little: large "
        "experts can amplify a small change in the gate. To study ε, add model.mixing=draw"
        f"{' train.sharpen=30' * (recipe.sharpen == 1)}.": learner.averages and is_private,
        "Under model.gate=ranked a regression's density is not calibrated, so its intervals may be "
        "far off.": learner.is_ranked and learner.task.is_regression and has_sigmas,
        "With model.gate.k=1 the one weight is always 1, so only a penalty can train the gate. "
        "model.gate=switch is top-1 routing that learns.": learner.top_k == 1,
        "train.balance evens the loads within a batch, and train.batch_size=1 has one row, so it "
        "only flattens the gate.": recipe.balance and recipe.batch_size == 1,
        "At ε = ∞ a ranked gate has no floors to train, so train.balance and train.entropy do not "
        "apply there.": learner.is_ranked and recipe.penalties and math.inf in learner.epsilons,
        f"In training, the weights of model.gate=switch sum to less than 1. {recipe.objective} "
        "should start from batch.mixture_log_likelihood or batch.mixture_loss, which count the "
        "rest.": is_users and name_of(learner.model.gate) == "switch",
    }
    return [text for text, applies in notes.items() if applies]
