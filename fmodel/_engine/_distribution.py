"""``Predictive``: the distribution of a future item, or of one for each row or step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Batch, DataError, Floats, Ints, ParameterError, Real, counted, show
from fmodel.core._batches import Items, as_items, reals, take
from fmodel.core._support import generator, proper_fraction, whole_number

V = TypeVar("V", float, Floats)


class Law(NamedTuple):
    """Distributions by number. Each function takes their numbers, with one value for each."""

    size: int
    lprs: Callable[[Ints, Items[Any]], Floats]
    cdf: Callable[[Ints, Floats], Floats]
    quantile: Callable[[Ints, Floats], Floats]
    draw: Callable[[Ints, np.random.Generator], NDArray[Any]]
    mean: Callable[[Ints], Floats]
    variance: Callable[[Ints], Floats]


@final
@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Generic[V]):
    """What to expect of an item that has not been seen.

    A ``Predictive[float]`` is of one item. A ``Predictive[Floats]`` is of one item for each row or
    step, and answers with an array. Labels and rows have no order, and so no quantiles.

    >>> from fmodel.models import Poisson, predictive
    >>> model = Poisson().calibrated([3, 5, 4])
    >>> predictive(model, model.ss([3, 5, 4] * 10)).interval(0.9)
    (1.0, 8.0)
    """

    _law: Law
    _single: bool = False

    def __repr__(self) -> str:
        count = self._law.size
        return f"<the predictive distribution of {counted(count, 'item')}>"

    @cached_property
    def mean(self) -> V:
        """The expected value."""
        return self._shaped(self._law.mean(self._rows))

    @cached_property
    def sd(self) -> V:
        """The standard deviation."""
        return self._shaped(np.sqrt(self._law.variance(self._rows)))

    @overload
    def cdf(self, x: Batch[Real], /) -> Floats: ...
    @overload
    def cdf(self, x: Real, /) -> V: ...
    def cdf(self, x: Batch[Real] | Real, /) -> Floats | V:
        """The probability of this value or less. ``x`` is one number, or one for each row."""
        return self._at(self._law.cdf, x)

    @overload
    def quantile(self, q: Batch[Real], /) -> Floats: ...
    @overload
    def quantile(self, q: Real, /) -> V: ...
    def quantile(self, q: Batch[Real] | Real, /) -> Floats | V:
        """The least value whose ``cdf`` reaches ``q``."""
        if not ((levels := np.asarray(q, np.float64)) > 0).all() or not (levels < 1).all():
            raise ParameterError(f"a quantile's level must be strictly between 0 and 1: {show(q)}")
        return self._at(self._law.quantile, q)

    def interval(self, level: float = 0.95) -> tuple[V, V]:
        """The ends of the central interval that holds the item with at least this probability."""
        tail = (1 - proper_fraction("level", level)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    def lprs(self, xs: Batch[object], /) -> Floats:
        """The log-probability, or log-density, of any items, or of one item for each row."""
        items = as_items(xs)
        return self._law.lprs(self._rows_for(len(items)), items)

    def sample(self, size: int, seed: int | np.random.Generator = 0) -> NDArray[Any]:
        """Independent draws. If there are rows, the array has a column for each."""
        rng = generator(seed)
        draws = self._law.draw(np.tile(self._rows, whole_number("size", size, least=0)), rng)
        return draws if self._single else draws.reshape(size, self._law.size, *draws.shape[1:])

    @property
    def _rows(self) -> Ints:
        return np.arange(self._law.size)

    def _rows_for(self, count: int) -> Ints:
        if not self._single and count != self._law.size:
            raise DataError(f"there are {count:,} values for {self._law.size:,} predictions")
        return np.zeros(count, np.int64) if self._single else self._rows

    def _shaped(self, values: Floats) -> V:
        shaped: Any = values[0] if self._single and values.ndim > 1 else values
        return float(shaped[0]) if self._single and values.ndim == 1 else shaped  # type: ignore[return-value]

    def _at(self, function: Callable[[Ints, Floats], Floats], x: Any) -> Floats | V:
        if np.ndim(x) > 0:
            return function(self._rows_for(len(x)), reals(x))
        return self._shaped(function(self._rows, reals([x]).repeat(self._law.size)))


def of_scipy(frozen: Any) -> Law:
    """A frozen SciPy distribution, whose parameters are numbers or vectors."""
    family, names = frozen.dist, list(frozen.kwds)
    arrays = np.broadcast_arrays(*map(np.atleast_1d, [*frozen.args, *frozen.kwds.values()]))

    def call(method: str, rows: Ints, *given: object, **options: object) -> Any:
        own = [array[rows] for array in arrays]
        named = dict(zip(names, own[len(frozen.args) :], strict=True))
        return getattr(family, method)(*given, *own[: len(frozen.args)], **named, **options)

    density = "logpmf" if hasattr(family, "logpmf") else "logpdf"
    return Law(
        len(arrays[0]),
        lambda rows, xs: call(density, rows, reals(xs)),
        lambda rows, xs: call("cdf", rows, xs),
        lambda rows, qs: call("ppf", rows, qs),
        lambda rows, rng: call("rvs", rows, size=len(rows), random_state=rng),
        lambda rows: call("mean", rows),
        lambda rows: call("var", rows),
    )


def chosen(laws: Sequence[Law], which: Ints) -> Law:
    """Row ``i`` follows distribution ``which[i]``, counted through all the laws in order."""
    starts = np.cumsum([0, *(law.size for law in laws)])

    def each(name: str) -> Callable[..., Any]:
        def function(rows: Ints, *given: Any) -> Any:
            owners = starts.searchsorted(numbers := which[rows], "right") - 1
            order = owners.argsort(kind="stable")
            seen, firsts = np.unique(owners[order], return_index=True)
            found = [
                getattr(laws[j], name)(
                    numbers[some] - starts[j],
                    *(x if name == "draw" else take(x, some) for x in given),
                )
                for j, some in zip(seen, np.split(order, firsts[1:]), strict=False)
            ]
            return np.concatenate(found)[order.argsort()] if found else np.empty(0)

        return function

    return Law(len(which), *map(each, Law._fields[1:]))


def mixed(law: Law, components: Ints, weights: Floats) -> Law:
    """Row ``i`` is a mixture of the distributions ``components[i]``, which have ``weights[i]``."""
    components = np.broadcast_to(components, weights.shape)

    def average(rows: Ints, function: Callable[..., Floats], *given: Floats) -> Floats:
        pairs = zip(components[rows].T, weights[rows].T, strict=True)
        terms = (np.where(w > 0, w * function(own, *given).T, 0.0).T for own, w in pairs)
        return np.asarray(sum(terms))

    def lprs(rows: Ints, xs: Items[Any]) -> Floats:
        with np.errstate(divide="ignore"):
            joint = [law.lprs(own, xs) for own in components[rows].T] + np.log(weights[rows].T)
        return np.asarray(np.logaddexp.reduce(joint))

    def cdf(rows: Ints, xs: Floats) -> Floats:
        return average(rows, law.cdf, xs)

    def quantile(rows: Ints, qs: Floats) -> Floats:
        ends = np.array([law.quantile(own, qs) for own in components[rows].T])
        return inverse(lambda xs: cdf(rows, xs), qs, ends.min(axis=0), ends.max(axis=0))

    def draw(rows: Ints, rng: np.random.Generator) -> NDArray[Any]:
        below = weights[rows].cumsum(axis=1)[:, :-1] < rng.random((len(rows), 1))
        return law.draw(components[rows, below.sum(axis=1)], rng)

    def variance(rows: Ints) -> Floats:
        mean = average(rows, law.mean)
        return average(rows, lambda own: law.variance(own) + (law.mean(own) - mean) ** 2)

    return Law(len(weights), lprs, cdf, quantile, draw, lambda r: average(r, law.mean), variance)


def inverse(cdf: Callable[[Floats], Floats], qs: Floats, low: Floats, high: Floats) -> Floats:
    """The least value from ``low`` to ``high`` whose cdf reaches each level, by bisection.

    A step at a whole number, as counts have, is found exactly.
    """
    whole = np.array_equal(low, np.rint(low)) and np.array_equal(high, np.rint(high))
    high = np.where(cdf(low) >= qs, low, high)
    for _ in range(44):
        reached = cdf(middle := low / 2 + high / 2) >= qs
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(cdf(np.floor(high)) >= qs, np.floor(high), high) if whole else high
