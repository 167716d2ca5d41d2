"""Turning a plain Python cost into machine code that cached kernels can call.

A kernel that takes a numba function as an argument is compiled afresh in every process. So each
cost becomes a C function of one fixed signature, and kernels get its address. One call costs many
states, which are the columns of a matrix.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any
from zlib import crc32

import numpy as np
from llvmlite.binding import add_symbol
from numba import carray, types
from numba.extending import get_cython_function_address, overload, register_jitable

from fmodel._engine._arithmetic import i0e, i1e, lgamma, log, where, xlogy
from fmodel._engine.kernels._jit import DISABLED, c_function, cached, helper_with
from fmodel.core import Floats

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


# The functions of ``scipy.special`` in compiled code.
#
# They are called by the name of a symbol and not by an address, so the code can be cached.


@cache
def special(name: str, arity: int) -> Any:
    """The function of doubles, or None if SciPy has none. Pass it a 0 after its arguments."""
    from scipy.special import cython_special

    signature = f'"double ({"double, " * arity}int __pyx_skip_dispatch)"'
    for key, capsule in vars(cython_special)["__pyx_capi__"].items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and signature in repr(capsule):
            symbol = f"fmodel_special_{name}_{arity}"
            add_symbol(symbol, get_cython_function_address(cython_special.__name__, key))
            arguments = [types.float64] * arity
            return types.ExternalFunction(symbol, types.float64(*arguments, types.intc))
    return None


_DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.void(
    _DOUBLES,  # the states: field f of state j is at f * stride + j
    types.int64,  # the fields in a state
    types.int64,  # the stride
    types.int64,  # how many states to cost
    _DOUBLES,  # the constants
    types.int64,  # how many constants
    types.int64,  # 1 if the states are signed, and a bound is wanted
    _DOUBLES,  # where the costs go
)
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH
_LOG_ROOT_TAU = math.log(math.tau) / 2
_INLINE = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
_FUSED = _INLINE | {"fastmath": {"contract"}}  # a series may multiply and add in one step
ARITHMETIC: frozenset[object] = frozenset({i0e, i1e, lgamma, log, where, xlogy})
"""The functions that are compiled from the versions below, and not from their own code."""
_registered: set[object] = set(ARITHMETIC)
_kept: list[Any] = []  # an address is good only while its function lives


def _log(x: float) -> float:
    """The logarithm to within two ulps, in arithmetic alone, which vectorises as a call cannot.

    ``x`` is a power of two times ``near``, and ``ln near = 2 atanh((near - 1) / (near + 1))``.
    """
    tiny = x < 2.0**-1000
    bits = np.float64(x * (2.0**100 if tiny else 1.0)).view(np.int64)
    power = (bits - _BITS_OF_ROOT_HALF) >> 52
    near = np.int64(bits - (power << 52)).view(np.float64)
    s = (near - 1) / (near + 1)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail)))
    value = (np.int32(power) - (100.0 if tiny else 0.0)) * math.log(2) + 2 * (s + s * z * series)
    beyond = -math.inf if x == 0 else math.nan if x < 0 else x
    return float(value) if (x > 0) & (x < math.inf) else beyond


@helper_with(forceinline=True, _nrt=False, fastmath={"contract", "arcp"})
def exp(x: float) -> float:
    """For x from -700 to 700, in arithmetic alone: a power of two times Padé's approximant."""
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    z = rest * rest
    even, odd = 665280 + z * (75600 + z * (840 + z)), rest * (332640 + z * (10080 + z * 42))
    exponent = np.float64(twos + (2.0**52 + 1023)).view(np.int64)
    return float(np.int64(exponent << 52).view(np.float64) * (1 + 2 * odd / (even - odd)))


def _lgamma(x: float) -> float:
    """For x >= 0, in arithmetic alone: Stirling's series, after a small x is raised by 8."""
    small = x < 8
    z = x + 8.0 if small else float(x)
    raised = x * (x + 1.0) * (x + 2) * (x + 3) * ((x + 4.0) * (x + 5) * (x + 6) * (x + 7))
    step = 1 / z
    s = step * step
    tail = 1 / 1680 - s * (1 / 1188 - s * (691 / 360360 - s * (1 / 156)))
    series = step * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * tail)))
    value: Any = (z - 0.5) * log(z) - z + _LOG_ROOT_TAU + series - log(raised if small else 1.0)
    return float(value) if x >= 0 else math.nan


def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


def _xlogy(x: float, y: float) -> float:
    product = x * log(float(y))
    return product if x != 0 else 0.0  # type: ignore[return-value]


def _xlogy_of_arrays(x: Floats, y: Floats) -> Floats:
    return np.where(x == 0, 0.0, x * np.log(y))


def _xlogy_for(x: Any, y: Any) -> Callable[[Any, Any], Any]:
    return _xlogy_of_arrays if isinstance(x, types.Array) or isinstance(y, types.Array) else _xlogy


# Cached code calls these by name, so they must be defined before any is loaded.
_SCIPYS_I0E, _SCIPYS_I1E = special("i0e", 1), special("i1e", 1)


def _i0e(x: float) -> Any:
    return _SCIPYS_I0E(x, 0)


def _i1e(x: float) -> Any:
    return _SCIPYS_I1E(x, 0)


overload(log, jit_options=_FUSED, strict=False)(lambda x: _log)
overload(lgamma, jit_options=_FUSED, strict=False)(lambda x: _lgamma)
overload(where, jit_options=_INLINE, strict=False)(lambda condition, yes, no: _where)
overload(xlogy, jit_options=_INLINE, strict=False)(_xlogy_for)
overload(i0e, jit_options=_INLINE, strict=False)(lambda x: _i0e)
overload(i1e, jit_options=_INLINE, strict=False)(lambda x: _i1e)


def _register(function: object) -> None:
    """Let numba call this plain function of ours, and the plain functions that it calls in turn."""
    if not isinstance(function, FunctionType) or function in _registered:
        return
    if not is_library(function.__module__):
        _registered.add(function)
        register_jitable(**_INLINE)(function)
        named = map(function.__globals__.get, names_in(function.__code__))
        for other in (*named, *closed_over(function)):
            _register(other)


@helper_with(forceinline=True, _nrt=False)
def unbounded(s: Floats) -> float:
    """The bound for a signed state with n <= 0: only the empty state has one."""
    for field in range(len(s)):
        if s[field] != 0:
            return -math.inf
    return 0.0


@cache
def compile_cost(cost: Callable[..., Any], bound: Callable[..., Any]) -> int | None:
    """The address of a built-in cost, from the disk cache if it is there."""

    def costs(
        at: Any, fields: int, stride: int, count: int, given: Any, size: int, signed: int, out: Any
    ) -> None:
        states, constants = carray(at, (fields, stride)), carray(given, size)
        if signed:
            for j in range(count):
                out[j] = bound(states[:, j], constants)
            for j in range(count):
                if states[0, j] <= 0:
                    out[j] = unbounded(states[:, j])
        else:
            for j in range(count):
                value = cost(states[:, j], constants)  # of an empty state too, so as to vectorise
                out[j] = value if states[0, j] > 0 else 0.0

    return _cached_address(costs, cost, bound)


@cache
def compile_evidence(evidence: Callable[..., Any]) -> int | None:
    """The address of a built-in evidence. Its prior's state follows its constants."""

    def costs(
        at: Any, fields: int, stride: int, count: int, given: Any, size: int, signed: int, out: Any
    ) -> None:
        states, numbers = carray(at, (fields, stride)), carray(given, size + fields)
        constants, prior = numbers[:size], numbers[size:]
        for j in range(count):
            value = evidence(states[:, j], constants, prior)
            out[j] = value if states[0, j] > 0 else 0.0

    return _cached_address(costs, evidence)


def _cached_address(costs: Any, *formulas: Any) -> int | None:
    if DISABLED:
        return None
    for formula in formulas:
        _register(formula)
    # Cached code of one name would share one symbol, and Windows needs the name to be short.
    names = " ".join(f"{f.__module__}.{f.__qualname__}" for f in formulas)
    costs.__qualname__ = f"costs_{crc32(names.encode()):08x}"
    _kept.append(compiled := cached(partial(c_function, SIGNATURE), costs))
    return int(compiled.address)
