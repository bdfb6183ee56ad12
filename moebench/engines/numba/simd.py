"""numba types for several floats in one register, with the operators that the kernels need.

They lower to LLVM's portable vectors, so they run on any CPU that numba supports. Unlike the
auto-vectoriser, they add no overlap checks and no scalar tail to loops of a dozen turns. Their
widths are fixed, so that sums keep one order on every CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES, WIDE_LANES = 8, 16  # of the one-example kernel, and of the batch kernel
INT32 = ir.IntType(32)
FUSABLE = ("contract",)  # a product and a sum may become one instruction; nothing is reordered
FLOATS_PER_LINE = 16  # of the cache

# Nothing in a kernel allocates, so reference counting (_nrt) would only cost time.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
inlined: Callable[..., Any] = njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"moebench.Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, floats(numba_type.lanes))


def padded(size: int, lanes: int) -> int:
    return -(-size // lanes) * lanes


def aligned_zeros(*shape: int) -> np.ndarray:
    """In float32, starting at a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + FLOATS_PER_LINE, np.float32)
    start = -memory.ctypes.data // 4 % FLOATS_PER_LINE
    return memory[start : start + size].reshape(shape)


def floats(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def integers(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(INT32, len(values)), values)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, integers(lanes))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    single = builder.insert_element(empty, scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def in_tiles(
    builder: Any, length: Any, sizes: tuple[int, ...], unit: int, emit: Callable[[Any, int], None]
) -> None:
    """Calls emit(start, size) in loops that cover `length` with the largest tiles that fit."""
    start = length.type(0)
    for size in sizes:
        span = length.type(size * unit)
        tiles = builder.udiv(builder.sub(length, start), span)
        with cgutils.for_range(builder, tiles) as loop:
            emit(builder.add(start, builder.mul(loop.index, span)), size)
        start = builder.add(start, builder.mul(tiles, span))


def vector_at(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    kind = ir.VectorType(array.type.pointee, lanes)
    return builder.bitcast(builder.gep(array, [offset]), kind.as_pointer())


def multiply_add(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(first, second, flags=FUSABLE), addend, flags=FUSABLE)


def _lanewise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two vectors, either of which may be a number."""

    @intrinsic
    def operation(typing: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, Vector) else second

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def spread(value: Any, kind: Any) -> Any:
                number = context.cast(builder, value, kind, types.float32)
                return broadcast(builder, number, vector.lanes)

            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(v if kind == vector else spread(v, kind) for v, kind in pairs))

        return vector(first, second), generate

    return operation


def _overload_operator(functions: tuple[Any, ...], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=FUSABLE))

    def implementation(first: Any, second: Any) -> Any:
        if isinstance(first, Vector) or isinstance(second, Vector):
            return lambda first, second: operation(first, second)
        return None

    for function in functions:
        overload(function, jit_options={"forceinline": True}, strict=False)(implementation)


_overload_operator((operator.add, operator.iadd), "fadd")
_overload_operator((operator.sub,), "fsub")
_overload_operator((operator.mul,), "fmul")
_overload_operator((operator.truediv,), "fdiv")


def _bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(INT32, value.type.count))


def _copy_sign(builder: Any, size: Any, sign: Any) -> Any:
    kept = builder.and_(_bits(builder, size), integers([0x7FFFFFFF] * size.type.count))
    taken = builder.and_(_bits(builder, sign), integers([-0x80000000] * size.type.count))
    return builder.bitcast(builder.or_(kept, taken), size.type)


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _where_positive(builder: Any, test: Any, value: Any) -> Any:
    zeros = ir.Constant(test.type, None)
    return builder.select(builder.fcmp_ordered("<=", test, zeros), zeros, value)


def _of_llvm(function: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(value.type, [value.type])
        name = f"llvm.{function}.v{value.type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

    return emit


def _power_of_two(builder: Any, value: Any) -> Any:
    shifted = builder.shl(_bits(builder, value), integers([23] * value.type.count))
    return builder.bitcast(shifted, value.type)


def _unary(emit: Callable[..., Any], result: Any = None) -> Any:
    @intrinsic
    def operation(typing: Any, value: Any) -> Any:
        signature = (result or value)(value)
        return signature, lambda context, builder, signature, values: emit(builder, *values)

    return operation


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        distance = lanes = value.type.count
        while distance := distance // 2:
            partners = [lane ^ distance for lane in range(lanes)]
            value = combine(builder, value, shuffle(builder, value, value, partners))
        return builder.extract_element(value, INT32(0))

    return _unary(emit, types.float32)


# Both give the second operand where either is NaN.
maximum, minimum = _lanewise(_choice(">")), _lanewise(_choice("<"))
where_positive = _lanewise(_where_positive)  # the second operand, or 0 where the first is ≤ 0
copy_sign = _lanewise(_copy_sign)
square_root, logarithm = _unary(_of_llvm("sqrt")), _unary(_of_llvm("log"))
low_bits_as_exponent = _unary(_power_of_two)
sum_of_lanes = _across_lanes(lambda builder, first, second: builder.fadd(first, second))
largest_lane = _across_lanes(_choice(">"))


def _makers(lanes: int) -> tuple[Any, Any]:
    @intrinsic
    def splat(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            single = context.cast(builder, values[0], number, types.float32)
            return broadcast(builder, single, lanes)

        return Vector(lanes)(number), generate

    @intrinsic
    def load(typing: Any, array: Any, offset: Any) -> Any:
        """From a contiguous array, counted from its start whatever its shape."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = context.make_array(array)(context, builder, values[0]).data
            return builder.load(vector_at(builder, start, values[1], lanes), align=4)

        return Vector(lanes)(array, types.intp), generate

    return splat, load


splat, load = _makers(LANES)
splat_wide, load_wide = _makers(WIDE_LANES)


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[2], vector_at(builder, start, values[1], value.lanes), align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line ahead of its use. Harmless beyond the array's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_in_level_two, data = INT32(0), INT32(2), INT32(1)
        builder.call(function, [address, read, keep_in_level_two, data])

    return types.void(array, types.intp), generate
