"""The tensor operations of one call of a function, as a program that can stand in for it.

`make_fx` would take a second for each run, where this takes a few steps' time. So every run is
recorded anew, and none can get the compiled step of a model that differs from its own.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_ARITHMETIC = {
    getattr(aten, name + in_place).Tensor
    for name in ("add", "sub", "mul", "div")
    for in_place in ("", "_")
}
_READING = {"numpy", "tolist", "__array__", "__dlpack__", "__repr__", "__format__"}
_BY_VALUE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass(frozen=True)
class Slot:
    """One of the `inputs`, of the `numbers`, or of the `results` so far."""

    among: str
    at: int


class Operation(NamedTuple):
    name: str  # below torch.ops
    args: Any
    kwargs: Any


def replay(program: Sequence[Operation], numbers: Tensor, *inputs: Tensor) -> None:
    held: dict[str, Any] = {"inputs": inputs, "numbers": numbers, "results": []}
    for name, *arguments in program:
        args, kwargs = tree_map_only(Slot, lambda slot: held[slot.among][slot.at], arguments)
        held["results"] += tree_leaves(operator.attrgetter(name)(torch.ops)(*args, **kwargs))


class Recording(TorchDispatchMode):
    """Calls the function, and then undoes what that did to its `inputs`.

    Those are the tensors that it did not make. The `numbers` in its arithmetic are kept out of the
    `program` too, so that one program serves every ε and every learning rate.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self.program: list[Operation] = []
        self.numbers: list[float] = []
        self.inputs: list[Tensor] = []
        self.before: list[Tensor] = []
        self.literals: set[int] = set()  # those inputs that it made of Python's numbers
        self.devices: set[str] = set()  # of its tensors, single numbers apart
        self.draws = self.reads_values = False
        self._slots: dict[int, tuple[Tensor, Slot]] = {}  # a tensor that is held keeps its id
        self._results = 0
        with _NoticingReads(self), self:
            function()
        self._slots.clear()
        self.after = [tensor.detach().clone() for tensor in self.inputs]
        self.undo()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take over a second to import

    @property
    def arguments(self) -> list[Tensor]:
        """What `replay` takes after the program."""
        numbers = torch.tensor([*self.numbers, 0], dtype=torch.float32)
        return [numbers.to(self.inputs[0].device), *(each.detach() for each in self.inputs)]

    def undo(self) -> None:
        for tensor, before, after in zip(self.inputs, self.before, self.after, strict=True):
            if not torch.equal(before, after):
                tensor.detach().copy_(before)

    def repeats(self, earlier: "Recording") -> bool:
        """Whether the call did the same as that one, to the same tensors."""
        if (self.program, self.numbers) != (earlier.program, earlier.numbers):
            return False
        return all(
            torch.equal(new, old) if at in self.literals else new is old
            for at, (new, old) in enumerate(zip(self.inputs, earlier.inputs, strict=True))
        )

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is aten.lift_fresh.default:
            op = aten.clone.default
            self.literals.add(len(self.inputs))
        slots, named = tree_map_only(Tensor, self._slot, (list(args), kwargs or {}))
        result = op(*args, **kwargs or {})
        self.draws |= torch.Tag.nondeterministic_seeded in op.tags
        if op in (aten.index.Tensor, aten.index_put.default, aten.index_put_.default):
            self.reads_values |= any(x is not None and x.dtype == torch.bool for x in args[1])
        else:
            self.reads_values |= not _BY_VALUE.isdisjoint(op.tags)
        if op in _ARITHMETIC and type(args[1]) is float and result.dtype == torch.float32:
            slots[1] = Slot("numbers", len(self.numbers))
            self.numbers.append(args[1])
        self.program.append(Operation(str(op), slots, named))
        for each in tree_leaves(result):
            if isinstance(each, Tensor):
                self._keep(each, Slot("results", self._results))
            self._results += 1
        return result

    def _slot(self, tensor: Tensor) -> Slot:
        if id(tensor) not in self._slots:
            self._keep(tensor, Slot("inputs", len(self.inputs)))
            self.inputs.append(tensor)
            self.before.append(tensor.detach().clone())
        return self._slots[id(tensor)][1]

    def _keep(self, tensor: Tensor, slot: Slot) -> None:
        self._slots[id(tensor)] = tensor, slot
        if tensor.ndim:
            self.devices.add(tensor.device.type)


class _NoticingReads(TorchFunctionMode):
    """These ways out of torch are no operations, so a recording would miss them."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.recording.reads_values |= getattr(func, "__name__", "") in _READING
        return func(*args, **kwargs or {})
