"""Models, statistics, thetas and whatever was learned, as versioned JSON. Loading runs no code."""

from fmodel.storage._document import dumps, loads
from fmodel.storage._fields import StorageError

__all__ = ["StorageError", "dumps", "loads"]
