"""Parallel learning (Fitzgibbon, Allison and Comley, section 6): only statistics travel."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from itertools import count, islice
from operator import length_hint
from typing import Any, TypeVar, overload

from returns.result import Result

from fmodel.core import (
    Batch,
    DataError,
    FmodelError,
    Mergeable,
    Names,
    ParameterError,
    Progress,
    S,
    X,
    fallible,
    reporter,
    require_capability,
    show,
)
from fmodel.core._batches import is_frame, is_row, is_sparse
from fmodel.core._support import whole_number
from fmodel.stream._tasks import Task, explained

Shard = TypeVar("Shard")


def _merged(
    tasks: Iterable[Task[S]], executor: Executor, in_flight: int, s: S, done: Callable[[int], None]
) -> S:
    """The tasks' statistics, merged in their order, since a merge need not commute."""
    pending: deque[tuple[Task[S], Future[tuple[Names, S]]]] = deque()
    waiting, columns = iter(tasks), Names()

    def sent(task: Task[S]) -> tuple[Task[S], Future[tuple[Names, S]]]:
        task = replace(task, columns=columns)
        return task, explained(task.name, partial(executor.submit, task))

    try:
        for number in count(1):
            pending.extend(map(sent, islice(waiting, in_flight - len(pending))))
            if not pending:
                break
            task, future = pending.popleft()
            early = task.columns != columns  # it left before the first table's names were known
            if early and (future.exception() or future.result()[0] not in ((), columns)):
                task, future = sent(task)
            names, part = explained(task.name, future.result)
            columns, s = columns or names, task.mergeable.merge_ss(s, part)
            done(number)
    finally:
        for _, future in pending:
            future.cancel()
    return s


def require_several(shards: object) -> None:
    """A path, a frame or a sparse matrix can be iterated too, but not as shards."""
    if isinstance(shards, str | os.PathLike) or is_frame(shards) or is_sparse(shards):
        raise DataError(f"shards must be a list of shards, not one {type(shards).__name__}")


def _name(number: int, shard: object) -> str:
    if isinstance(shard, str | os.PathLike):
        return f"shard {number} ({os.fspath(shard)})"
    return f"shard {number}" if is_row(shard) else f"shard {number} ({show(shard)})"


@overload
def parallel_ss(
    shards: Iterable[Batch[X]],
    mergeable: Mergeable[X, S],
    *,
    executor: Executor,
    load: None = None,
    in_flight: int | None = None,
    progress: Progress | None = None,
) -> Result[S, FmodelError]: ...
@overload
def parallel_ss(
    shards: Iterable[Shard],
    mergeable: Mergeable[X, S],
    *,
    executor: Executor,
    load: Callable[[Shard], Batch[X]],
    in_flight: int | None = None,
    progress: Progress | None = None,
) -> Result[S, FmodelError]: ...
def parallel_ss(
    shards: Iterable[object],
    mergeable: Mergeable[X, S],
    *,
    executor: Executor,
    load: Callable[[Any], Batch[X]] | None = None,
    in_flight: int | None = None,
    progress: Progress | None = None,
) -> Result[S, FmodelError]:
    """The statistic of all the shards, each summarised by a worker. It is never a partial one.

    Args:
        shards: The batches; or, with ``load``, whatever names them. It may be a lazy iterable.
        mergeable: The model. For a built-in one the result equals the serial statistic exactly.
        executor: Threads, processes, or Dask's ``client.get_executor(pure=False)``.
        load: Run by the worker, to turn a shard into its batch, so that the data never travels.
        in_flight: The most shards that are out at once; by default twice the local cores, and at
            least 8. On a cluster, give at least twice its number of threads.
        progress: Called with the number of shards done, and their total if that is known.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> with ThreadPoolExecutor(2) as pool:
    ...     s = run(parallel_ss([[1, 2], [], [6]], Poisson(), executor=pool))
    >>> s == Poisson().ss([1, 2, 6])
    True
    """

    @fallible
    def merged() -> S:
        require_capability(mergeable, Mergeable, "parallel_ss")
        require_several(shards)
        if isinstance(executor, type) or not hasattr(executor, "submit"):
            raise ParameterError(
                f"executor must be a running Executor, such as ThreadPoolExecutor(), "
                f"not {show(executor)}"
            )
        default = max(8, 2 * (os.cpu_count() or 1))
        limit = whole_number("in_flight", default if in_flight is None else in_flight)
        tasks = (Task(_name(i, shard), shard, mergeable, load) for i, shard in enumerate(shards))
        report, total = reporter(progress), length_hint(shards)
        return _merged(tasks, executor, limit, mergeable.ss([]), lambda n: report(n, max(n, total)))

    return merged()
