"""How a law compares two numbers, or two statistics of any shape, and words its complaint."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

Complaints: TypeAlias = Iterator[str]
Xs: TypeAlias = list[object]


@dataclass(frozen=True)
class Subject:
    """A model under test. It is untyped, since each law knows which members it has."""

    model: Any
    tolerance: float

    def same(self, left: str, a: object, right: str, b: object) -> Complaints:
        if not same(a, b, self.tolerance):
            nearly = "; if that is only rounding, pass tolerance=" if same(a, b, 1e-6) else ""
            yield f"{left} = {a!r}, but {right} = {b!r}{nearly}"

    def close(self, left: str, a: float, right: str, b: float, size: float = 0.0) -> Complaints:
        if not close(a, b, max(self.tolerance, 1e-9), size):
            yield f"{left} = {a!r}, but {right} = {b!r}"

    def at_most(self, left: str, a: float, right: str, b: float) -> Complaints:
        if not a <= b:
            yield from self.close(left, a, right, b)


def _leaves(value: object, path: tuple[object, ...] = ()) -> Iterator[tuple[object, object]]:
    """Each scalar inside the value, with the path to it."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, list | tuple):
        parts = list(enumerate(value))
    elif is_dataclass(value):
        parts = [(f.name, getattr(value, f.name)) for f in fields(value) if f.compare]
    elif type(value).__eq__ is object.__eq__ and hasattr(value, "__dict__"):
        parts = list(vars(value).items())
    else:
        yield path, value
        return
    for key, part in parts:
        yield from _leaves(part, (*path, key))


def close(a: float, b: float, tolerance: float, size: float = 0.0) -> bool:
    """Whether they agree to this tolerance, relative to the largest of them, ``size`` and 1."""
    if a == b or not (math.isfinite(a) and math.isfinite(b)):
        return a == b
    return abs(a - b) <= tolerance * max(1.0, abs(a), abs(b), size)


def same(a: object, b: object, tolerance: float) -> bool:
    try:
        if a == b:
            return True
    except ValueError:  # arrays inside have no single truth
        pass
    left, right = dict(_leaves(a)), dict(_leaves(b))
    return left.keys() == right.keys() and all(
        _same_leaf(left[path], right[path], tolerance) for path in left
    )


def _same_leaf(a: object, b: object, tolerance: float) -> bool:
    if isinstance(a, Real) and isinstance(b, Real) and float in map(_kind, (a, b)):
        return close(float(a), float(b), tolerance)
    return bool(a == b)


def _kind(number: object) -> type:
    return float if isinstance(number, float | np.floating) else type(number)
