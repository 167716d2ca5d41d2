"""Compiling the functions of a user's ``exponential_family``.

numba treats globals as constants, and remembers a function by its identity. So it is given a
snapshot: a copy of each function, with the present values of all that it names. Snapshots of equal
content share their machine code. Every index is checked, and a cost that raises is NaN.
"""

import math
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic

from fmodel._engine._arithmetic import log
from fmodel._engine.kernels._compile import ARITHMETIC, compiled_costs, unbounded
from fmodel._engine.kernels._content import closed_over, digest, is_library, names_in, overloads
from fmodel._engine.kernels._jit import DISABLED, helper_with
from fmodel._engine.kernels._special import special
from fmodel.core import CompileWarning, Floats

_outcomes: dict[str, int | str] = {}  # by digest: the address, or why there is none
_in_digests: list[object] = []


def _from_scipy(ufunc: np.ufunc) -> object:
    """A function of ``scipy.special`` for numbers and arrays, if it has one or two arguments."""
    if ufunc is not getattr(sys.modules.get("scipy.special"), ufunc.__name__, None):
        return ufunc
    if ufunc.nin > 2 or (external := special(ufunc.__name__, ufunc.nin)) is None:
        return ufunc
    return numba.vectorize(
        (lambda x: external(x, 0)) if ufunc.nin == 1 else (lambda x, y: external(x, y, 0))
    )


class _Snapshot:
    """Makes copies that numba can compile, and that no later assignment changes."""

    def __init__(self, decorate: Callable[[Any], Any]) -> None:
        self._decorate = decorate
        self._copies: dict[FunctionType, object] = {}

    def of(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """``names`` are the attributes that may be read from a module."""
        match value:
            case Dispatcher():
                return self.of(value.py_func)
            case FunctionType() if value not in ARITHMETIC and not is_library(value.__module__):
                return value if _has_own_overload(value) else self._function(value)
            case ModuleType() if value.__name__.partition(".")[0] not in ("numba", "numpy"):
                copy = ModuleType(value.__name__)
                for name in set(names) & set(dir(value)):
                    rest = tuple(other for other in names if other != name)
                    setattr(copy, name, self.of(getattr(value, name), rest))
                return copy
            case np.ufunc():
                return _from_scipy(value)
            case np.ndarray():
                return value.copy()
            case tuple():
                return getattr(value, "_make", tuple)(map(self.of, value))
        return log if value is math.log else value  # the library's own vectorises

    def _function(self, function: FunctionType) -> object:
        if function not in self._copies:
            self._copies[function] = None
            names, known = names_in(function.__code__), function.__globals__
            scope = {name: self.of(known[name], names) for name in names if name in known}
            scope["__name__"] = function.__module__
            cells = tuple(CellType(self.of(value, names)) for value in closed_over(function))
            copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
            copy.__kwdefaults__ = function.__kwdefaults__
            self._copies[function] = self._decorate(copy)
        if self._copies[function] is None:  # too deep a recursion would end the process
            raise TypeError(f"Cannot compile {function.__name__}, which calls itself")
        return self._copies[function]


def _has_own_overload(function: FunctionType) -> bool:
    """Whether ``numba.extending.overload`` gave the function other code to compile."""
    return any(not is_library(choose.__module__) for choose, _ in overloads(function))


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
    cost, valid = _Snapshot(checked).of(plain)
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


def _address(plain: tuple[object, object], features: int) -> int:
    compiled = compiled_costs(_costs(plain, features, allocates=True), on_disk=False)
    if "NRT_MemInfo_alloc" not in compiled.inspect_llvm():
        with suppress(Exception):  # with no references to count, the loop can vectorise
            compiled = compiled_costs(_costs(plain, features, allocates=False), on_disk=False)
    return int(compiled.address)


def compile_family(
    cost: Callable[[float, Floats, Floats], float],
    valid: Callable[[float, Floats], bool] | None,
    features: int,
) -> int | None:
    """The address of ``cost(n, t, prior)``, which calls a user's functions; or a warning."""
    if DISABLED:
        return None
    with global_compiler_lock:
        opaque: list[object] = []
        if (key := digest(cost, valid, features, opaque=opaque)) not in _outcomes:
            _in_digests.extend(opaque)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", numba.NumbaWarning)
                    _outcomes[key] = _address((cost, valid), features)
            except Exception as error:  # numba has no one class for "cannot compile"
                _outcomes[key] = _reason(error)
    if isinstance(outcome := _outcomes[key], int):
        return outcome
    warnings.warn(
        f"the model's functions will not compile, so learners take a slower path. numba says: "
        f"{outcome}. To compile, write plain functions that use numbers, tuples, NamedTuples, "
        "arrays, math, NumPy, scipy.special and fmodel.models.xlogy alone",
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
