"""Checks of parameters and options. That of a number returns it as a plain Python number."""

import math
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np

from fmodel.core._errors import ParameterError, show


def whole_number(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise ParameterError(f"{name} must be a whole number {span}, not {show(value)}")


def require_functions(**functions: object) -> None:
    """Each must be a function, if it is given."""
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise ParameterError(f"{name} must be a function, not {show(function)}")


def _within(least: float, most: float, wanted: str) -> Callable[[str, object], float]:
    def check(name: str, value: object) -> float:
        if isinstance(value, float | Real) and least <= (number := float(value)) <= most:
            return number
        raise ParameterError(f"{name} must be {wanted}, not {show(value)}")

    return check


_TINY = math.nextafter(0, 1)
_HUGE = math.nextafter(math.inf, 0)

finite = _within(-_HUGE, _HUGE, "a finite number")
non_negative = _within(0, _HUGE, "a finite number, 0 or more")
positive = _within(_TINY, _HUGE, "a finite number above 0")
probability = _within(0, 1, "a probability from 0 to 1")
proper_fraction = _within(_TINY, math.nextafter(1, 0), "strictly between 0 and 1")


def generator(seed: int | np.random.Generator) -> np.random.Generator:
    given = isinstance(seed, np.random.Generator)
    return np.random.default_rng(seed if given else whole_number("seed", seed, least=0))
