"""The typed border with numba. Importing this loads numba, so import it only when it is needed."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., object])


def cached(decorator: Callable[..., Any], function: Callable[..., object], **options: Any) -> Any:
    """Apply one of numba's decorators, with its disk cache if any folder can be written."""
    try:
        return decorator(cache=True, error_model="numpy", **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return decorator(error_model="numpy", **options)(function)


def kernel(function: F) -> F:
    """Compile on first use. The code is cached, releases the GIL, and divides as IEEE does."""
    return cast(F, cached(numba.njit, function, nogil=True))


def inline(function: F) -> F:
    """A small helper of kernels, which the optimiser must fold into its caller."""
    return cast(F, cached(numba.njit, function, nogil=True, forceinline=True))


def reordered(function: F) -> F:
    """A kernel whose sums may be taken in any order, and so in vectors."""
    return cast(F, cached(numba.njit, function, nogil=True, fastmath={"reassoc", "contract"}))


def primitive(emit: Callable[..., Any], returns: str = "void") -> Callable[[F], F]:
    """Replace a typed stub by LLVM code: ``emit(context, builder, signature, arguments)``."""

    def replace(stub: F) -> F:
        def typer(context: Any, *arguments: Any) -> Any:
            def spread(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = numba.core.cgutils.unpack_tuple(builder, packed[0])
                return emit(context, builder, signature.return_type(*arguments), values)

            return getattr(types, returns)(types.StarArgTuple(arguments)), spread

        typer.__name__ = stub.__name__
        return cast(F, intrinsic(typer))

    return replace


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.ptrtoint(array.data, context.get_value_type(types.int64))


@primitive(_emit_address, returns="int64")
def address_of(array: object) -> int:
    """In a kernel, where an array's data starts. The kernel must keep the array alive."""
    raise NotImplementedError("only compiled code can call this")
