"""Whether a user's modules give what a mixture needs. The bounds rest on it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from moebench.core.components import check_call
from moebench.core.errors import ComponentError, described
from moebench.model.gates import Gate
from moebench.model.mixture import Mixture
from moebench.model.pool import has_forward_expert, has_kl

_ROUNDING = 1e-3  # of a probability computed in float32, in batches of different sizes
_ROUNDING_OF_A_SUM = 1e-4


@torch.no_grad()
def check_mixture(mixture: Mixture, x: Tensor) -> None:
    """Tries each module on the dense rows `x`."""
    check_gate_outputs(mixture.gate, x)
    experts, count = mixture.expert_module, mixture.gate.experts
    subject = f"The experts {type(experts).__name__}"
    check_call(f"{subject}: forward", experts.forward, "x")
    if mixture.gaussian:
        _check_means(subject, experts, x, count // len(mixture.gaussian.groups))
        return
    if not mixture.linear:
        shape = {"rows": len(x), "experts": count, "classes": mixture.task.classes}
        _check_distribution(subject, experts, x, **shape)
    if has_forward_expert(experts):
        _check_each_alone(f"{subject}: forward_expert", experts, x)
    if has_kl(experts):
        kl: Any = experts.kl
        check_call(f"{subject}: kl", kl)
        check_shape(f"{subject}: kl()", values := kl(), experts=count)
        if not (values.isfinite() & (values >= 0)).all():
            raise ComponentError(f"{subject}: kl() must be finite and ≥ 0; got {values.tolist()}.")


@torch.no_grad()
def check_gate_outputs(gate: Gate, x: Tensor) -> None:
    gate = gate.networked[0]  # the rest of a composite one is ours
    subject = f"The network {type(gate.network).__name__}"
    check_call(f"{subject}: forward", gate.network.forward, "x")
    check_shape(subject, u := gate.network(x), rows=len(x), hidden=gate.hidden)
    subject = f"The gate {type(gate).__name__}"
    hook = "ldp_log_probabilities" if gate.has_epsilon else "log_weights"
    check_call(f"{subject}: {hook}", getattr(gate, hook), "u")
    if not gate.has_epsilon:
        logs = tried(f"{subject}: {hook}", gate.log_weights, u)
        check_shape(f"{subject}: {hook}", logs, rows=len(x), experts=gate.experts)
        if gate.route(u).isnan().any():
            raise ComponentError(
                f"{subject}: {hook} gives NaN or +inf, or leaves a row without any expert."
            )
    _check_distribution(subject, gate.log_probabilities, x, rows=len(x), experts=gate.experts)
    if gate.has_epsilon and not gate.is_private:
        softmax = gate.layer3(u).softmax(-1)
        if not torch.allclose(gate.log_probabilities(x).exp(), softmax, rtol=0, atol=_ROUNDING):
            raise ComponentError(
                f"{subject} is not the softmax at ε = ∞, as which it would be reported. If it has "
                "no ε, define log_weights(self, u)."
            )
    if not torch.allclose(gate(x), gate.log_probabilities(x).exp(), rtol=0, atol=_ROUNDING):
        raise ComponentError(
            f"{subject} has a forward of its own, which a mixture never calls. Define "
            f"{hook}(self, u) in its place."
        )


@torch.no_grad()
def check_reads_scores(gate: Gate, x: Tensor, setting: str) -> None:
    """For a setting that acts on W3 alone. It changes the gate."""
    before = gate.log_probabilities(x)
    gate.layer3.weight.neg_()
    if gate.epsilon and gate.experts > 1 and torch.equal(before, gate.log_probabilities(x)):
        raise ComponentError(
            f"{setting} acts on layer3, which the gate {type(gate).__name__} does not use. Leave "
            "it out, or build the gate on self.layer3(u)."
        )


def _check_means(subject: str, experts: Any, x: Tensor, count: int) -> None:
    check_shape(f"{subject}, in a regression,", means := experts(x), rows=len(x), experts=count)
    if not means.isfinite().all():
        raise ComponentError(f"{subject} must give finite means, but give NaN or infinity.")
    _check_by_row(subject, experts, x)
    if has_forward_expert(experts):
        _check_each_alone(f"{subject}: forward_expert", experts, x, lambda means: means)


def _check_each_alone(
    subject: str, experts: Any, x: Tensor, compared: Callable[[Tensor], Tensor] = torch.exp
) -> None:
    check_call(subject, experts.forward_expert, "x", "expert")
    for expert, together in enumerate(experts(x).unbind(1)):
        for some in (slice(None), slice(1)):
            alone, wanted = tried(subject, experts.forward_expert, x[some], expert), together[some]
            check_shape(
                subject, alone, **dict(zip(("rows", "classes"), wanted.shape, strict=False))
            )
            if not _agree(compared(alone), compared(wanted)):
                raise ComponentError(f"{subject}(x, {expert}) must equal forward(x)[:, {expert}].")


def _agree(first: Tensor, second: Tensor) -> bool:
    return bool(((first - second).abs() <= _ROUNDING * second.abs().clamp_min(1)).all())


def tried(subject: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # a user's code may raise anything
        raise ComponentError(f"{subject} fails. {described(error)}") from error


def _check_distribution(
    subject: str, function: Callable[[Tensor], Tensor], x: Tensor, **shape: int
) -> None:
    check_shape(subject, found := function(x), **shape)
    totals = found.exp().sum(-1).flatten()
    if not ((totals - 1).abs() <= _ROUNDING_OF_A_SUM).all():
        worst = float(totals[(totals - 1).abs().nan_to_num(torch.inf).argmax()])
        raise ComponentError(
            f"{subject} must give log-probabilities, but their exponentials sum to {worst:.6g}, "
            "not 1. End with .log_softmax(-1)."
        )
    _check_by_row(subject, lambda rows: function(rows).exp(), x)


def _check_by_row(subject: str, function: Callable[[Tensor], Tensor], x: Tensor) -> None:
    if not _agree(torch.cat([function(half) for half in x.chunk(2)]), function(x)):
        raise ComponentError(
            f"{subject} must depend on each row alone in evaluation mode, but the answer for a row "
            "changes with its batch, or from call to call."
        )


def check_shape(subject: str, found: object, **shape: int) -> None:
    if not isinstance(found, Tensor) or tuple(found.shape) != tuple(shape.values()):
        got = list(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
        wanted = f"of shape [{', '.join(shape)}], here {list(shape.values())}"
        wanted = wanted if shape else "that is one number, such as a mean"
        raise ComponentError(f"{subject} must give a tensor {wanted}; got {got}.")
