"""The model type of Fitzgibbon, Allison and Comley (section 5), and the types of its functions.

The paper's record::

    data ModelType x theta s = Model {
        lpr      :: theta -> x -> Double,
        ss       :: [x] -> s,
        ll       :: s -> theta -> Double,
        addSs    :: s -> [x] -> s,
        removeSs :: s -> [x] -> s
    }

Its laws, which ``fmodel.laws`` checks::

    ll(ss(xs), theta)            == sum(lpr(theta, x) for x in xs)
    add_ss(ss(xs), ys)           == ss(xs + ys)
    remove_ss(add_ss(s, ys), ys) == s
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, SupportsFloat, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

X = TypeVar("X")
Theta = TypeVar("Theta")
S = TypeVar("S")
X_co = TypeVar("X_co", covariant=True)
X_contra = TypeVar("X_contra", contravariant=True)
Theta_contra = TypeVar("Theta_contra", contravariant=True)

Real: TypeAlias = SupportsFloat
"""A number, of Python or of NumPy."""

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


class Batch(Protocol[X_co]):
    """The paper's ``[x]``: a list, a tuple, an array, a Series, or the ``rows`` of a frame."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[X_co]: ...


class Summary(Protocol[X_contra, S]):
    """A statistic and its updates."""

    def ss(self, xs: Batch[X_contra], /) -> S:
        """The statistic of a batch. ``ss([])`` is the empty statistic."""
        ...

    def add_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic with these items as well."""
        ...

    def remove_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic without these items, which must have been added."""
        ...


class ModelType(Summary[X_contra, S], Protocol[X_contra, Theta_contra, S]):
    """A summary that is sufficient: the likelihood needs nothing else of the data."""

    def lpr(self, theta: Theta_contra, x: X_contra, /) -> float:
        """The log-probability, or log-density, of one item."""
        ...

    def ll(self, s: S, theta: Theta_contra, /) -> float:
        """The log-likelihood of the items that ``s`` summarises."""
        ...


Estimator = TypeAliasType("Estimator", Callable[[S], Theta], type_params=(Theta, S))
AddSs = TypeAliasType("AddSs", Callable[[S, Batch[X]], S], type_params=(X, S))
RemoveSs = TypeAliasType("RemoveSs", Callable[[S, Batch[X]], S], type_params=(X, S))


@dataclass(frozen=True)
class Model(Generic[X, Theta, S]):
    """The paper's constructor: a model type as a record of five functions.

    A coin, whose statistic is (tosses, heads):

    >>> from math import log
    >>> coin = Model[int, float, tuple[int, int]](
    ...     lpr=lambda p, x: log(p if x else 1 - p),
    ...     ss=lambda xs: (len(xs), sum(xs)),
    ...     ll=lambda s, p: s[1] * log(p) + (s[0] - s[1]) * log(1 - p),
    ...     add_ss=lambda s, xs: (s[0] + len(xs), s[1] + sum(xs)),
    ...     remove_ss=lambda s, xs: (s[0] - len(xs), s[1] - sum(xs)),
    ... )
    >>> coin.add_ss(coin.ss([1, 0]), [1])
    (3, 2)
    """

    lpr: Callable[[Theta, X], float]
    ss: Callable[[Batch[X]], S]
    ll: Callable[[S, Theta], float]
    add_ss: AddSs[X, S]
    remove_ss: RemoveSs[X, S]
