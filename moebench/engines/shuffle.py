"""The order of examples, and what dropout keeps: pure functions of seed, epoch and row.

Both come from an integer hash. The same lines run on NumPy arrays, on tensors and in the kernel,
so a GPU shuffles for itself and still sees what the CPU sees. Arguments are int64 and broadcast.
"""

from typing import Any

_LOW_32_BITS = 0xFFFFFFFF
MULTIPLIERS = 0x21F0AAAD, 0x735A2D97
FIRST_UNIT = 2**31  # to dropout, the network's units and ramps are the columns from here on
FIRST_NOISE = 3 * 2**30  # likewise, two draws for the noise on each expert's score


def epoch_orders(seeds: Any, epochs: Any, rows: Any) -> Any:
    """Permutations along the last axis, where `rows` is 0, 1, ..."""
    return row_keys(seeds, epochs, rows).argsort(-1)


def row_keys(seeds: Any, epochs: Any, rows: Any) -> Any:
    """Every step is one-to-one in `rows`, so there are no ties for a sort to break."""
    key = scramble(scramble(seeds + 0x3C6EF372) ^ epochs)
    return scramble(scramble(rows ^ key) + scramble(key + 1))


def dropout_threshold(dropout: float) -> int:
    """A row keeps a feature if scramble(its key + the feature's column) is at least this."""
    return int(dropout * 2**32)


def scramble(value: Any) -> Any:
    """A bijection of 32-bit integers. Its odd multipliers are under 2³¹: int64 never overflows."""
    value = value & _LOW_32_BITS
    value = (value ^ (value >> 16)) * MULTIPLIERS[0] & _LOW_32_BITS
    value = (value ^ (value >> 15)) * MULTIPLIERS[1] & _LOW_32_BITS
    return value ^ (value >> 15)
