"""Compiling the functions of a user's ``exponential_family``.

numba treats globals as constants, and remembers a function by its identity. So it is given a
snapshot: a copy of each function, with the present values of all that it names. Snapshots of equal
content share their machine code. Every index is checked, and a cost that raises is NaN.
"""

import ctypes
import math
import re
import sys
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from enum import Enum
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, is_jitted

from fmodel._engine._arithmetic import log
from fmodel._engine.kernels._compile import (
    ARITHMETIC,
    SIGNATURE,
    closed_over,
    is_library,
    names_in,
    special,
    unbounded,
)
from fmodel._engine.kernels._jit import DISABLED, c_function, helper_with
from fmodel.core import CompileWarning, Floats

_TOLERANCE = 1e-8  # relative to a cost, and absolute for each item
_outcomes: dict[Hashable, Any] = {}  # by content: the C function, or why there is none


@cache
def _from_scipy(ufunc: np.ufunc) -> object:
    """A function of ``scipy.special`` for numbers and arrays, if it has one or two arguments."""
    if ufunc is not getattr(sys.modules.get("scipy.special"), ufunc.__name__, None):
        return ufunc
    if ufunc.nin > 2 or (external := special(ufunc.__name__, ufunc.nin)) is None:
        return ufunc
    return numba.vectorize(
        (lambda x: external(x, 0)) if ufunc.nin == 1 else (lambda x, y: external(x, y, 0))
    )


def _may_compile(value: object) -> bool:
    """Of all other objects, numba knows only enums, and the functions and classes of libraries."""
    known = isinstance(value, Enum) or is_library(type(value).__module__)
    return known and isinstance(value, Hashable)


class _Snapshot:
    """Makes copies that numba can compile, and that no later assignment changes."""

    def __init__(self) -> None:
        self.copies: dict[FunctionType, FunctionType | None] = {}
        self.content: list[object] = []
        """All that was read, in order. It is equal for snapshots that compile to the same code."""

    def of(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """``names`` are the attributes that may be read from a module."""
        match value:
            case _ if is_jitted(value):
                return self.of(value.py_func)
            case FunctionType() if value not in ARITHMETIC and not is_library(value.__module__):
                return self._function(value)
            case ModuleType() if value.__name__.partition(".")[0] not in ("numba", "numpy"):
                return self._module(value, names)
            case tuple():
                self.content.append((getattr(value, "_fields", None), len(value)))
                return getattr(value, "_make", tuple)(map(self.of, value))
            case np.ndarray() | np.generic():
                self.content.append((type(value), value.dtype, value.shape, value.tobytes()))
                return value.copy()
            case _ if type(value) in (int, float, complex, str, bytes):
                self.content.append(repr(value))
                return value
            case _ if not _may_compile(value):  # numba would keep it alive, be it a whole table
                self.content.append(name := type(value).__name__)
                return type(name, (), {})()
        self.content.append((type(value), value))
        if isinstance(value, np.ufunc):
            return _from_scipy(value)
        return log if value is math.log else value  # the library's own vectorises

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> ModuleType:
        copy, found = ModuleType(module.__name__), sorted(set(names) & set(dir(module)))
        self.content.append((ModuleType, *found))
        for name in found:
            rest = tuple(other for other in names if other != name)
            setattr(copy, name, self.of(getattr(module, name), rest))
        return copy

    def _function(self, function: FunctionType) -> FunctionType:
        if function in self.copies:
            if (copy := self.copies[function]) is None:  # too deep a recursion ends the process
                raise TypeError(f"Cannot compile {function.__name__}, which calls itself")
            self.content.append((FunctionType, list(self.copies).index(function)))
            return copy
        self.copies[function] = None
        names, known = names_in(function.__code__), function.__globals__
        found = [name for name in names if name in known]
        keywords = function.__kwdefaults__ or {}
        self.content.append((function.__code__, tuple(found), tuple(keywords)))
        scope = {name: self.of(known[name], names) for name in found}
        scope["__name__"] = function.__module__
        cells = tuple(CellType(self.of(value, names)) for value in closed_over(function))
        copy = FunctionType(function.__code__, scope, None, self.of(function.__defaults__), cells)
        copy.__kwdefaults__ = {name: self.of(value) for name, value in keywords.items()}
        self.copies[function] = copy
        return copy


def _on_stack(size: int) -> Any:
    """A compiled function that gives room for some doubles until its caller returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), size)

    return intrinsic(lambda context: (types.CPointer(types.float64)(), emit))


def _costs(plain: tuple[object, object], k: int, allocates: bool) -> Callable[..., None]:
    """The C function for the pair ``cost`` and ``valid``, and ``k`` features.

    The constants are the least and the greatest value of the first feature, and then the features
    of one item. Without ``valid``, a signed state is costed only if it has one feature, whose mean
    lies in that range.
    """
    checked = helper_with(forceinline=True, boundscheck=True, _nrt=allocates)
    cost, valid = (snapshot := _Snapshot()).of(plain)
    for copy in filter(None, snapshot.copies.values()):
        checked(copy)
    room, ranged, test = _on_stack(k), valid is None, valid or checked(lambda n, t: False)

    @checked
    def cost_or_nan(n: float, t: Floats, prior: Floats) -> float:
        try:
            return float(cost(n, t, prior))
        except Exception:  # a C function cannot raise; the learner repeats the cost in Python
            return math.nan

    @checked
    def possible(n: float, t: Floats) -> bool:
        try:
            return bool(test(n, t))
        except Exception:  # sums that break `valid` are not valid
            return False

    def costs(
        at: Any, fields: int, stride: int, count: int, given: Any, size: int, signed: int, out: Any
    ) -> None:
        states, t = carray(at, (k + 1, stride)), carray(room(), k)
        least, most, prior = given[0], given[1], carray(given, size + k + 1)[size:]
        for j in range(count):
            n = states[0, j]
            for field in range(k):
                t[field] = states[field + 1, j]
            if ranged:
                used = (n > 0) & (
                    (signed == 0) | (k == 1) & (least * n <= t[0]) & (t[0] <= most * n)
                )
            else:
                used = n > 0 and (signed == 0 or possible(n, t))
            for field in range(k):  # one real item stands in, so that the loop has no branch
                stand_in = given[2 + field]
                t[field] = t[field] if used else stand_in
            value = cost_or_nan(n if used else 1.0, t, prior)
            out[j] = value if used else -math.inf if signed else 0.0
        if signed:
            for j in range(count):
                if states[0, j] <= 0:
                    out[j] = unbounded(states[:, j])

    return costs


def _compile(plain: tuple[object, object], features: int) -> Any:
    compiled = c_function(SIGNATURE)(_costs(plain, features, allocates=True))
    if "NRT_MemInfo_alloc" not in compiled.inspect_llvm():
        with suppress(Exception):  # with no references to count, the loop can vectorise
            compiled = c_function(SIGNATURE)(_costs(plain, features, allocates=False))
    return compiled


def _outcome(plain: tuple[object, object], features: int) -> Any:
    """The C function, or why there is none. It is compiled once for each content."""
    snapshot, key = _Snapshot(), None
    try:
        snapshot.of((plain, features))
        if (key := tuple(snapshot.content)) in _outcomes:
            return _outcomes[key]
        with global_compiler_lock, warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            return _outcomes.setdefault(key, _compile(plain, features))
    except Exception as error:  # numba has no one class for "cannot compile"
        return _reason(error) if key is None else _outcomes.setdefault(key, _reason(error))


def _agrees(address: int, states: Floats, prior: Floats, expected: Floats) -> bool:
    """Whether the C function gives the expected costs, wherever those are finite."""
    (fields, count), found = states.shape, np.empty(len(expected))
    given = np.concatenate([[-math.inf, math.inf], prior[1:], prior])
    words = states.ctypes.data, fields, count, count, given.ctypes.data, fields + 1, 0
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 8)(address)(*words, found.ctypes.data)
    close = np.isclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE * states[0])
    return bool(close[np.isfinite(expected)].all())


def compile_family(
    cost: Callable[[float, Floats, Floats], float],
    valid: Callable[[float, Floats], bool] | None,
    states: Floats,
    prior: Floats,
    expected: Floats,
) -> int | None:
    """The address of ``cost(n, t, prior)``, which calls a user's functions; or a warning.

    ``expected`` are Python's costs of the states, which compiled code must match.
    """
    if DISABLED:
        return None
    if isinstance(outcome := _outcome((cost, valid), len(states) - 1), str):
        message = (
            "the model's functions will not compile, so learners take a slower path. numba says: "
            f"{outcome}. To compile, write plain functions that use numbers, tuples, NamedTuples, "
            "arrays, math, NumPy, scipy.special and fmodel.models.xlogy alone"
        )
    elif not _agrees(outcome.address, states, prior, expected):
        message = (
            "the model's functions give other values when compiled, so learners take a slower "
            "path. Compiled integers overflow at 64 bits, and their negative powers are 0: write "
            "such numbers as floats, as in 10.0**-2"
        )
    else:
        return int(outcome.address)
    warnings.warn(message, CompileWarning, stacklevel=2)
    return None


def _reason(error: Exception) -> str:
    """The innermost complaint in numba's long report."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # without its terminal colours
    lines = [line.strip() for line in report.splitlines() if line.strip()]
    telling = ("Untyped global", "Unknown attribute", "Cannot ", "No implementation", "Use of ")
    found = [line for line in lines if any(phrase in line for phrase in telling)]
    return (found[-1:] or lines[:1] or [type(error).__name__])[0].rstrip(".:")
