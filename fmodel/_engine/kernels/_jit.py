"""The typed border with numba. Importing this loads numba, so import it only when it is needed.

A *kernel* is called from Python, and is cached on disk. A *helper* is compiled as part of the
kernels that call it. Both release the GIL and divide as IEEE does. Under ``NUMBA_DISABLE_JIT=1``
both are plain Python.

A kernel must not return a NamedTuple: numba can crash if Ctrl-C comes while it builds one.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from fmodel._engine.kernels._cache import DiskCache
from fmodel._engine.kernels._linking import HelperCompiler, KernelCompiler, SubroutineCompiler

F = TypeVar("F", bound=Callable[..., object])

DISABLED = bool(vars(numba.config)["DISABLE_JIT"])
# An option that is not set would be inherited from whichever caller was compiled first.
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": False,
    "forceinline": False,
    "_nrt": True,
}


class _Compiled(CPUDispatcher):  # type: ignore[misc]
    compiler = KernelCompiler

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, {}, _OPTIONS | options, pipeline_class=self.compiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for all integers, where numba would compile again for each constant."""
        constants = types.IntegerLiteral, types.BooleanLiteral
        general = (types.unliteral(a) if isinstance(a, constants) else a for a in args)
        return super().get_call_template(tuple(general), kws)


class _Helper(_Compiled):
    compiler: type[KernelCompiler] = HelperCompiler

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """It has no compiled entry from Python, which would take as long to compile as the rest."""
        return self.py_func(*arguments, **named)


class _Subroutine(_Helper):
    compiler = SubroutineCompiler


class _Kernel(_Compiled):
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, options)
        self._cache = DiskCache(function, self.targetoptions)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        try:
            return super().__call__(*arguments, **named)
        except SystemError as error:
            # To return an array, numba runs some Python. A signal that came during the kernel is
            # raised there, and numba carries on as if nothing had been.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None


def kernel_with(**options: Any) -> Callable[[F], F]:
    """``kernel`` with numba's options. ``_nrt=False`` suits code that allocates nothing."""

    def decorate(function: F) -> F:
        quiet = np.errstate(all="ignore")
        return quiet(function) if DISABLED else cast(F, _Kernel(function, options))

    return decorate


def helper_with(**options: Any) -> Callable[[F], F]:
    """``helper`` with numba's options."""

    def decorate(function: F) -> F:
        inner = options | {"no_cpython_wrapper": True}
        return function if DISABLED else cast(F, _Helper(function, inner))

    return decorate


def kernel(function: F) -> F:
    """Compile on first use."""
    return kernel_with()(function)


def helper(function: F) -> F:
    """A helper that neither allocates nor returns an array, and so counts no references."""
    return helper_with(_nrt=False)(function)


def subroutine(function: F) -> F:
    """A ``helper`` with loops, which is never inlined: each copy of a loop is slow to compile."""
    options = {"_nrt": False, "no_cpython_wrapper": True}
    return function if DISABLED else cast(F, _Subroutine(function, options))


def inline(function: F) -> F:
    """A small helper, which the optimiser must fold into its caller."""
    return helper_with(forceinline=True)(function)


def primitive(emit: Callable[..., Any], returns: str = "void") -> Callable[[F], F]:
    """Replace a plain function by LLVM code: ``emit(context, builder, signature, arguments)``."""

    def replace(plain: F) -> F:
        def typer(context: Any, *arguments: Any) -> Any:
            def spread(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return emit(context, builder, signature.return_type(*arguments), values)

            return getattr(types, returns)(types.StarArgTuple(arguments)), spread

        typer.__name__ = plain.__name__
        return plain if DISABLED else cast(F, intrinsic(typer))

    return replace


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.ptrtoint(array.data, context.get_value_type(types.int64))


@primitive(_emit_address, returns="int64")
def address_of(array: Any) -> int:
    """Where an array's data starts. The caller must keep the array alive."""
    return int(array.ctypes.data)
