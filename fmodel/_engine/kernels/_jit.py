"""The typed border with numba. Importing this loads numba, so import it only when it is needed.

A *kernel* is called from Python, and is cached on disk. A *helper* is compiled as part of the
kernels that call it. Both release the GIL and divide as IEEE does. Under ``NUMBA_DISABLE_JIT=1``
both are plain Python.

A kernel must not return a NamedTuple: numba can crash if Ctrl-C comes while it builds one.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial, wraps
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fmodel._engine.kernels._waiting import NoticedCompiler

# numba's disk cache, under names that change with the package's source.
#
# numba watches only the file that holds a function, and not the files of what the function calls.
# So the name of each cached function ends in a digest of every file of the package.


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


_DIGEST = hashlib.sha256(b"\0".join(_sources(files("fmodel")))).hexdigest()[:16]


def cached(jit: Callable[..., Any], function: Any) -> Any:
    """The function under one of numba's decorators, with its machine code kept on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # there is nowhere to write
        return jit(cache=False)(function)


def writable_cache_folder() -> Path | None:
    """The folder under which numba keeps the package's machine code, if it keeps any."""
    probe = cached(numba.njit, lambda: None)
    if numba.config.DISABLE_JIT or probe.stats.cache_path is None:
        return None
    folder = Path(probe.stats.cache_path)
    return folder.parents[2] if folder.name == "__pycache__" else folder.parent


F = TypeVar("F", bound=Callable[..., object])

DISABLED = bool(vars(numba.config)["DISABLE_JIT"])
_TESTED_VERSIONS = ((0, 61), (0, 68))
# An option that is not set would be inherited from whichever caller was compiled first.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": False,
    "forceinline": False,
    "_nrt": True,
}

if numba.version_info.short in _TESTED_VERSIONS:
    from fmodel._engine.kernels._linking import HELPER, KERNEL, SUBROUTINE
else:
    HELPER = KERNEL = SUBROUTINE = NoticedCompiler


def kernel_with(**options: Any) -> Callable[[F], F]:
    """``kernel`` with numba's options. ``_nrt=False`` suits code that allocates nothing."""

    def decorate(function: F) -> F:
        if DISABLED:
            return np.errstate(all="ignore")(function)
        jit = partial(numba.njit, pipeline_class=KERNEL, **_OPTIONS | options)
        return cast(F, _interruptible(cached(jit, function)))

    return decorate


def _interruptible(compiled: Callable[..., object]) -> Callable[..., object]:
    """To return an array, numba runs some Python. A signal that came during the kernel is raised
    there, and numba buries it under a ``SystemError``."""

    @wraps(compiled, updated=())
    def call(*arguments: Any, **named: Any) -> object:
        try:
            return compiled(*arguments, **named)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    return call


def helper_with(**options: Any) -> Callable[[F], F]:
    """``helper`` with numba's options. Called from Python, a helper is the plain function."""
    settings = _OPTIONS | {"pipeline_class": HELPER} | options
    return cast(Callable[[F], F], register_jitable(**settings))


def kernel(function: F) -> F:
    """Compile on first use. Only Python can call a kernel."""
    return kernel_with()(function)


def helper(function: F) -> F:
    """A helper that neither allocates nor returns an array, and so counts no references."""
    return helper_with(_nrt=False)(function)


def subroutine(function: F) -> F:
    """A ``helper`` with loops, which is never inlined: each copy of a loop is slow to compile."""
    return helper_with(_nrt=False, pipeline_class=SUBROUTINE)(function)


def c_function(signature: Any, **options: Any) -> Any:
    """numba's decorator for a function that kernels call by its address."""
    fixed = {"pipeline_class": KERNEL, "error_model": "numpy", "forceinline": True}
    return numba.cfunc(signature, **fixed, **options)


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
