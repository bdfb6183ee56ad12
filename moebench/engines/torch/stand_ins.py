"""When a recording may stand in for the step: only where the two cannot be told apart."""

import reprlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from moebench.core.components import is_ours
from moebench.engines.torch.recording import Recording
from moebench.engines.torch.step import Step
from moebench.model.building import seeded

Steps = Callable[[int], None]  # takes so many
_TOLERANCE, _ROUNDING = 0.01, 1e-6  # a share of a tensor's move, and of its size


class Unfit(Exception):
    """Says why the step must run as it is written."""


def recorded(step: Step, size: int) -> Recording:
    """Of a step on so many rows, which the next will repeat."""
    state = _plain_state(step)
    first, second = _record(step, size), _record(step, size)
    if first.reads_values:
        raise Unfit("it reads a tensor's values in Python, or selects by them")
    if len(first.devices) > 1:
        raise Unfit("it uses a tensor that is not on the device")
    if not second.repeats(first) or state != _plain_state(step):
        raise Unfit("it changes from call to call, by a state or a draw outside its tensors")
    return first


def treats_rows_alone(step: Step, recording: Recording, size: int) -> bool:
    """Our objectives do. Modules must in evaluation mode, so they do if that changes nothing."""
    if not step.objective.is_built_in:
        return False
    step.template.eval()
    answering = _record(step, size)
    step.template.train()
    return answering.repeats(recording)


def check_stand_in(steps: Steps, recording: Recording, device: str) -> None:
    with seeded(0, device):
        steps(1)
    found = [each.detach().clone() for each in recording.inputs]
    recording.undo()
    for new, before, right in zip(found, recording.before, recording.after, strict=True):
        if torch.equal(new, right):
            continue
        new, before, right = (each.double().nan_to_num() for each in (new, before, right))
        allowed = _TOLERANCE * (right - before).abs().max() + _ROUNDING * (1 + right.abs())
        if not ((new - right).abs() <= allowed).all():
            raise Unfit("its result then differs from the definition's")


def _record(step: Step, size: int) -> Recording:
    with seeded(0, step.device):
        return Recording(partial(step, size))


def _plain_state(step: Step) -> list[object]:
    """The numbers and containers within reach of a user's parts, such as a count of calls."""
    parts: list[Any] = [*step.template.modules(), step.objective.of_rows, step.objective.penalty]
    parts = [getattr(part, "func", part) for part in parts if part is not None]
    parts = [x for x in parts if not (is_ours(x) or x.__module__.startswith("torch."))]
    values = []
    for part in parts:
        for holder in (part, type(part), sys.modules.get(part.__module__)):
            values += [v for k, v in getattr(holder, "__dict__", {}).items() if k[:2] != "__"]
        values += [cell.cell_contents for cell in getattr(part, "__closure__", None) or ()]
    numbers = [repr(each) for each in values if isinstance(each, int | float)]
    containers = [each for each in values if isinstance(each, list | dict | set)]
    return [numbers, [(len(each), _Brief().repr(each)) for each in containers]]


class _Brief(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        return repr(x) if isinstance(x, float) else type(x).__name__
