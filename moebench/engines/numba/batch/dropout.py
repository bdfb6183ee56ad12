"""The draws of `engines.shuffle` for the sixteen rows in a vector."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from moebench.engines.numba.simd import INT32, WIDE_LANES, broadcast, integers, vector_at
from moebench.engines.shuffle import scramble


class _Integers:
    """Emits what is done to it, in 32 bits, so that `scramble` is written only once."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, instruction: str, other: Any) -> "_Integers":
        operand = integers([other] * WIDE_LANES) if isinstance(other, int) else other.value
        return _Integers(self.builder, getattr(self.builder, instruction)(self.value, operand))

    def __and__(self, other: Any) -> "_Integers":
        return self._apply("and_", other)

    def __xor__(self, other: Any) -> "_Integers":
        return self._apply("xor", other)

    def __rshift__(self, other: Any) -> "_Integers":
        return self._apply("lshr", other)

    def __mul__(self, other: Any) -> "_Integers":
        return self._apply("mul", other)


@intrinsic
def dropped(typing: Any, value: Any, keys: Any, row: Any, salt: Any, threshold: Any) -> Any:
    """`value`, with 0 for each row from `row` on where scramble(its key + salt) < threshold."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(keys)(context, builder, values[1]).data
        salts, least = (broadcast(builder, builder.trunc(v, INT32), WIDE_LANES) for v in values[3:])
        own = builder.load(vector_at(builder, start, values[2], WIDE_LANES), align=4)
        draws = scramble(_Integers(builder, builder.add(own, salts))).value
        is_kept = builder.icmp_unsigned(">=", draws, least)
        return builder.select(is_kept, values[0], ir.Constant(values[0].type, None))

    return value(value, keys, types.intp, types.int64, types.int64), generate
