"""numba's disk cache, under names that change with the package's source.

numba watches only the file that holds a function, and not the files of what the function calls. So
the name of each cached function ends in a digest of every file of the package.
"""

import hashlib
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


_DIGEST = hashlib.sha256(b"\0".join(_sources(files("fmodel")))).hexdigest()[:16]


def cached(jit: Callable[..., Any], function: Any) -> Any:
    """The function under one of numba's decorators, with its machine code kept on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # there is nowhere to write
        return jit(cache=False)(function)


def writable_cache_folder() -> Path | None:
    """The folder under which numba keeps the package's machine code, if it keeps any."""
    probe = cached(numba.njit, lambda: None)
    if numba.config.DISABLE_JIT or probe.stats.cache_path is None:
        return None
    folder = Path(probe.stats.cache_path)
    return folder.parents[2] if folder.name == "__pycache__" else folder.parent
