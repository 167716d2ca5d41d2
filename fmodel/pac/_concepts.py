"""Points of X_n = {0, 1}^n, and the Boolean concepts of the paper's section 2.

Variables count from 1, as in the paper, so column 0 of the points is x1. A literal is a signed
number: ``3`` is x3 and ``-3`` is ¬x3.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Integral, Real
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel.core import DataError, ParameterError, show

Bits: TypeAlias = NDArray[np.bool_]
"""Points are the rows of an (m, n) array; their labels are an (m,) array."""

Concept: TypeAlias = Callable[[Bits], Bits]
"""A Boolean function of whole arrays: points (m, n) -> labels (m,)."""


def as_bits(values: object, name: str, shape: tuple[int | str, ...]) -> Bits:
    """Booleans, or zeros and ones, of this shape. A letter in the shape stands for any size."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} must have rows of one length, not {show(values)}") from None
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(own != n for own, n in sizes if isinstance(n, int)):
        wanted_shape = str(shape).replace("'", "")
        raise DataError(f"{name} must have shape {wanted_shape}, not {array.shape}")
    if np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(np.ma.asarray(values)), np.array(None), array)
    if array.dtype != np.bool_:
        _require_bits(array, name)
    return array.astype(np.bool_, copy=False)


def _require_bits(array: NDArray[np.generic], name: str) -> None:
    if array.dtype.kind in "fiu":
        fine = (array == 0) | (array == 1)
    else:
        fine = np.array([isinstance(x, Real | np.bool_) and x in (0, 1) for x in array.flat])
    if not fine.all():
        place = [int(i) for i in np.unravel_index(np.argmin(fine), array.shape)]
        raise DataError(
            f"{name} must be booleans, or zeros and ones, but the value at {place} is "
            f"{show(array[tuple(place)])}; turn each column into a yes-or-no question first"
        )


def as_points(points: object, n: int | None = None) -> Bits:
    return as_bits(points, "the points", ("m", "n" if n is None else n))


def labels_from(concept: Concept, points: Bits) -> Bits:
    """The labels that a concept, perhaps a user's, gives to these points."""
    if not callable(concept):
        raise DataError(f"a concept is a function from points to labels, not {show(concept)}")
    return as_bits(concept(points), "the labels that the concept returns", (len(points),))


T = TypeVar("T")
Namer: TypeAlias = Callable[[int], str]


class Formula(ABC):
    """A concept that can be read. Call it on points, or print it."""

    def __call__(self, points: Bits, /) -> Bits:
        return self._holds(as_points(points))

    def formula(self, names: Iterable[str] | None = None) -> str:
        """The concept as text, with these names for the columns in place of x1, x2, ...

        >>> Monomial([1, -2]).formula(["rain", "wind"])
        'rain ∧ ¬wind'
        """
        given = None if names is None else list(names)

        def name(literal: int) -> str:
            variable, sign = abs(literal), "¬" if literal < 0 else ""
            if given is not None and variable > len(given):
                raise DataError(f"x{variable} has no name among {show(given)}; give one a column")
            return f"{sign}x{variable}" if given is None else f"{sign}{given[variable - 1]}"

        return self._text(name)

    def __str__(self) -> str:
        return self.formula()

    @abstractmethod
    def _holds(self, points: Bits) -> Bits: ...

    @abstractmethod
    def _text(self, name: Namer) -> str: ...


AND, OR, XOR = np.logical_and, np.logical_or, np.logical_xor
SYMBOLS: dict[np.ufunc, str] = {AND: " ∧ ", OR: " ∨ ", XOR: " ⊕ "}

Form: TypeAlias = tuple[np.ufunc, Sequence["int | Junction"]]
"""A connective, and the literals or the smaller formulas that it joins."""


class Junction(Formula):
    """A formula of one connective. With no parts, it is the connective's identity."""

    @abstractmethod
    def _form(self) -> Form: ...

    def _holds(self, points: Bits) -> Bits:
        connective, parts = self._form()
        labels = (_literal(points, p) if isinstance(p, int) else p._holds(points) for p in parts)
        return reduce(connective, labels, np.full(len(points), connective is AND))

    def _text(self, name: Namer, nested: bool = False) -> str:
        connective, parts = self._form()
        texts = [name(p) if isinstance(p, int) else p._text(name, len(parts) > 1) for p in parts]
        text = SYMBOLS[connective].join(texts) or ("true" if connective is AND else "false")
        return f"({text})" if nested and len(parts) > 1 else text


@dataclass(frozen=True, init=False)
class Monomial(Junction):
    """A conjunction of literals. The empty one is always true.

    >>> m = Monomial([1, -3])
    >>> print(m, m(np.array([[1, 0, 0], [1, 0, 1]], dtype=bool)))
    x1 ∧ ¬x3 [ True False]
    """

    literals: tuple[int, ...]

    def __init__(self, literals: Iterable[int] = ()) -> None:
        object.__setattr__(self, "literals", _literals(literals))

    def _form(self) -> Form:
        return AND, self.literals


@dataclass(frozen=True, init=False)
class Clause(Junction):
    """A disjunction of literals. The empty one is never true.

    >>> print(Clause([2, -1]))
    ¬x1 ∨ x2
    """

    literals: tuple[int, ...]

    def __init__(self, literals: Iterable[int] = ()) -> None:
        object.__setattr__(self, "literals", _literals(literals))

    def _form(self) -> Form:
        return OR, self.literals


@dataclass(frozen=True, init=False)
class Dnf(Junction):
    """A disjunction of monomials, each given as such or by its literals.

    >>> print(Dnf([[1, 2], [-3]]))
    (x1 ∧ x2) ∨ ¬x3
    """

    monomials: tuple[Monomial, ...]

    def __init__(self, monomials: Iterable[Monomial | Iterable[int]] = ()) -> None:
        object.__setattr__(self, "monomials", tuple(map(_monomial, _listed(monomials))))

    def _form(self) -> Form:
        return OR, self.monomials


@dataclass(frozen=True, init=False)
class Cnf(Junction):
    """A conjunction of clauses, each given as such or by its literals.

    >>> print(Cnf([[1, 2], [-3]]))
    (x1 ∨ x2) ∧ ¬x3
    """

    clauses: tuple[Clause, ...]

    def __init__(self, clauses: Iterable[Clause | Iterable[int]] = ()) -> None:
        parts = tuple(c if isinstance(c, Clause) else Clause(c) for c in _listed(clauses))
        object.__setattr__(self, "clauses", parts)

    def _form(self) -> Form:
        return AND, self.clauses


@dataclass(frozen=True, init=False)
class DecisionList(Formula):
    """The label of the first rule whose monomial holds. ``default`` is the paper's last term.

    >>> print(DecisionList([([1, 2], False), ([3], True)], default=False))
    if x1 ∧ x2 then 0, elif x3 then 1, else 0
    """

    rules: tuple[tuple[Monomial, bool], ...]
    default: bool

    def __init__(
        self, rules: Iterable[tuple[Monomial | Iterable[int], bool]], default: bool
    ) -> None:
        object.__setattr__(self, "rules", tuple(map(_rule, _listed(rules))))
        object.__setattr__(self, "default", _bit("default", default))

    def _holds(self, points: Bits) -> Bits:
        labels = np.full(len(points), self.default)
        for m, label in reversed(self.rules):
            labels[m._holds(points)] = label
        return labels

    def _text(self, name: Namer) -> str:
        if not self.rules:
            return "true" if self.default else "false"
        rules = ", el".join(f"if {m._text(name)} then {label:d}" for m, label in self.rules)
        return f"{rules}, else {self.default:d}"


@dataclass(frozen=True, init=False)
class Parity(Junction):
    """True when an odd number of these variables are 1; with ``odd=False``, an even number.

    >>> print(Parity([1, 3]), "and", Parity([1, 3], odd=False))
    x1 ⊕ x3 and ¬x1 ⊕ x3
    """

    variables: tuple[int, ...]
    odd: bool

    def __init__(self, variables: Iterable[int], odd: bool = True) -> None:
        given = _listed(variables)
        distinct = _literals(given)
        if len(distinct) < len(given) or min(distinct, default=1) < 0:
            raise ParameterError(f"a parity takes distinct variables from 1 up, not {show(given)}")
        object.__setattr__(self, "variables", distinct)
        object.__setattr__(self, "odd", _bit("odd", odd))

    @property
    def literals(self) -> tuple[int, ...]:
        """The literals whose exclusive or this is: an even parity negates the first."""
        return tuple(v if self.odd or i else -v for i, v in enumerate(self.variables))

    def _form(self) -> Form:
        return XOR, self.literals if self.variables or self.odd else [Monomial()]  # 0 is even


@dataclass(frozen=True, init=False)
class Affine(Junction):
    """A conjunction of parities: an affine subspace of {0, 1}^n.

    >>> print(Affine([Parity([1, 2]), Parity([3], odd=False)]))
    (x1 ⊕ x2) ∧ ¬x3
    """

    parities: tuple[Parity, ...]

    def __init__(self, parities: Iterable[Parity] = ()) -> None:
        parts = _listed(parities)
        if not all(isinstance(part, Parity) for part in parts):
            raise ParameterError(f"an affine subspace is made of Parity values, not {show(parts)}")
        object.__setattr__(self, "parities", parts)

    def _form(self) -> Form:
        return AND, self.parities


def _literal(points: Bits, literal: int) -> Bits:
    if abs(literal) > points.shape[1]:
        raise DataError(
            f"the concept reads x{abs(literal)}, but the points have {points.shape[1]} columns"
        )
    return points[:, literal - 1] if literal > 0 else ~points[:, -literal - 1]


def _listed(parts: Iterable[T]) -> tuple[T, ...]:
    if not isinstance(parts, Iterable):
        raise ParameterError(f"expected a list, not {show(parts)}; write x1 ∧ ¬x2 as [1, -2]")
    return tuple(parts)


def _literals(literals: Iterable[object]) -> tuple[int, ...]:
    found = set()
    for literal in _listed(literals):
        if type(literal) is bool or not isinstance(literal, Integral) or literal == 0:
            raise ParameterError(
                f"{show(literal)} is not a literal; variables count from 1, so write 1 for x1, "
                "the first column, and -1 for ¬x1"
            )
        found.add(int(literal))
    return tuple(sorted(found, key=lambda literal: (abs(literal), literal)))


def _monomial(m: Monomial | Iterable[int]) -> Monomial:
    return m if isinstance(m, Monomial) else Monomial(m)


def _rule(rule: tuple[Monomial | Iterable[int], bool]) -> tuple[Monomial, bool]:
    if len(_listed(rule)) != 2:
        raise ParameterError(f"a rule is a pair (monomial, label), not {show(rule)}")
    return _monomial(rule[0]), _bit("a rule's label", rule[1])


def _bit(name: str, value: object) -> bool:
    if not isinstance(value, Integral | np.bool_) or int(value) not in (0, 1):
        raise ParameterError(f"{name} must be True or False, not {show(value)}")
    return bool(value)
