"""How numerical kernels are compiled."""

import gc
import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler
from numba.extending import intrinsic

from mlmissing.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., object])


_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},  # In full it would remove the tests for NaN.
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Compile a function with numba on first use, keep the result on disk, and release the GIL.

    It is compiled afresh if its file changes, or that of a kernel it calls, or a constant it uses.

    Parameters
    ----------
    function
        Loops over arrays and numbers, in the part of Python that numba compiles.

    Examples
    --------
    >>> @kernel
    ... def square(x):
    ...     return x * x
    >>> square(3.0)
    9.0
    """
    dispatcher = _jit()(function)
    dispatcher._cache = KernelCache(function, json.dumps(_OPTIONS, default=sorted))
    return cast(F, dispatcher)


def subkernel(function: F) -> F:
    """Compile a helper that only kernels call and that allocates nothing.

    It then needs no reference counts, which cost more than the arithmetic in a short loop.
    """
    return cast(F, _jit(_nrt=False, no_cpython_wrapper=True)(function))


def _short_loops(typing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return numba.types.none(), build


short_loops = cast(Callable[[], None], intrinsic(_short_loops))
"""Called in a kernel, it stops LLVM from unrolling and vectorising the kernel's loops.

Loops of a few steps then compile sooner, and run no slower.
"""


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """numba optimises the whole module afterwards, which makes this first round needless."""


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    """numba's compiler, less two costs that users would wait for on their first run."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        # Compiling makes so many objects that Python would search all memory for cycles, often.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


_jit = partial(numba.njit, pipeline_class=_Compiler, **_OPTIONS)
