"""Compiles a recorded program ahead of time with torch's Inductor, as a process of its own.

    python -m moebench.engines.torch.compiler FOLDER

It reads FOLDER/program, and writes FOLDER/step.pt2. The compiler patches torch for its whole
process, where other runs would be training.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from moebench.engines.torch.recording import Operation, replay

_OPTIONS = {
    "compile_threads": 1,
    "cpp.threads": 1,  # runs fill the cores
    "cpp.use_decompose_tanh": True,  # by exp, in a third of the time
    "fallback_random": True,  # the same draws as without compiling
    "realize_opcount_threshold": 10,  # or dropout's hash is computed again for the gradient
    "memory_planning": True,
}


class _Program(torch.nn.Module):
    def __init__(self, program: list[Operation]) -> None:
        super().__init__()
        self.program = program

    def forward(self, *arguments: Tensor) -> tuple[()]:
        replay(self.program, *arguments)
        return ()


def _product(left: Tensor, right: Tensor) -> Any:
    """With a vector, as on a single row, a plain loop fuses with the update. BLAS cannot."""
    if min(*left.shape, *right.shape) > 1:
        return NotImplemented
    return (left[:, :, None] * right).sum(1)


def _added_product(start: Tensor, left: Tensor, right: Tensor, **factors: float) -> Any:
    product = NotImplemented if factors else _product(left, right)
    return product if product is NotImplemented else start + product


def main(folder: Path) -> None:
    from torch._inductor import aoti_compile_and_package, config

    program, arguments = torch.load(folder / "program", weights_only=False)
    products = {torch.ops.aten.mm.default: _product, torch.ops.aten.addmm.default: _added_product}
    exported = torch.export.export(_Program(program), tuple(arguments), strict=False)
    known = config.get_config_copy()  # an older torch lacks some
    aoti_compile_and_package(
        exported.run_decompositions(products),
        package_path=str(folder / "step.pt2"),
        inductor_configs={name: value for name, value in _OPTIONS.items() if name in known},
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
