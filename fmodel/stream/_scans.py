"""Incremental learning (Fitzgibbon, Allison and Comley, section 3) as lazy scans."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import TypeVar, cast

import numpy as np

from fmodel.core import (
    AddSs,
    Batch,
    ItemError,
    Names,
    S,
    Span,
    Summary,
    Time,
    X,
    bound,
    bound_next,
    columns_in,
    columns_of,
    horizon,
    nested,
    remembering,
    require_capability,
    scalable,
    timed,
    width_of,
)
from fmodel.core._batches import each, is_table
from fmodel.core._support import whole_number
from fmodel.functional import accumulate, drop

T = TypeVar("T")
_MUTABLE = (list, dict, np.ndarray)


def _scan(batches: Iterable[Batch[X]], add_ss: AddSs[X, S], start: S) -> Iterator[S]:
    def step(s: S, numbered: tuple[int, Batch[X]]) -> S:
        number, xs = numbered
        try:
            return add_ss(s, xs)
        except ItemError as error:
            complaint = f"of batch {number} {error.complaint}"
            raise ItemError(error.index, complaint, error.column) from None

    return drop(1, accumulate(step, enumerate(batches), start))


def scan_ss(
    batches: Iterable[Batch[X]], summary: Summary[X, S], *, start: S | None = None
) -> Iterator[S]:
    """The statistic of everything so far, after each batch. ``start`` resumes from a statistic.

    >>> from fmodel.models import Poisson
    >>> [s.n for s in scan_ss([[1, 2], [], [6]], Poisson())]
    [2, 2, 3]
    """
    return inc_learn(batches, summary, lambda s: s, start=start)


def inc_learn(
    batches: Iterable[Batch[X]],
    summary: Summary[X, S],
    estimator: Callable[[S], T],
    add_ss: AddSs[X, S] | None = None,
    *,
    start: S | None = None,
) -> Iterator[T]:
    """The paper's ``incLearn``: an estimate from everything so far, after each batch.

    It is lazy, and holds one statistic and no data, so the stream may be endless. ``add_ss``
    replaces the summary's own update, and ``start`` resumes from a statistic.

    >>> from fmodel.models import Poisson
    >>> list(inc_learn([[1, 2], [6]], Poisson(), Poisson().mle))
    [1.5, 3.0]
    """
    require_capability(summary, Summary, "a scan")
    first = summary.ss([]) if start is None else start
    alike = _in_one_order(batches, summary, columns_in(first, summary))
    return _estimates(estimator, _scan(alike, add_ss or summary.add_ss, first), "after batch")


def rolling(
    data: Iterable[X],
    summary: Summary[X, S],
    estimator: Callable[[S], T],
    *,
    window: int | Span,
    times: Iterable[Time] | None = None,
) -> Iterator[T]:
    """An estimate from each full window of consecutive items, or from each span of time.

    With ``times``, each item gives one estimate, from the items so far whose times are in
    ``(t - window, t]``. It is lazy, and holds one window. Each item is added once and removed at
    most once, so a step costs the same for any window.

    >>> from fmodel.models import Gaussian
    >>> model = Gaussian()
    >>> [theta.mean for theta in rolling([1, 1e200, 1, 3], model, model.mle, window=2)]
    [5e+199, 5e+199, 2.0]
    >>> [s.n for s in rolling([5, 6, 7], model, lambda s: s, window=10, times=[0, 9, 19])]
    [1, 2, 1]
    """
    require_capability(summary, Summary, "rolling")
    singles, empty = _singles(data, summary, summary.ss([]))
    stream, span = timed(data, singles, times, "window", window)
    statistics = _slide(stream, span, summary, empty)
    if times is not None:
        return _estimates(estimator, statistics, "from the window that ends at index")
    full = drop(whole_number("window", window) - 1, statistics)
    return _estimates(estimator, full, "from the window that starts at index")


def fading(
    data: Iterable[X],
    model: Summary[X, S],
    estimator: Callable[[S], T],
    *,
    half_life: Span,
    times: Iterable[Time] | None = None,
    start: S | None = None,
) -> Iterator[T]:
    """An estimate after each item, in which an item's weight halves with every ``half_life``.

    Age is counted in items, or with ``times`` in time. The model must be ``Scalable``, as all the
    built-in ones are. It is lazy, and holds one statistic. ``start`` resumes from a statistic,
    which counts as one item old, or as of the first of the times.

    >>> from fmodel.models import Poisson
    >>> list(fading([6, 3, 10], Poisson(), Poisson().mle, half_life=1))
    [6.0, 4.0, 7.428571428571429]
    """
    require_capability(model, Summary, "fading")
    scale_ss, add_ss = scalable(model, "fading").scale_ss, model.add_ss
    singles, first = _singles(data, model, model.ss([]) if start is None else start)
    stream, span = timed(data, singles, times, "half_life", half_life)

    def statistics(s: S, before: float | None) -> Iterator[S]:
        for index, (now, xs) in enumerate(stream):
            if before is not None and now > before:
                s = scale_ss(s, 0.5 ** ((now - before) / span))
            try:
                s, before = add_ss(s, xs), now
            except ItemError as error:
                raise error.at(index) from None
            yield s

    return _estimates(estimator, statistics(first, -1 if times is None else None), "at index")


def _estimates(estimator: Callable[[S], T], statistics: Iterator[S], where: str) -> Iterator[T]:
    """``map``, with a note of the place on any exception of the estimator."""
    for number, s in enumerate(statistics):
        try:
            estimate = estimator(s)
        except Exception as error:
            error.add_note(f"raised in estimating {where} {number}")
            raise
        yield estimate


def _in_one_order(batches: Iterable[Batch[X]], model: object, known: Names) -> Iterator[Batch[X]]:
    """The batches, each with the columns of the first that names them."""
    for batch in batches:
        items, known = bound_next(batch, model, known)
        yield items


def _singles(data: Iterable[X], model: Summary[X, S], s: S) -> tuple[Iterator[Batch[X]], S]:
    """Each item as a batch of its own, and the statistic to add them to."""
    known = columns_in(s, model)
    if not is_table(data):
        # A reader may refill one buffer for every row, and what is removed must be what was added.
        singles = ([copy(x) if isinstance(x, _MUTABLE) else x] for x in each(data))
        return _in_one_order(singles, model, known) if width_of(model) else singles, s
    table, names = bound(cast("Batch[X]", data), model, known)
    if any(map(columns_of, drop(1, nested(model)))):  # a part needs names, which a tuple lacks
        return (table[i : i + 1] for i in range(len(table))), s
    return ([x] for x in table), remembering(s, names)


def _slide(
    stream: Iterator[tuple[float, Batch[X]]], window: float, summary: Summary[X, S], s: S
) -> Iterator[S]:
    """The statistic of the window that ends at each item."""
    add_ss, remove_ss, held = summary.add_ss, summary.remove_ss, deque[tuple[float, Batch[X]]]()
    for index, (now, xs) in enumerate(stream):
        edge = now - window if type(now) is type(window) is int else horizon(now, window)
        while held and held[0][0] <= edge:
            s = remove_ss(s, held.popleft()[1])
        held.append((now, xs))
        try:
            s = add_ss(s, xs)
        except ItemError as error:
            raise error.at(index) from None
        yield s
