"""What laws are written in: their premises, and comparisons of numbers and of any statistics."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np


class VacuousError(Exception):
    """The example does not meet the law's premise, so the law says nothing of it."""


class BrokenError(AssertionError):
    """The model breaks the law on this example."""


def assume(premise: object) -> None:
    if not premise:
        raise VacuousError


@contextmanager
def assuming_no(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors:
        raise VacuousError from None


def fail_if(condition: object, complaint: str) -> None:
    if condition:
        raise BrokenError(complaint)


@dataclass(frozen=True)
class Subject:
    """A model under test. It is untyped, since each law knows which members it has."""

    model: Any
    tolerance: float

    def same(self, left: str, a: object, right: str, b: object) -> None:
        if not same(a, b, self.tolerance):
            nearly = "; if that is only rounding, pass tolerance=" if same(a, b, 1e-6) else ""
            raise BrokenError(f"{left} = {a!r}, but {right} = {b!r}{nearly}")

    def close(self, left: str, a: float, right: str, b: float, size: float = 0.0) -> None:
        if not _close(a, b, max(self.tolerance, 1e-9), size):
            raise BrokenError(f"{left} = {a!r}, but {right} = {b!r}")

    def at_most(self, left: str, a: float, right: str, b: float) -> None:
        if not a <= b:
            self.close(left, a, right, b)


def _close(a: float, b: float, tolerance: float, size: float = 0.0) -> bool:
    """Whether they agree to this tolerance, relative to the largest of them, ``size`` and 1."""
    if a == b or not (math.isfinite(a) and math.isfinite(b)):
        return a == b
    return abs(a - b) <= tolerance * max(1.0, abs(a), abs(b), size)


def same(a: object, b: object, tolerance: float) -> bool:
    """Whether they are equal, or are so part by part, with floats that need only be close."""
    a, b = (x.tolist() if isinstance(x, np.ndarray) else x for x in (a, b))
    with suppress(ValueError):  # arrays inside have no single truth
        if a == b:
            return True
    if isinstance(a, Real) and isinstance(b, Real):
        inexact = any(isinstance(x, float | np.floating) for x in (a, b))
        return inexact and _close(float(a), float(b), tolerance)
    left, right = _parts(a), _parts(b)
    if left is None or right is None or left.keys() != right.keys():
        return False
    return all(same(left[key], right[key], tolerance) for key in left)


def _parts(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in fields(value) if f.compare}
    return getattr(value, "__dict__", None) if type(value).__eq__ is object.__eq__ else None
