"""The disk cache of machine code, and the notice that compiling has begun.

numba's own cache watches only the file that holds a function, and trusts what it reads. Here a
file is named by the digest of all that went into it, and starts with the checksum of its content.
It is written whole and then renamed, so processes may share a folder.
"""

import gc
import hashlib
import logging
import pickle
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize, sigutils
from numba.core.caching import NullCache
from numba.misc.appdirs import AppDirs

from fmodel._engine.kernels._content import digest
from fmodel._engine.kernels._special import link_special

_QUIET_SECONDS = 1.5
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__


def _folders() -> list[Path]:
    """Code is read from any of these, and written to the first that allows it."""
    if chosen := vars(numba.config)["CACHE_DIR"]:
        return [Path(chosen, "fmodel")]
    users = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [Path(__file__).with_name("__pycache__"), Path(users, "fmodel")]


def writable_cache_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


class DiskCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    def _name(self, signature: Any, context: Any) -> str:
        settings = [str(getattr(numba.config, name, None)) for name in _SETTINGS]
        machine = context.codegen().magic_tuple(), _VERSIONS, settings
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        key = digest(self._function, self._function.__qualname__, self._options, arguments, machine)
        return f"{self._function.__name__.strip('<>')}-{key[:32]}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._name(sig, target_context)
        for folder in _folders():
            with suppress(Exception):  # whatever is wrong with the file, compiling mends it
                content = (folder / name).read_bytes()
                checksum, code = content[:32], content[32:]
                if checksum == hashlib.sha256(name.encode() + code).digest():
                    link_special(code)
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Dynamic globals are addresses, which hold in this process alone.
        if cres.library.has_dynamic_globals or (folder := writable_cache_folder()) is None:
            return
        name, code = self._name(sig, cres.target_context), serialize.dumps(cres._reduce())
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # the disk may be full
            try:
                draft.write_bytes(hashlib.sha256(name.encode() + code).digest() + code)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)


class _Notice:
    """Logs one line when the process has spent a while compiling. numba's lock guards it."""

    def __init__(self) -> None:
        self._seconds, self._running, self._said = 0.0, False, False

    def _say(self) -> None:
        self._said = True
        logging.getLogger("fmodel").warning(
            "fmodel is compiling its fast code, which takes some seconds. Its own code is then "
            "cached; `python -m fmodel --compile` does that ahead of time. To hide this line: "
            "logging.getLogger('fmodel').setLevel('ERROR')"
        )

    @contextmanager
    def timing(self) -> Iterator[None]:
        if self._said or self._running:
            yield
            return
        start, timer = time.monotonic(), threading.Timer(_QUIET_SECONDS - self._seconds, self._say)
        try:
            self._running = timer.daemon = True
            with suppress(RuntimeError):  # no thread can be started
                timer.start()
            yield
        finally:
            timer.cancel()
            self._seconds, self._running = self._seconds + time.monotonic() - start, False


_NOTICE = _Notice()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects that live on, and each collection would visit them all."""
    was_on = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_on:
            gc.enable()


class NoticedCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        with _NOTICE.timing(), _collector_paused():
            return super().compile_extra(func)
