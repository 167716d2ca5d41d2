"""Parallel learning (Fitzgibbon, Allison and Comley, section 6): only statistics travel."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from operator import length_hint
from traceback import format_exc, format_exception
from typing import Any, Generic, TypeVar, overload

from returns.result import Result

from fmodel.core import (
    Batch,
    DataError,
    FmodelError,
    ItemError,
    Mergeable,
    Names,
    ParameterError,
    Progress,
    S,
    WorkerError,
    X,
    bound,
    fallible,
    reporter,
    require_capability,
    show,
)
from fmodel.core._batches import is_frame, is_row, is_sparse
from fmodel.core._support import whole_number

T = TypeVar("T")
Shard = TypeVar("Shard")
_READERS = ("polars", "pyarrow", "zipfile")  # their errors do not all derive from built-in ones


@dataclass(frozen=True)
class Task(Generic[S]):
    """It takes no arguments, so that no engine reads a shard as its own key."""

    name: str
    shard: Any
    mergeable: Mergeable[Any, S]
    load: Callable[[Any], Batch[Any]] | None
    columns: Names = ()
    """Those of an earlier shard, by which this one is read."""

    def __repr__(self) -> str:
        return "parallel_ss"  # Dask names a task by this, so it must not spell out the shard

    def __call__(self) -> tuple[Names, S]:
        try:
            items, names = bound(self._batch(), self.mergeable, self.columns)
            return names, self.mergeable.ss(items)
        except Exception as error:
            picklable = _Picklable(error, format_exc())
        raise _TaskError(picklable)  # with no chain of causes, which Dask would pickle

    def _batch(self) -> Any:
        try:
            return self.shard if self.load is None else self.load(self.shard)
        except Exception as error:
            reader = type(error).__module__.partition(".")[0] in _READERS
            if reader or isinstance(error, OSError | EOFError | ValueError):
                raise DataError(f"it cannot be loaded: {type(error).__name__}: {error}") from error
            raise


class _TaskError(Exception):
    """The task itself failed, and not the engine that ran it. It holds a ``_Picklable``."""


@dataclass(frozen=True)
class _Picklable:
    """An exception that survives pickling, even if its own class does not see to that."""

    error: Exception
    trace: str

    def __reduce__(self) -> tuple[object, ...]:
        error = self.error
        state = {name: kept for name, value in vars(error).items() if (kept := _pickled(value))}
        if (whole := _pickled(error)) and str(pickle.loads(whole)) == str(error):
            return _unpickled, (whole, None, state, self.trace)
        kind = next(filter(None, map(_pickled, type(error).__mro__)))
        args: list[object] = [arg if _pickled(arg) else repr(arg) for arg in error.args]
        if isinstance(error, ExceptionGroup):
            members = [_Picklable(e, "".join(format_exception(e))) for e in error.exceptions]
            args = [error.message, members]
        return _unpickled, (kind, _pickled(args), state, self.trace)


def _pickled(value: object) -> bytes | None:
    """A pickle that is known to load. Dask's cloudpickle also takes a notebook's classes."""
    for module in (pickle, sys.modules.get("cloudpickle", pickle)):
        with suppress(Exception):
            pickle.loads(data := bytes(module.dumps(value)))
            return data
    return None


def _unpickled(data: bytes, args: bytes | None, state: dict[str, bytes], trace: str) -> _Picklable:
    """From its pickle; or from its class and its ``args``, which its constructor may not take."""
    error = pickle.loads(data)
    if args is not None and issubclass(error, ExceptionGroup):
        message, members = pickle.loads(args)
        error = ExceptionGroup.__new__(error, message, [own.error for own in members])
    elif args is not None:
        error = error.__new__(error)
        error.args = tuple(pickle.loads(args))
    vars(error).update({name: pickle.loads(value) for name, value in state.items()})
    error.__cause__ = Exception(f"in the worker:\n{trace}")
    return _Picklable(error, trace)


def explained(name: str, call: Callable[[], T]) -> T:
    """Tell a bad shard from a bug in a user's function, and both from a fault of the engine."""
    try:
        return call()
    except _TaskError as failure:
        error: Exception = failure.args[0].error
    except Exception as fault:
        raise _engine_fault(name, fault) from fault
    if isinstance(error, ItemError):
        raise ItemError(error.index, f"of {name} {error.complaint}", error.column) from error
    if isinstance(error, FmodelError):
        ours = next(kind for kind in type(error).__mro__ if kind.__module__.startswith("fmodel."))
        raise ours(f"{name}: {error}") from error
    error.add_note(f"raised while a worker summarised {name}")
    raise error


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
