"""Parallel learning (Fitzgibbon, Allison and Comley, section 6): only statistics travel.

It is here, and not in ``fmodel.stream``, because EM over shards is built on it too.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import length_hint
from typing import Any, Generic, TypeVar, overload

from returns.result import Result

from fmodel.core import (
    Batch,
    DataError,
    FmodelError,
    ItemError,
    Mergeable,
    ParameterError,
    Progress,
    S,
    WorkerError,
    X,
    fallible,
    reporter,
    require_capability,
    show,
)
from fmodel.core._batches import as_items, is_frame, is_row
from fmodel.core._support import whole_number

Shard = TypeVar("Shard")

_NOTE = "raised while a worker summarised"
_READERS = ("polars", "pyarrow", "zipfile")  # their errors do not all derive from built-in ones


@dataclass(frozen=True)
class _Task(Generic[S]):
    """One shard's work. It takes no arguments, so that no engine reads a shard as its own key."""

    name: str
    shard: Any
    mergeable: Mergeable[Any, S]
    load: Callable[[Any], Batch[Any]] | None

    def __call__(self) -> S:
        try:
            return self.mergeable.ss(as_items(self._batch()))
        except Exception as error:
            error.add_note(f"{_NOTE} {self.name}")
            raise

    def _batch(self) -> Any:
        try:
            return self.shard if self.load is None else self.load(self.shard)
        except Exception as error:
            reader = type(error).__module__.partition(".")[0] in _READERS
            if reader or isinstance(error, OSError | EOFError | ValueError):
                raise DataError(f"it cannot be loaded: {type(error).__name__}: {error}") from error
            raise


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Tell a bad shard from a bug in a user's function, and both from a fault of the engine."""
    try:
        yield
    except Exception as error:
        if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
            raise _engine_fault(name, error) from error
        if not isinstance(error, FmodelError):
            raise
        if isinstance(error, ItemError):
            raise ItemError(error.index, f"of {name} {error.complaint}", error.column) from error
        ours = next(kind for kind in type(error).__mro__ if kind.__module__.startswith("fmodel."))
        raise ours(f"{name}: {error}") from error


def _engine_fault(name: str, error: Exception) -> WorkerError:
    cause = f"{type(error).__name__}: {error}"
    if "pickl" in cause.lower() or "serializ" in cause.lower():
        return WorkerError(
            f"the model, the loader or {name} cannot be pickled to go to a worker ({cause}); "
            "define their functions with def at the top level of a module, not as lambdas or "
            "inside functions, or use a ThreadPoolExecutor"
        )
    return WorkerError(
        f"the executor failed before {name} was done ({cause}); nothing was merged into a result, "
        "so run it again on a live executor, with smaller shards if a worker ran out of memory"
    )


def _in_order(
    tasks: Iterable[_Task[S]], executor: Executor, in_flight: int
) -> Generator[S, None, None]:
    """The tasks' results in their order, since a merge need not commute."""
    pending: deque[tuple[str, Future[S]]] = deque()

    def oldest() -> S:
        name, future = pending.popleft()
        with _explained(name):
            return future.result()

    try:
        for task in tasks:
            with _explained(task.name):
                pending.append((task.name, executor.submit(task)))
            if len(pending) == in_flight:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _, future in pending:
            future.cancel()


def require_several(shards: object) -> None:
    """A path or a frame can be iterated too, but not as shards."""
    if isinstance(shards, str | os.PathLike) or is_frame(shards):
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
        progress: Told the shards done, and their number if that is known.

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
        tasks = (_Task(_name(i, shard), shard, mergeable, load) for i, shard in enumerate(shards))
        tell, total, s = reporter(progress), length_hint(shards), mergeable.ss([])
        with closing(_in_order(tasks, executor, limit)) as parts:
            for done, part in enumerate(parts, 1):
                s = mergeable.merge_ss(s, part)
                tell(done, max(done, total))
        return s

    return merged()
