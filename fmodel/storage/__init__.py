"""Versioned JSON for built-in statistics and thetas, and for rule sets. Loading runs no code."""

from fmodel.storage._document import dumps, loads
from fmodel.storage._shapes import StorageError

__all__ = ["StorageError", "dumps", "loads"]
