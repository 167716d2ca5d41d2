"""What a plain function reaches: the names in its code, and the variables that it closes over."""

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy"}


def is_library(module: object) -> bool:
    """Whether the module of this name changes only with the version of Python or of a library."""
    package = str(module).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)  # a user's file may take the name
    return file is None or file.startswith(sys.base_prefix)


def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code names, in its inner functions too."""
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c))
    return tuple(dict.fromkeys([*code.co_names, *inner]))


def closed_over(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # the variable has no value yet
            yield None
