"""A digest of all that goes into a function's machine code.

It covers the function's code, and the value of each global, default and closed-over variable that
the code names, through every helper. A comment or an unrelated function does not change it.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.extending import _Intrinsic

_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy"}
_PLAIN = (NoneType, Number, str, bytes, CodeType, np.ndarray, np.generic, tuple, list, dict)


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


def overloads(function: FunctionType) -> Iterator[tuple[Any, object]]:
    """Each function that chooses what numba compiles in place of a plain one, and its options."""
    with suppress(ValueError):
        for template in cpu_target.typing_context.resolve_value_type(function).templates:
            yield getattr(template, "_overload_func", None), getattr(template, "_jit_options", None)


def _parts(value: Any, names: tuple[str, ...]) -> tuple[object, list[Any]]:
    """What can be said of the value itself, and the values within it."""
    match value:
        case FunctionType() if not is_library(value.__module__):
            found = {name: value.__globals__[name] for name in names if name in value.__globals__}
            rest = [value.__defaults__, value.__kwdefaults__, *closed_over(value)]
            return value.__module__, [value.__code__, found, *rest, *overloads(value)]
        case FunctionType():
            return (value.__module__, value.__qualname__), []
        case CodeType():
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            code = value.co_code, value.co_exceptiontable, value.co_names, value.co_flags
            return (arguments, code), list(value.co_consts)
        case ModuleType():
            own = {} if is_library(value.__name__) else vars(value)
            return value.__name__, [{name: own[name] for name in names if name in own}]
        case Dispatcher():
            return None, [value.py_func, value.targetoptions]
        case _Intrinsic():
            return None, [value._defn]
        case partial():
            return None, [value.func, value.args, value.keywords]
        case _ if type(value).__module__ == "functools" and hasattr(value, "__wrapped__"):
            return None, [value.__wrapped__]
        case type() if hasattr(value, "_field_defaults"):  # a NamedTuple
            return repr(value), [getattr(value, name) for name in ("_fields", "_field_defaults")]
        case types.BaseTuple():
            return None, [getattr(value, "instance_class", None), *value.types]
        case np.ndarray():
            return (value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()), []
        case tuple() | list():
            return getattr(value, "_fields", None), list(value)
        case dict():
            return None, list(value.items())
        case set() | frozenset():
            return None, sorted(value, key=repr)
        case np.generic():
            return (value.dtype.descr, value.tobytes()), []
    return repr(value), []


def digest(*values: object, opaque: list[object] | None = None) -> str:
    """Equal for values that compile to the same code, in any process.

    Given a list, an object whose content cannot be read counts by its identity, and is put in the
    list. The digest then holds in this process, for as long as the list lives.
    """
    cpu_target.typing_context.refresh()
    total = hashlib.sha256()
    seen: dict[object, tuple[int, object]] = {}  # it holds each value, so that no id is used again

    def add(value: object, names: tuple[str, ...]) -> None:
        if isinstance(value, FunctionType):
            names = names_in(value.__code__)
        if isinstance(value, FunctionType | ModuleType | list | dict):
            if (key := (id(value), names)) in seen:
                total.update(b"again %d" % seen[key][0])
                return
            seen[key] = len(seen), value
        own, parts = _parts(value, names)
        total.update(repr((type(value).__name__, own, len(parts))).encode())
        if opaque is not None and not parts and not isinstance(value, _PLAIN):
            opaque.append(value)
            total.update(b"at %d" % id(value))
        for part in parts:
            add(part, names)

    add(values, ())
    return total.hexdigest()
