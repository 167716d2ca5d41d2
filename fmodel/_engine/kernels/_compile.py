"""Turning a plain Python cost into machine code that cached kernels can call.

A kernel that takes a numba function as an argument is compiled afresh in every process. So each
cost becomes a C function of one fixed signature, and kernels get its address. One call costs many
states, which are the columns of a matrix.
"""

import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.extending import overload, register_jitable

from fmodel._engine._arithmetic import lgamma, log, where, xlogy
from fmodel._engine.kernels._jit import cached
from fmodel.core import CompileWarning, Floats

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
_LIBRARIES = {"numba", "numpy", "scipy", *sys.stdlib_module_names}
_compiled: list[object] = []  # an address is good only while its function lives
_registered: set[object] = {lgamma, log, where, xlogy}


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


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _times(x: float, y: float) -> float:
    return x * y if x != 0 else 0.0


def _xlogy_for(x: Any, y: Any) -> Callable[[Any, Any], Any]:
    if isinstance(x, types.Array) or isinstance(y, types.Array):
        return lambda x, y: np.where(x == 0, 0.0, x * np.log(y))
    return lambda x, y: _times(x, log(float(y)))


_INLINE = {"forceinline": True, "error_model": "numpy"}
overload(log, jit_options=_INLINE, strict=False)(lambda x: _log)
overload(lgamma, jit_options=_INLINE, strict=False)(lambda x: lambda x: math.lgamma(x))
overload(where, jit_options=_INLINE, strict=False)(lambda c, a, b: lambda c, a, b: a if c else b)
overload(xlogy, jit_options=_INLINE, strict=False)(_xlogy_for)


def _mentioned(function: FunctionType) -> Iterator[object]:
    yield from (function.__globals__.get(name) for name in function.__code__.co_names)
    yield from (cell.cell_contents for cell in function.__closure__ or ())


def _register(function: object) -> None:
    """Let numba call this plain function, and the plain functions that it calls in turn."""
    if not isinstance(function, FunctionType) or function in _registered:
        return
    if str(function.__module__).partition(".")[0] not in _LIBRARIES:
        _registered.add(function)
        register_jitable(error_model="numpy", forceinline=True)(function)
        for other in _mentioned(function):
            _register(other)


def _keep(compiled: Any) -> int:
    _compiled.append(compiled)
    return int(compiled.address)


def _unbounded(s: Floats) -> float:
    """The bound for a signed state with n <= 0: only the empty state has one."""
    for field in range(len(s)):
        if s[field] != 0:
            return -math.inf
    return 0.0


@cache
def compile_cost(cost: Callable[..., Any], bound: Callable[..., Any]) -> int:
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
                    out[j] = _unbounded(states[:, j])
        else:
            for j in range(count):
                value = cost(states[:, j], constants)  # of an empty state too, so as to vectorise
                out[j] = value if states[0, j] > 0 else 0.0

    return _cached_address(costs, cost, bound, _unbounded)


@cache
def compile_evidence(evidence: Callable[..., Any]) -> int:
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


def _cached_address(costs: Any, formula: Any, *helpers: object) -> int:
    # Pose as part of the family's file, so that each cost has its own cache entry and symbol.
    costs.__qualname__ = f"{formula.__module__}.{formula.__qualname__}s"
    costs.__code__ = costs.__code__.replace(co_filename=formula.__code__.co_filename)
    for function in (formula, *helpers):
        _register(function)
    return _keep(cached(partial(numba.cfunc, SIGNATURE), costs, forceinline=True))


def _never(n: float, t: Floats) -> bool:
    return False


@cache
def compile_family(
    ll: Callable[[float, Floats, Any], float],
    mle: Callable[[float, Floats], Any],
    valid: Callable[[float, Floats], bool] | None,
) -> int | None:
    """The address of a user's cost, ``-ll(n, t, mle(n, t))``; or a warning, once, and None.

    Without ``valid``, a signed state is costed only if it has one feature whose mean lies between
    the two constants, the least and the greatest value in the data.
    """
    test, ranged = valid or _never, valid is None

    def possible(n: float, t: Floats) -> bool:
        try:
            return bool(test(n, t))
        except Exception:  # sums that break `valid` are not valid
            return False

    def cost(n: float, t: Floats) -> float:
        try:
            return -float(ll(n, t, mle(n, t)))
        except Exception:  # a C function cannot raise; learners report a NaN cost as an error
            return math.nan

    def costs(
        at: Any, fields: int, stride: int, count: int, ends: Any, size: int, signed: int, out: Any
    ) -> None:
        states, t = carray(at, (fields, stride)), np.empty(fields - 1)
        for j in range(count):
            n = states[0, j]
            for field in range(1, fields):
                t[field - 1] = states[field, j]
            if n <= 0:
                out[j] = _unbounded(states[:, j]) if signed else 0.0
            elif not signed or (
                fields == 2 and ends[0] * n <= t[0] <= ends[1] * n if ranged else possible(n, t)
            ):
                out[j] = cost(n, t)
            else:
                out[j] = -math.inf

    try:
        for function in (cost, possible, _unbounded):
            _register(function)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            return _keep(numba.cfunc(SIGNATURE, error_model="numpy")(costs))
    except Exception as error:  # numba has no one class for "cannot compile"
        warnings.warn(
            f"the model's ll, mle or valid will not compile, so learners take their plain and "
            f"slower path. numba says: {_reason(error)}. To compile, use numbers, tuples, "
            "NamedTuples, arrays, math, NumPy and fmodel.models.xlogy alone",
            CompileWarning,
            stacklevel=2,
        )
        return None


def _reason(error: Exception) -> str:
    """The innermost complaint in numba's long report."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # without its terminal colours
    lines = [line.strip() for line in report.splitlines() if line.strip()]
    telling = ("Untyped global", "Unknown attribute", "Cannot ", "No implementation", "Use of ")
    found = [line for line in lines if any(phrase in line for phrase in telling)]
    return (found[-1:] or lines[:1] or [type(error).__name__])[0].rstrip(".:")
