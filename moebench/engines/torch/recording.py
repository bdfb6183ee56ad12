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
_READING = {"numpy", "tolist", "item", "__array__", "__dlpack__", "__repr__", "__format__"}
_READING |= {"__float__", "__int__", "__index__"}
_MAKING = {"tensor", "as_tensor", "asarray", "new_tensor"}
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
    read = [[x for x in tree_leaves(each[1:]) if isinstance(x, Slot)] for each in program]
    last_read = {slot: at for at, slots in enumerate(read) for slot in slots}
    for at, (name, *arguments) in enumerate(program):
        args, kwargs = tree_map_only(Slot, lambda slot: held[slot.among][slot.at], arguments)
        held["results"] += tree_leaves(operator.attrgetter(name)(torch.ops)(*args, **kwargs))
        for slot in read[at]:  # or a CUDA graph would keep the memory of every result
            if slot.among == "results" and last_read[slot] == at:
                held["results"][slot.at] = None


def crosses_devices(op: Any, arguments: Any, result: Any) -> bool:
    """A single number on the host may enter arithmetic, which takes it by value."""
    tensors = [each for each in tree_leaves((arguments, result)) if isinstance(each, Tensor)]
    if torch.Tag.pointwise in op.tags and "where" not in str(op):
        tensors = [each for each in tensors if each.ndim or not each.is_cpu]
    return len({each.device for each in tensors}) > 1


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
        self.crosses_devices = False
        self.draws = self.reads_values = self.rebinds = self.has_own_gradient = False
        self._slots: dict[int, tuple[Tensor, Slot]] = {}  # a tensor that is held keeps its id
        self._results = 0
        with _Noticing(self), self:
            function()
        self._slots.clear()
        self.after = [tensor.detach().clone() for tensor in self.inputs]
        states = zip(self.inputs, self.before, self.after, strict=True)
        self.changes = [(tensor, old) for tensor, old, new in states if not old.equal(new)]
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
        for tensor, before in self.changes:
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
        if op.namespace != "aten":  # the compiler's process would not know it
            raise NotImplementedError(op)
        if op is aten.lift_fresh.default:
            op = aten.clone.default
            self.literals.add(len(self.inputs))
        slots, named = tree_map_only(Tensor, self._slot, (list(args), kwargs or {}))
        result = op(*args, **kwargs or {})
        self.crosses_devices |= crosses_devices(op, (args, kwargs), result)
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
                self._slots[id(each)] = each, Slot("results", self._results)
            self._results += 1
        return result

    def _slot(self, tensor: Tensor) -> Slot:
        if id(tensor) not in self._slots:
            self._slots[id(tensor)] = tensor, Slot("inputs", len(self.inputs))
            self.inputs.append(tensor)
            self.before.append(tensor.detach().clone())
        return self._slots[id(tensor)][1]


class _Noticing(TorchFunctionMode):
    """What is no operation, so that a recording would miss it."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found, name, kwargs = self.recording, getattr(func, "__name__", ""), kwargs or {}
        found.reads_values |= name in _READING
        if name in _MAKING:
            lists = [each for each in (*args, *kwargs.values()) if isinstance(each, list | tuple)]
            found.reads_values |= any(isinstance(each, Tensor) for each in tree_leaves(lists))
        found.rebinds |= name == "__set__" and func.__self__.__name__ == "data"
        found.has_own_gradient |= name == "register_hook"
        if func is torch.autograd.grad:
            found.has_own_gradient |= any(map(_has_own_function, tree_leaves(args[0])))
        if name == "one_hot" and (count := [*args[1:], kwargs.get("num_classes", -1)][0]) > 0:
            # torch's own would read the labels, to check them.
            return (args[0][..., None] == torch.arange(count, device=args[0].device)).long()
        return func(*args, **kwargs)


def _has_own_function(result: Tensor) -> bool:
    """Whether a user's `autograd.Function` has a part in it."""
    waiting, seen = [result.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    return any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in seen)
