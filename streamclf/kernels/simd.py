"""Sixteen float32 values as one, in kernels.

LLVM will not vectorise a sum of floats, since that changes its order. Here the order is written out, so the
result has the same bits whatever the width of the CPU's registers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy import float32, int32

from streamclf.kernels.jit import Array, inlined

# This many fill a cache line and the widest vector register.
SIMD_WIDTH = 16

_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INDEX = ir.IntType(32)
_INDICES = ir.VectorType(_INDEX, SIMD_WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, value: Any) -> Any:
    """One value in every lane."""
    return _LANES(types.float32), lambda _, builder, __, values: _repeated(builder, values[0])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, at: Any) -> Any:
    """array[at : at + LANES], all of which must exist."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _LANES(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def _load_rest(_: Any, array: Any, at: Any, filler: Any) -> Any:
    """Like `load`, with `filler` in the lanes past the array's end."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left = builder.sub(context.make_array(array)(context, builder, values[0]).nitems, values[1])
        ends = _repeated(builder, builder.trunc(left, _INDEX))
        inside = builder.icmp_signed("<", _INDICES(list(range(SIMD_WIDTH))), ends)
        address = _address(context, builder, array, *values[:2])
        arguments = [address, _INDEX(4), inside, _repeated(builder, values[2])]
        signature = ir.FunctionType(_VECTOR, [argument.type for argument in arguments])
        masked_load = cgutils.get_or_insert_function(builder.module, signature, "llvm.masked.load.v16f32.p0")
        return builder.call(masked_load, arguments)

    return _LANES(array, types.int64, types.float32), generate


def _lane_by_lane(instruction: Any) -> tuple[Any, Any]:
    """An operation on two sets of lanes, and one that joins the lanes of one set by halves."""

    @intrinsic  # type: ignore[untyped-decorator]
    def pairwise(_: Any, first: Any, second: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, values: instruction(builder, *values)

    @intrinsic  # type: ignore[untyped-decorator]
    def joined(_: Any, lanes: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            (vector,) = values
            for half in (8, 4, 2, 1):
                swapped = _INDICES([lane ^ half for lane in range(SIMD_WIDTH)])
                vector = instruction(builder, vector, builder.shuffle_vector(vector, vector, swapped))
            return builder.extract_element(vector, _INDEX(0))

        return types.float32(_LANES), generate

    return pairwise, joined


_add, _sum = _lane_by_lane(ir.IRBuilder.fadd)
_multiply, _ = _lane_by_lane(ir.IRBuilder.fmul)
_greater, _greatest = _lane_by_lane(
    lambda builder, first, second: builder.select(builder.fcmp_ordered(">", first, second), first, second)
)


@overload(operator.add, strict=False)  # type: ignore[untyped-decorator]
def _plus(first: Any, second: Any) -> Any:
    return (lambda first, second: _add(first, second)) if first == second == _LANES else None


@overload(operator.mul, strict=False)  # type: ignore[untyped-decorator]
def _times(first: Any, second: Any) -> Any:
    return (lambda first, second: _multiply(first, second)) if first == second == _LANES else None


@inlined
def total(values: Array) -> Any:
    sums = splat(float32(0))
    for at in range(0, len(values), SIMD_WIDTH):
        sums = sums + _load_rest(values, at, float32(0))
    return _sum(sums)


@inlined
def squared_length(values: Array) -> Any:
    sums = splat(float32(0))
    for at in range(0, len(values), SIMD_WIDTH):
        part = _load_rest(values, at, float32(0))
        sums = sums + part * part
    return _sum(sums)


@inlined
def largest(values: Array, at_least: Any) -> Any:
    best = splat(at_least)
    for at in range(0, len(values), SIMD_WIDTH):
        best = _greater(_load_rest(values, at, at_least), best)
    return _greatest(best)


@inlined
def position_of(value: Any, values: Array) -> Any:
    """The first, or else the length. With no early exit, it vectorises."""
    first = int32(len(values))
    for at in range(len(values)):
        first = min(first, int32(at if values[at] == value else len(values)))
    return first


def _repeated(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, SIMD_WIDTH)(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, _INDICES(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"lanes need contiguous float32, not {kind}")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())
