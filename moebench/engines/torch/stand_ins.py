"""When a recording may stand in for the step: only where the two cannot be told apart."""

from collections.abc import Callable
from functools import partial

import torch

from moebench.core.errors import described
from moebench.engines.torch.python_state import python_state
from moebench.engines.torch.recording import Recording
from moebench.engines.torch.step import Step
from moebench.model.building import seeded

Steps = Callable[[int], None]  # takes so many
_TOLERANCE, _ROUNDING = 0.01, 1e-6  # a share of a tensor's move, and of its size


class Unfit(Exception):
    """Says why the step must run as it is written."""


def recorded(step: Step, size: int) -> Recording:
    """Of a step on so many rows, which the next will repeat."""
    parts = [*step.template.modules(), step.objective.of_rows, step.objective.penalty]
    state, first = python_state(parts), _record(step, size)
    if first.reads_values:
        raise Unfit("it reads a tensor's values in Python, or selects by them")
    if first.crosses_devices or len({each.device for each, _ in first.changes}) > 1:
        raise Unfit("it uses a tensor that is not on the device")
    if first.rebinds or not _record(step, size).repeats(first) or state != python_state(parts):
        raise Unfit("it changes from call to call, by a state or a draw outside its tensors")
    return first


def treats_rows_alone(step: Step, recording: Recording, size: int) -> bool:
    """Our objectives do. Modules must in evaluation mode, so they do if that changes nothing."""
    if not step.objective.is_built_in or recording.has_own_gradient:
        return False
    step.template.eval()
    try:
        return _record(step, size).repeats(recording)
    except Unfit:  # a module need have no gradient in that mode
        return False
    finally:
        step.template.train()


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
    try:
        with seeded(0, step.device):
            return Recording(partial(step, size))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a true fault of the user's shows again in the plain step
        cause = described(error).splitlines()[0].removesuffix(".")
        raise Unfit(f"it cannot be recorded ({cause})") from error
