"""How Python functions become machine code. All of it runs without the GIL."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]

# In a kernel: a plain 64-bit integer. numba compiles a callee again for each other width, and each literal.
integer = cast(Callable[[Any], int], np.int64)

_MODULES_WITH_KERNELS: set[str] = set()


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and cache it on disk if there is anywhere to write."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing and returns no array, and so need not count references to arrays."""
    return _cached(function, _nrt=False)


def subroutine(function: Function) -> Function:
    """A lean kernel that only other kernels call. It compiles faster, having no wrapper for Python."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A subroutine that is small enough to be copied into each caller."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: bool) -> Function:
    _MODULES_WITH_KERNELS.add(function.__module__)
    compiler = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Function, compiler(function))


def _cached(function: Function, **options: bool) -> Function:
    # numba names cache files by this, and would not notice a change to a kernel called in another file.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    try:
        return _compiled(function, cache=True, **options)
    except RuntimeError:  # no folder is writable
        return _compiled(function, **options)


@cache
def _fingerprint(name: str) -> str:
    """A digest of a module's source, and that of the modules with kernels that it imports from."""
    module = sys.modules[name]
    origins = {getattr(value, "__module__", None) for value in vars(module).values()}
    digest = xxhash.xxh32(Path(str(module.__file__)).read_bytes())
    for origin in sorted(_MODULES_WITH_KERNELS & origins - {name}):
        digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()
