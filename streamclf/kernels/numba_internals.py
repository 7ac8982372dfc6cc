"""Everything that rests on the internals of numba and llvmlite. pyproject.toml pins both from above.

Each part can be deleted when numba offers it in its public API:
- The vector type, the byte operations and `prefetch` can go when numba has explicit SIMD.
- The options `_nrt` and `no_cpython_wrapper` can go when numba prunes reference counts and wrappers itself.
- The fingerprint can go when numba's cache notices a change to a callee in another file.
- `FixedTypes` can go when numba finds the type of a named tuple quickly.
"""

import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numba
import xxhash
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_MODULES_WITH_KERNELS = {__name__}


def compile_function(
    function: Function, *, allocates: bool, from_python: bool, inline: bool = False, nogil: bool = True
) -> Function:
    """Compile on the first call. What Python calls is cached on disk, if there is anywhere to write."""
    _MODULES_WITH_KERNELS.add(function.__module__)
    options = {"nogil": nogil, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": inline}
    options |= {} if allocates else {"_nrt": False}
    if from_python:
        # numba names cache files by this, and would not notice a change to a kernel called in another file.
        function.__qualname__ += f"_{_fingerprint(function.__module__)}"
        with suppress(RuntimeError):  # No folder is writable.
            return cast(Function, numba.njit(cache=True, **options)(function))
    return cast(Function, numba.njit(no_cpython_wrapper=not from_python, **options)(function))


class FixedTypes(Generic[Result]):
    """Calls a kernel as it was compiled for the first call's types. The tests check that every call has them.

    On each call, numba takes half a microsecond to find the type of each named tuple. For a single
    message, that is most of a kernel's time. Never pass an array that the package did not make itself.
    """

    def __init__(self, kernel: Callable[..., Result]) -> None:
        self._kernel: Any = kernel
        self._compiled: Callable[..., Result] | None = None
        self.types: tuple[Any, ...] = ()

    def __call__(self, *arguments: Any) -> Result:
        if self._compiled is None:
            self.types = tuple(map(numba.typeof, arguments))
            self._compiled = self._kernel.compile(self.types)
        return self._compiled(*arguments)


@cache
def _fingerprint(name: str) -> str:
    """Digest a module's source, and that of the modules with kernels that it imports from."""
    module = sys.modules[name]
    origins = {getattr(value, "__module__", None) for value in vars(module).values()}
    digest = xxhash.xxh32(Path(str(module.__file__)).read_bytes())
    for origin in sorted(_MODULES_WITH_KERNELS & origins - {name}):
        digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()


# This many float32 values fill a cache line and the widest vector register.
SIMD_WIDTH = 16

_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INDEX = ir.IntType(32)
_INDICES = ir.VectorType(_INDEX, SIMD_WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_FLOATS = _VectorType("Floats")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, value: Any) -> Any:
    """Return a vector that holds one value sixteen times."""
    return _FLOATS(types.float32), lambda _, builder, __, values: _repeated(builder, values[0])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, at: Any) -> Any:
    """Return array[at : at + SIMD_WIDTH], all of which must exist."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _FLOATS(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def load_masked(_: Any, array: Any, at: Any, filler: Any) -> Any:
    """Load a vector, and put `filler` in the places past the array's end."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left = builder.sub(context.make_array(array)(context, builder, values[0]).nitems, values[1])
        ends = _repeated(builder, builder.trunc(left, _INDEX))
        inside = builder.icmp_signed("<", _INDICES(list(range(SIMD_WIDTH))), ends)
        address = _address(context, builder, array, *values[:2])
        arguments = [address, _INDEX(4), inside, _repeated(builder, values[2])]
        signature = ir.FunctionType(_VECTOR, [argument.type for argument in arguments])
        masked_load = cgutils.get_or_insert_function(builder.module, signature, "llvm.masked.load.v16f32.p0")
        return builder.call(masked_load, arguments)

    return _FLOATS(array, types.int64, types.float32), generate


def _elementwise(instruction: Any) -> tuple[Any, Any]:
    """Return an elementwise operation on two vectors, and the reduction of one vector by it."""

    @intrinsic  # type: ignore[untyped-decorator]
    def pairwise(_: Any, first: Any, second: Any) -> Any:
        return _FLOATS(_FLOATS, _FLOATS), lambda _, builder, __, values: instruction(builder, *values)

    @intrinsic  # type: ignore[untyped-decorator]
    def reduce(_: Any, vector: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            (vector,) = values
            for half in (8, 4, 2, 1):
                swapped = _INDICES([lane ^ half for lane in range(SIMD_WIDTH)])
                vector = instruction(builder, vector, builder.shuffle_vector(vector, vector, swapped))
            return builder.extract_element(vector, _INDEX(0))

        return types.float32(_FLOATS), generate

    return pairwise, reduce


_add, reduce_sum = _elementwise(ir.IRBuilder.fadd)
_multiply, _ = _elementwise(ir.IRBuilder.fmul)
maximum, reduce_max = _elementwise(
    lambda builder, first, second: builder.select(builder.fcmp_ordered(">", first, second), first, second)
)


@overload(operator.add, strict=False)  # type: ignore[untyped-decorator]
def _plus(first: Any, second: Any) -> Any:
    return (lambda first, second: _add(first, second)) if first == second == _FLOATS else None


@overload(operator.mul, strict=False)  # type: ignore[untyped-decorator]
def _times(first: Any, second: Any) -> Any:
    return (lambda first, second: _multiply(first, second)) if first == second == _FLOATS else None


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Begin to load the cache line of array.flat[at]. It is only a hint, so that place need not exist."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        # These say: to be read, into the nearest cache, as data.
        arguments = [address, _INDEX(0), _INDEX(3), _INDEX(1)]
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.int64), generate


# A mask has a bit for each of this many bytes.
MASK_BYTES = 64


@intrinsic  # type: ignore[untyped-decorator]
def byte_mask(_: Any, array: Any, at: Any, low: Any, high: Any) -> Any:
    """Return a mask whose bit i says if low <= array[at + i] <= high. All MASK_BYTES bytes must exist."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], types.uint8, MASK_BYTES)
        low, high = (_repeated(builder, value, MASK_BYTES) for value in values[2:])
        above_low = builder.sub(builder.load(address, align=1), low)
        inside = builder.icmp_unsigned("<=", above_low, builder.sub(high, low))
        return builder.bitcast(inside, ir.IntType(MASK_BYTES))

    return types.uint64(array, types.int64, types.uint8, types.uint8), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the place of a mask's lowest set bit, or MASK_BYTES if it has none."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.cttz(*values, cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def copy_mask_bytes(_: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    """Copy MASK_BYTES bytes from source[start:] to target[at:]. All of them must exist in both."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        read = _address(context, builder, source, values[0], values[1], types.uint8, MASK_BYTES)
        written = _address(context, builder, target, values[2], values[3], types.uint8, MASK_BYTES)
        builder.store(builder.load(read, align=1), written, align=1)

    return types.void(source, types.int64, target, types.int64), generate


def _repeated(builder: Any, value: Any, width: int = SIMD_WIDTH) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, width)(None))


def _address(
    context: Any,
    builder: Any,
    kind: Any,
    array: Any,
    at: Any,
    dtype: Any = types.float32,
    width: int = SIMD_WIDTH,
) -> Any:
    if kind.dtype != dtype or kind.layout != "C":
        raise TypeError(f"vectors need contiguous {dtype}, not {kind}")
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(dtype), width)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())
