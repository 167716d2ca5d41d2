"""One shard's work, and how a worker's error gets back to the caller as it was raised."""

import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fmodel.core import (
    Batch,
    DataError,
    FmodelError,
    ItemError,
    Mergeable,
    Names,
    S,
    WorkerError,
    bound,
)

T = TypeVar("T")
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
            carried = _Carried(error, traceback.format_exc())
        raise _TaskError(carried)  # with no chain of causes, which Dask would pickle

    def _batch(self) -> Any:
        try:
            return self.shard if self.load is None else self.load(self.shard)
        except Exception as error:
            reader = type(error).__module__.partition(".")[0] in _READERS
            if reader or isinstance(error, OSError | EOFError | ValueError):
                raise DataError(f"it cannot be loaded: {type(error).__name__}: {error}") from error
            raise


class _TaskError(Exception):
    """The task itself failed, and not the engine that ran it. It holds a ``_Carried``."""


@dataclass(frozen=True)
class _Carried:
    """An exception that survives pickling, even if its own class does not see to that."""

    error: Exception
    trace: str

    def __reduce__(self) -> tuple[object, ...]:
        error = self.error
        state = {name: kept for name, value in vars(error).items() if (kept := _pickled(value))}
        if (whole := _pickled(error)) and str(pickle.loads(whole)) == str(error):
            return _arrived, (whole, None, state, self.trace)
        kind = next(filter(None, map(_pickled, type(error).__mro__)))
        args: list[object] = [arg if _pickled(arg) else repr(arg) for arg in error.args]
        if isinstance(error, ExceptionGroup):
            members = [
                _Carried(e, "".join(traceback.format_exception(e))) for e in error.exceptions
            ]
            args = [error.message, members]
        return _arrived, (kind, _pickled(args), state, self.trace)


def _pickled(value: object) -> bytes | None:
    """A pickle that is known to load. Dask's cloudpickle also takes a notebook's classes."""
    for module in (pickle, sys.modules.get("cloudpickle", pickle)):
        with suppress(Exception):
            pickle.loads(data := bytes(module.dumps(value)))
            return data
    return None


def _arrived(data: bytes, args: bytes | None, state: dict[str, bytes], trace: str) -> _Carried:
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
    return _Carried(error, trace)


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
