"""Small tools that every package uses: checks of options, optional methods and frozen values."""

import math
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fmodel.core._errors import CapabilityError, ParameterError, show

F = TypeVar("F", bound=Callable[..., object])
K = TypeVar("K")
V_co = TypeVar("V_co", covariant=True)
Scalar = TypeVar("Scalar", bound=np.generic)


# Checks of parameters and options. That of a number returns it as a plain Python number.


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


# Methods that some instances of a class have and others lack. A combinator can sample only if its
# parts can. Python's own protocols look at the class, and so would say that every combinator can.


class AbsentMethodError(CapabilityError, AttributeError):
    """It makes ``hasattr`` false, and tells a caller what the model lacks."""


class _Optional:
    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> object:
        if instance is not None and (reason := instance._why_not(self._method.__name__)):
            raise AbsentMethodError(reason)
        return self._method.__get__(instance, owner)


def optional(method: F) -> F:
    """An instance has this method unless its ``_why_not(name)`` gives a reason."""
    return cast(F, _Optional(method))


def said_of_lacking(model: object, method: str) -> str | None:
    """The reason that the model gives for lacking an optional method, if it gives one."""
    try:
        getattr(model, method)
    except AttributeError as error:
        return str(error) if isinstance(error, AbsentMethodError) else None
    return None


@cache
def members_of(protocol: type) -> frozenset[str]:
    return frozenset(name for base in protocol.__mro__ for name in vars(base) if name[0] != "_")


if TYPE_CHECKING:
    ByInstance = ABCMeta
else:

    class ByInstance(type(Protocol)):
        """The metaclass of a protocol for which ``isinstance`` asks the instance itself."""

        def __instancecheck__(cls, instance: object) -> bool:
            if Protocol not in cls.__bases__:
                return super().__instancecheck__(instance)
            return all(getattr(instance, name, None) is not None for name in members_of(cls))


# What it takes for arrays and mappings to be values: read-only, comparable and hashable.


def read_only(values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """A copy that nobody can change."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def _comparable(value: object) -> Hashable:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "O":
        return value.shape, tuple(value.flat)
    return value.shape, (value + 0.0 if value.dtype.kind == "f" else value).tobytes()  # -0.0 is 0


@dataclass(frozen=True, eq=False)
class ArrayValue:
    """Base of a ``@dataclass(frozen=True, eq=False)`` that has array fields.

    It compares and hashes by content, and its arrays are still read-only after pickling.
    """

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(_comparable(getattr(self, f.name)) for f in fields(self) if f.compare)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __setstate__(self, state: dict[str, object]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(state)


class FrozenMap(Mapping[K, V_co]):
    """A mapping that hashes and pickles, which ``MappingProxyType`` does not."""

    def __init__(self, items: Mapping[K, V_co] | Iterable[tuple[K, V_co]] = ()) -> None:
        self._items = dict(items)
        self._recent: dict[K, V_co] = {}

    def updated(self, changes: Mapping[K, V_co]) -> "FrozenMap[K, V_co]":
        """With new values for some of its keys. The rest are copied only now and then."""
        other: FrozenMap[K, V_co] = FrozenMap()
        other._items, other._recent = self._items, {**self._recent, **changes}
        if len(other._recent) ** 2 > len(self._items):
            other._items, other._recent = self._items | other._recent, {}
        return other

    def __getitem__(self, key: K) -> V_co:
        return self._recent[key] if key in self._recent else self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        """The values. Without this, NumPy would take the mapping for a sequence of its keys."""
        return np.array(list(self.values()), dtype=dtype)

    def __repr__(self) -> str:
        return repr(self._items | self._recent)
