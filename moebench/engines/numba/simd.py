"""A numba type for eight floats in one register, with the operators that the kernel needs.

It lowers to LLVM's portable vectors, so it runs on any CPU that numba supports. Unlike the
auto-vectoriser, it adds no overlap checks and no scalar tail to loops of a dozen turns.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
INT32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(INT32, LANES)
FUSABLE = ("contract",)  # a product and a sum may become one instruction; nothing is reordered

# Nothing in the kernel allocates, so reference counting (_nrt) would only cost time.
inlined: Callable[..., Any] = njit(
    _nrt=False,
    forceinline=True,
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="moebench.Vector")


vector = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(INTEGERS, lanes))


def broadcast(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.Constant(FLOATS, None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * LANES)


def vector_at(builder: Any, floats: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(floats, [offset]), FLOATS.as_pointer())


def _lanewise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two vectors, either of which may be a number."""

    @intrinsic
    def operation(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                value
                if kind == vector
                else broadcast(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(values, signature.args, strict=True)
            ]
            return emit(builder, *operands)

        return vector(first, second), generate

    return operation


def _overload_operator(functions: tuple[Any, ...], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=FUSABLE))

    def implementation(first: Any, second: Any) -> Any:
        if vector in (first, second):
            return lambda first, second: operation(first, second)
        return None

    for function in functions:
        overload(function, jit_options={"forceinline": True}, strict=False)(implementation)


_overload_operator((operator.add, operator.iadd), "fadd")
_overload_operator((operator.sub,), "fsub")
_overload_operator((operator.mul,), "fmul")
_overload_operator((operator.truediv,), "fdiv")


def _bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, INTEGERS)


def _copy_sign(builder: Any, size: Any, sign: Any) -> Any:
    kept = builder.and_(_bits(builder, size), ir.Constant(INTEGERS, [0x7FFFFFFF] * LANES))
    taken = builder.and_(_bits(builder, sign), ir.Constant(INTEGERS, [-0x80000000] * LANES))
    return builder.bitcast(builder.or_(kept, taken), FLOATS)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _square_root(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS])
    name = f"llvm.sqrt.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _power_of_two(builder: Any, value: Any) -> Any:
    shifted = builder.shl(_bits(builder, value), ir.Constant(INTEGERS, [23] * LANES))
    return builder.bitcast(shifted, FLOATS)


def _unary(emit: Callable[..., Any], result: Any = vector) -> Any:
    @intrinsic
    def operation(typing: Any, value: Any) -> Any:
        return result(vector), lambda context, builder, signature, values: emit(builder, *values)

    return operation


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (4, 2, 1):
            partners = [lane ^ distance for lane in range(LANES)]
            value = combine(builder, value, shuffle(builder, value, value, partners))
        return builder.extract_element(value, INT32(0))

    return _unary(emit, types.float32)


maximum = _lanewise(_larger)  # the second operand where either is NaN
copy_sign = _lanewise(_copy_sign)
square_root = _unary(_square_root)
low_bits_as_exponent = _unary(_power_of_two)
sum_of_lanes = _across_lanes(lambda builder, first, second: builder.fadd(first, second))
largest_lane = _across_lanes(_larger)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, context.cast(builder, values[0], number, types.float32))

    return vector(number), generate


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Eight floats of a contiguous array, counted from its start whatever its shape."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = context.make_array(array)(context, builder, values[0]).data
        return builder.load(vector_at(builder, floats, values[1]), align=4)

    return vector(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        floats = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[2], vector_at(builder, floats, values[1]), align=4)

    return types.void(array, types.intp, vector), generate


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
