"""The built-in oracles: of a known target and distribution, or of a user's rows.

Each draw moves an oracle on. Two that are made with one seed give the same examples, and
oracles of different kinds are independent even when they share a seed.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import DataError, Floats, LimitError, ParameterError, show
from fmodel.core._support import non_negative, read_only, whole_number
from fmodel.pac._concepts import Bits, Concept, Monomial, as_bits, as_points, labels_from
from fmodel.pac._distribution import Distribution, Seed, generator_for
from fmodel.pac._oracles import (
    Ask,
    DrawExamples,
    DrawPoints,
    Examples,
    NoisyExamples,
    OracleError,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    as_tolerance,
    effectful,
)
from fmodel.pac._queries import Queries, weigh

ALWAYS = Monomial()
"""The paper's function **1**."""


def exact_stat(f: Concept, mu: Distribution) -> Stat:
    """STAT(f, μ), exact to the rounding of doubles whatever the tolerance.

    >>> import numpy as np
    >>> from fmodel import run
    >>> oracle = exact_stat(Monomial([1, 2]), Distribution.uniform(3))
    >>> run(oracle.ask(lambda points, labels: np.array([labels, points[:, 0] & ~labels]), 0.1))
    array([0.25, 0.25])
    """
    return Stat(_exact(f, lambda: mu))


def exact_positive_stat(f: Concept, mu: Distribution) -> PositiveStat:
    """STAT(f, μ_f). If μ(f) = 0 there is no such oracle, and every answer is a ``Failure``.

    >>> from fmodel import run
    >>> oracle = exact_positive_stat(Monomial([1, 2]), Distribution.uniform(3))
    >>> run(oracle.ask(lambda points, labels: points.T, 0.1))
    array([1. , 1. , 0.5])
    """
    return PositiveStat(_exact(ALWAYS, lambda: mu.given(f)))


def exact_unlabeled_stat(mu: Distribution) -> UnlabeledStat:
    """STAT(1, μ).

    >>> from fmodel import run
    >>> run(exact_unlabeled_stat(Distribution.uniform(2)).ask(lambda x, y: x.T, 0.1))
    array([0.5, 0.5])
    """
    return UnlabeledStat(_exact(ALWAYS, lambda: mu))


def _exact(f: Concept, distribution: Callable[[], Distribution]) -> Ask:
    @cache
    def world() -> tuple[Bits, Bits, Floats]:
        mu = distribution()
        return mu.points, read_only(labels_from(f, mu.points), np.bool_), mu.weights

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        as_tolerance(tolerance)
        return weigh(queries, *world())

    return answer


MAX_DRAWS = 100_000_000


def draw_size(m: int) -> int:
    """The argument of one ``draw``."""
    if whole_number("the number of examples", m, least=0) > MAX_DRAWS:
        raise LimitError(f"{m:,} examples were asked for, and the limit is {MAX_DRAWS:,} a draw")
    return int(m)


def noise_rate(name: str, value: float) -> float:
    if non_negative(name, value) >= 0.5:
        raise ParameterError(f"{name} must be a noise rate from 0 to below 0.5, not {show(value)}")
    return float(value)


def examples(f: Concept, mu: Distribution, *, seed: Seed = 0) -> Examples:
    """EX(f, μ).

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> points, labels = run(examples(Monomial([2]), Distribution.uniform(3)).draw(5))
    >>> points.shape, np.array_equal(labels, points[:, 1])
    ((5, 3), True)
    """
    rng = generator_for(seed, "examples")

    @effectful
    def draw(m: int) -> tuple[Bits, Bits]:
        points = mu.sample(draw_size(m), rng)
        return points, labels_from(f, points)

    return Examples(draw)


def noisy_examples(
    f: Concept, mu: Distribution, *, eta_plus: float, eta_minus: float, seed: Seed = 0
) -> NoisyExamples:
    """EX^{η₊,η₋}(f, μ), for rates from 0 to below ½.

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> oracle = noisy_examples(Monomial(), Distribution.uniform(1), eta_plus=0.3, eta_minus=0)
    >>> print(run(oracle.draw(10_000))[1].mean().round(1))
    0.7
    """
    rng = generator_for(seed, "noisy examples")

    @effectful
    def draw(m: int) -> tuple[Bits, Bits]:
        plus, minus = noise_rate("eta_plus", eta_plus), noise_rate("eta_minus", eta_minus)
        points = mu.sample(draw_size(m), rng)
        labels = labels_from(f, points)
        return points, labels ^ (rng.random(m) < np.where(labels, plus, minus))

    return NoisyExamples(draw)


def positive_examples(f: Concept, mu: Distribution, *, seed: Seed = 0) -> PositiveExamples:
    """EX(f, μ_f). If μ(f) = 0 there is no such oracle, and every draw is a ``Failure``.

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> run(positive_examples(Monomial([1, -2]), Distribution.uniform(2)).draw(1))
    array([[ True, False]])
    """
    rng, mu_f = generator_for(seed, "positive examples"), cache(lambda: mu.given(f))
    return PositiveExamples(effectful(lambda m: mu_f().sample(draw_size(m), rng)))


def unlabeled_examples(mu: Distribution, *, seed: Seed = 0) -> UnlabeledExamples:
    """UNL(μ).

    >>> from fmodel import run
    >>> run(unlabeled_examples(Distribution.uniform(3)).draw(5)).shape
    (5, 3)
    """
    rng = generator_for(seed, "unlabeled examples")
    return UnlabeledExamples(effectful(lambda m: mu.sample(draw_size(m), rng)))


def fair_coins(n: int, *, seed: Seed = 0) -> UnlabeledExamples:
    """UNL(u), the uniform distribution over any number of variables, by tossing coins.

    >>> from fmodel import run
    >>> run(fair_coins(100).draw(5)).shape
    (5, 100)
    """
    rng = generator_for(seed, "fair coins")

    @effectful
    def draw(m: int) -> Bits:
        return rng.integers(2, size=(draw_size(m), whole_number("n", n)), dtype=np.bool_)

    return UnlabeledExamples(draw)


T = TypeVar("T")


def points_from(
    points: ArrayLike | Iterable[ArrayLike], *, replace: bool = False, seed: Seed = 0
) -> DrawPoints:
    """Draw the rows of an array, a frame or a stream: each once, in order, until they run dry.

    Guarantees need the rows to be independent draws, so shuffle a sorted table. With
    ``replace=True`` a table's rows are drawn at random for ever, and the table itself is μ. Say
    what the rows are by wrapping the result in the oracle of that kind.

    >>> from fmodel import run
    >>> from fmodel.pac import PositiveExamples
    >>> oracle = PositiveExamples(points_from([[1, 1], [0, 1], [1, 0]]))
    >>> run(oracle.draw(2)).astype(int).tolist()
    [[1, 1], [0, 1]]
    >>> run(oracle.draw(2))
    Traceback (most recent call last):
    fmodel.pac._oracles.OracleError: the data ran dry: 2 more rows were asked for after 2, ...
    """
    if isinstance(points, Iterable) and not isinstance(points, Sized):
        take = _stream(iter(points), replace)
        return effectful(lambda m: _stacked(take(m)))
    return _table(lambda: as_points(points), replace, seed)


def examples_from(
    points: ArrayLike | Iterable[tuple[ArrayLike, object]],
    labels: ArrayLike | None = None,
    *,
    replace: bool = False,
    seed: Seed = 0,
) -> DrawExamples:
    """As ``points_from``, from a table and its labels, or from a stream of (point, label) pairs.

    >>> from itertools import cycle
    >>> from fmodel import run
    >>> from fmodel.pac import Examples
    >>> run(Examples(examples_from(cycle([([1, 1], 1), ([0, 1], 0)]))).draw(3))[1]
    array([ True, False,  True])
    """
    if labels is None:
        if not isinstance(points, Iterable):
            raise DataError(f"expected a stream of (point, label) pairs, not {show(points)}")
        take = _stream(iter(points), replace)
        return effectful(lambda m: _unzipped(take(m)))

    def table() -> Bits:
        x = as_points(points)
        return np.column_stack([x, as_bits(labels, "the labels", (len(x),))])

    draw = _table(table, replace, seed)
    return lambda m: draw(m).map(lambda rows: (rows[:, :-1], rows[:, -1]))


def _table(read: Callable[[], Bits], replace: bool, seed: Seed) -> DrawPoints:
    """The next m rows of a table, which is read at the first draw."""
    used, rng, table = 0, generator_for(seed, "rows"), cache(lambda: read().copy())

    @effectful
    def draw(m: int) -> Bits:
        nonlocal used
        rows, m = table(), draw_size(m)
        if replace and len(rows):
            return rows[rng.integers(len(rows), size=m)]
        if used + m > len(rows):
            raise _dry(m, used, len(rows))
        used += m
        return rows[used - m : used]

    return draw


def _stream(items: Iterator[T], replace: bool) -> Callable[[int], list[T]]:
    """The next m items. Those of a draw that fails are kept for a smaller one."""
    used = 0
    waiting: list[T] = []

    def take(m: int) -> list[T]:
        nonlocal used, waiting
        if replace:
            raise ParameterError("replace=True needs arrays, not a stream; collect it first")
        waiting.extend(islice(items, max(0, draw_size(m) - len(waiting))))
        if len(waiting) < m:
            raise _dry(m, used, used + len(waiting))
        taken, waiting, used = waiting[:m], waiting[m:], used + m
        return taken

    return take


def _stacked(rows: Sized) -> Bits:
    return as_points(rows) if len(rows) else np.empty((0, 0), dtype=np.bool_)


def _unzipped(pairs: Iterable[object]) -> tuple[Bits, Bits]:
    points, labels = [], []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DataError(
                f"{show(pair)} is not a pair (point, label); pass pairs, or points and labels"
            )
        points.append(pair[0])
        labels.append(pair[1])
    return _stacked(points), as_bits(labels, "the labels", (len(points),))


def _dry(wanted: int, used: int, size: int) -> OracleError:
    return OracleError(
        f"the data ran dry: {wanted:,} more rows were asked for after {used:,}, and it has "
        f"{size:,}; give more rows, ask for fewer draws, or resample a table with replace=True"
    )
