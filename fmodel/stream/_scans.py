"""Incremental learning (Fitzgibbon, Allison and Comley, section 3) as lazy scans."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import TypeVar

import numpy as np

from fmodel.core import AddSs, Batch, ItemError, S, Summary, X, require_capability
from fmodel.core._batches import as_items, each
from fmodel.core._support import accumulate, drop, whole_number

T = TypeVar("T")


def _scan(batches: Iterable[Batch[X]], add_ss: AddSs[X, S], start: S) -> Iterator[S]:
    def step(s: S, numbered: tuple[int, Batch[X]]) -> S:
        number, xs = numbered
        try:
            return add_ss(s, as_items(xs))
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
    return _estimates(estimator, _scan(batches, add_ss or summary.add_ss, first), "after batch")


def rolling(
    data: Iterable[X], summary: Summary[X, S], estimator: Callable[[S], T], *, window: int
) -> Iterator[T]:
    """An estimate from each full window of consecutive items.

    It is lazy, and holds one window. Each item is added once and removed at most once, so a step
    costs the same for any window.

    >>> from fmodel.models import Gaussian
    >>> model = Gaussian()
    >>> [theta.mean for theta in rolling([1, 1e200, 1, 3], model, model.mle, window=2)]
    [5e+199, 5e+199, 2.0]
    """
    require_capability(summary, Summary, "rolling")
    statistics = _slide(each(data), summary, whole_number("window", window))
    return _estimates(estimator, statistics, "from the window that starts at index")


def _estimates(estimator: Callable[[S], T], statistics: Iterator[S], where: str) -> Iterator[T]:
    """``map``, with a note of the place on any exception of the estimator."""
    for number, s in enumerate(statistics):
        try:
            estimate = estimator(s)
        except Exception as error:
            error.add_note(f"raised in estimating {where} {number}")
            raise
        yield estimate


def _slide(items: Iterator[X], summary: Summary[X, S], window: int) -> Iterator[S]:
    add_ss, remove_ss = summary.add_ss, summary.remove_ss
    held: deque[Batch[X]] = deque()
    s = summary.ss([])
    for index, x in enumerate(items):
        if index >= window:
            s = remove_ss(s, held.popleft())
        # A reader may refill one buffer for every row, and what is removed must be what was added.
        held.append(xs := [copy(x) if isinstance(x, _MUTABLE) else x])
        try:
            s = add_ss(s, xs)
        except ItemError as error:
            raise error.at(index) from None
        if index >= window - 1:
            yield s


_MUTABLE = (list, np.ndarray)
