"""Takes rows through a trained mixture a block at a time, in float64."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from moebench.model.mixture import Mixture
from moebench.model.precision import in_float64

_CELLS_PER_BLOCK = 2**19  # keeps memory flat however many rows there are


def blocks(mixture: Mixture, rows: csr_array) -> Iterator[tuple[slice, Mixture, Tensor]]:
    """Some consecutive rows at a time: which they are, the mixture in float64, and its input."""
    precise = in_float64(mixture)
    for some in slices(rows.shape[0], block_rows(mixture, mixture.gate.experts)):
        yield some, precise, input_of(mixture, rows[some], torch.float64)


def block_rows(mixture: Mixture, experts: int) -> int:
    """How many a block holds, if so many experts are evaluated on it."""
    gate = mixture.gate
    width = max(gate.experts, experts * mixture.task.width) + gate.hidden
    if mixture.tabular:
        width += len(mixture.tabular.ramps.columns)
    if not (mixture.is_plain and mixture.expert_weight is not None):
        width += gate.in_features + 32 * experts
    return _CELLS_PER_BLOCK // width


def slices(count: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))


def input_of(mixture: Mixture, rows: csr_array, dtype: torch.dtype) -> Tensor:
    """Dense, unless the mixture is plain and that would cost far more than the non-zeros."""
    if not mixture.is_plain or rows.nnz * 20 >= rows.shape[0] * rows.shape[1]:
        return torch.from_numpy(rows.toarray()).to(dtype)
    cells = rows.tocoo()
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(cells.coords).astype(np.int64)),
        torch.from_numpy(cells.data).to(dtype),
        rows.shape,
        is_coalesced=True,
        check_invariants=False,
    )
