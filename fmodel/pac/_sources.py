"""The ``draw`` of an oracle over a user's own array or stream.

The user says what the rows are, by wrapping the function in the record of that kind.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import DataError, Ints, ParameterError, show
from fmodel.core._support import read_only
from fmodel.pac._bits import Bits, as_bits, as_points
from fmodel.pac._consult import effectful
from fmodel.pac._examples import draw_size
from fmodel.pac._oracles import DrawExamples, DrawPoints, OracleError
from fmodel.pac._random import Seed, generator

T = TypeVar("T")


def points_from(
    points: ArrayLike | Iterable[ArrayLike], *, replace: bool = False, seed: Seed = 0
) -> DrawPoints:
    """Draw the rows of an array, a frame or a stream: each once, in order, until they run dry.

    Guarantees need the rows to be independent draws, so shuffle a sorted table. With
    ``replace=True`` a table's rows are drawn at random for ever, and the table itself is μ.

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
    table, rows = cache(lambda: read_only(as_points(points), np.bool_)), _rows(replace, seed)
    return effectful(lambda m: table()[rows(m, len(table()))])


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
    rows = _rows(replace, seed)

    @cache
    def table() -> tuple[Bits, Bits]:
        x = read_only(as_points(points), np.bool_)
        return x, read_only(as_bits(labels, "the labels", (len(x),)), np.bool_)

    @effectful
    def draw(m: int) -> tuple[Bits, Bits]:
        x, y = table()
        chosen = rows(m, len(x))
        return x[chosen], y[chosen]

    return draw


def _rows(replace: bool, seed: Seed) -> Callable[[int, int], Ints]:
    """The positions of the next m rows of a table of this size."""
    used, rng = 0, generator(seed, "rows")

    def next_rows(m: int, size: int) -> Ints:
        nonlocal used
        m = draw_size(m)
        if replace and size:
            return rng.integers(size, size=m)
        if used + m > size:
            raise _dry(m, used, size)
        used += m
        return np.arange(used - m, used)

    return next_rows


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
