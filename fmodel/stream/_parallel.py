"""Parallel learning (Fitzgibbon, Allison and Comley, section 6): only statistics travel."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from operator import length_hint
from traceback import format_exception
from typing import Any, Generic, NoReturn, TypeVar, overload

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

    def __call__(self) -> "tuple[Names, S] | _Failure":
        try:
            items, names = bound(self._batch(), self.mergeable, self.columns)
            return names, self.mergeable.ss(items)
        except Exception as error:
            return _Failure(error)

    def _batch(self) -> Any:
        try:
            return self.shard if self.load is None else self.load(self.shard)
        except Exception as error:
            reader = type(error).__module__.partition(".")[0] in _READERS
            if reader or isinstance(error, OSError | EOFError | ValueError):
                raise DataError(f"it cannot be loaded: {type(error).__name__}: {error}") from error
            raise


@dataclass(frozen=True)
class _Failure:
    """A task's exception as a value, so that whatever a future raises is a fault of the engine.

    It survives pickling, even if the exception's own class does not see to that.
    """

    error: Exception

    def __reduce__(self) -> tuple[object, ...]:
        error, trace = self.error, "".join(format_exception(self.error))
        state = {name: kept for name, value in vars(error).items() if (kept := _pickled(value))}
        if (whole := _pickled(error)) and str(pickle.loads(whole)) == str(error):
            return _unpickled, (whole, None, state, trace)
        kind = next(filter(None, map(_pickled, type(error).__mro__)))
        args: list[object] = [arg if _pickled(arg) else repr(arg) for arg in error.args]
        if isinstance(error, ExceptionGroup):
            args = [error.message, list(map(_Failure, error.exceptions))]
        return _unpickled, (kind, _pickled(args), state, trace)


def _pickled(value: object) -> bytes | None:
    """A pickle that is known to load. Dask's cloudpickle also takes a notebook's classes."""
    for module in (pickle, sys.modules.get("cloudpickle", pickle)):
        with suppress(Exception):
            pickle.loads(data := bytes(module.dumps(value)))
            return data
    return None


def _unpickled(data: bytes, args: bytes | None, state: dict[str, bytes], trace: str) -> _Failure:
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
    return _Failure(error)


def _raise_from(name: str, error: Exception) -> NoReturn:
    """A bad shard is an error of ours. A bug in a user's function is raised as it is."""
    if isinstance(error, ItemError):
        raise ItemError(error.index, f"of {name} {error.complaint}", error.column) from error
    if isinstance(error, FmodelError):
        ours = next(kind for kind in type(error).__mro__ if kind.__module__.startswith("fmodel."))
        raise ours(f"{name}: {error}") from error
    error.add_note(f"raised while a worker summarised {name}")
    raise error


@contextmanager
def _engine_faults(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if "pickl" in cause.lower() or "serializ" in cause.lower():
            raise WorkerError(
                f"the model, the loader or {name} cannot be pickled to go to a worker ({cause}); "
                "define their functions with def at the top level of a module, not as lambdas or "
                "inside functions, or use a ThreadPoolExecutor"
            ) from error
        raise WorkerError(
            f"the executor failed before {name} was done ({cause}); nothing was merged into a "
            "result, so run it again on a live executor, with smaller shards if a worker ran out "
            "of memory"
        ) from error


def _merged(
    tasks: Iterator[Task[S]], executor: Executor, in_flight: int, s: S, done: Callable[[int], None]
) -> S:
    """The tasks' statistics, merged in their order, since a merge need not commute."""
    pending: deque[tuple[Task[S], Future[tuple[Names, S] | _Failure]]] = deque()
    columns = Names()
    try:
        for number in count(1):
            for task in islice(tasks, in_flight - len(pending)):
                with _engine_faults(task.name):
                    pending.append((own := replace(task, columns=columns), executor.submit(own)))
            if not pending:
                break
            task, future = pending.popleft()
            with _engine_faults(task.name):
                outcome = future.result()
                early = task.columns != columns  # it left before the first names were known
                if early and (isinstance(outcome, _Failure) or outcome[0] not in ((), columns)):
                    outcome = executor.submit(replace(task, columns=columns)).result()
            if isinstance(outcome, _Failure):
                _raise_from(task.name, outcome.error)
            columns, s = columns or outcome[0], task.mergeable.merge_ss(s, outcome[1])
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
@fallible
def parallel_ss(
    shards: Iterable[object],
    mergeable: Mergeable[X, S],
    *,
    executor: Executor,
    load: Callable[[Any], Batch[X]] | None = None,
    in_flight: int | None = None,
    progress: Progress | None = None,
) -> S:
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
