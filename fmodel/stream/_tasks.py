"""One shard's work, and how a worker's error gets back to the caller as it was raised."""

import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic

from fmodel.core import Batch, DataError, FmodelError, ItemError, Mergeable, S, WorkerError
from fmodel.core._batches import as_items

_READERS = ("polars", "pyarrow", "zipfile")  # their errors do not all derive from built-in ones


@dataclass(frozen=True)
class Task(Generic[S]):
    """It takes no arguments, so that no engine reads a shard as its own key."""

    name: str
    shard: Any
    mergeable: Mergeable[Any, S]
    load: Callable[[Any], Batch[Any]] | None

    def __repr__(self) -> str:
        return "parallel_ss"  # Dask names a task by this, so it must not spell out the shard

    def __call__(self) -> S:
        try:
            return self.mergeable.ss(as_items(self._batch()))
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
        notes = getattr(error, "__notes__", [])
        if (whole := _pickled(error)) and str(pickle.loads(whole)) == str(error):
            return _unpacked, (whole, notes, self.trace)
        kind = next(filter(None, map(_pickled, type(error).__mro__)))
        args = [_pickled(arg) or pickle.dumps(repr(arg)) for arg in error.args]
        state = {name: kept for name, value in vars(error).items() if (kept := _pickled(value))}
        return _rebuilt, (kind, args, state, self.trace)


def _pickled(value: object) -> bytes | None:
    """A pickle that is known to load. Dask's cloudpickle also takes a notebook's classes."""
    for module in (pickle, sys.modules.get("cloudpickle", pickle)):
        with suppress(Exception):
            pickle.loads(data := bytes(module.dumps(value)))
            return data
    return None


def _unpacked(whole: bytes, notes: list[str], trace: str) -> _Carried:
    error = pickle.loads(whole)
    error.__notes__ = notes
    return _arrived(error, trace)


def _rebuilt(kind: bytes, args: list[bytes], state: dict[str, bytes], trace: str) -> _Carried:
    """Without its constructor, whose arguments need not be its ``args``."""
    cls = pickle.loads(kind)
    error = cls.__new__(cls)
    error.args = tuple(map(pickle.loads, args))
    vars(error).update({name: pickle.loads(value) for name, value in state.items()})
    return _arrived(error, trace)


def _arrived(error: Exception, trace: str) -> _Carried:
    error.__cause__ = Exception(f"in the worker:\n{trace}")
    return _Carried(error, trace)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Tell a bad shard from a bug in a user's function, and both from a fault of the engine."""
    try:
        yield
    except _TaskError as failure:
        error: Exception = failure.args[0].error
    except Exception as fault:
        raise _engine_fault(name, fault) from fault
    else:
        return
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
