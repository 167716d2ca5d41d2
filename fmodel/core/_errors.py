"""Everything that fmodel raises, or returns inside a ``Failure``."""

import reprlib
import sys
import warnings

import numpy as np


class FmodelError(Exception):
    """The base of every error of this library. Its message names the cause and the cure."""


class DataError(FmodelError, ValueError):
    """The data, or a statistic of it, cannot be what the model needs."""


class ParameterError(DataError):
    """A parameter or an option is out of its range."""


class CapabilityError(FmodelError, TypeError):
    """A model lacks something that was asked of it, such as a message length."""


class LimitError(FmodelError):
    """The work would pass a stated limit, so it was refused."""


class WorkerError(FmodelError):
    """Work could not be sent to a worker, or the worker died."""


class CompileWarning(UserWarning):
    """A user's functions will not compile, so a learner takes its plain and slower path."""


class DataWarning(UserWarning):
    """The data was used, but it may not be what its owner thinks."""


class ItemError(DataError):
    """The item at ``index`` of a batch is at fault; for a row, maybe in one ``column``."""

    def __init__(self, index: int, complaint: str, column: str | None = None) -> None:
        super().__init__(index, complaint, column)
        self.index, self.complaint, self.column = index, complaint, column

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column},"
        return f"the value at index {self.index}{column} {self.complaint}"

    def at(self, index: int) -> "ItemError":
        """The same complaint about the item at another index."""
        return ItemError(index, self.complaint, self.column)


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to print an integer of thousands of digits."""
        huge = x.bit_length() > 1024
        return f"an integer of {x.bit_length():,} bits" if huge else super().repr_int(x, level)


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlist = _BRIEF.maxtuple = 12


def show(value: object) -> str:
    """A user's value as it should stand in a message: short, and without NumPy's wrapping."""
    plain = isinstance(value, np.generic) and value.dtype.kind not in "mM"
    return _BRIEF.repr(value.item() if plain and isinstance(value, np.generic) else value)


def warn(message: str) -> None:
    """Warn at the first caller outside this library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fmodel.", "returns.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
