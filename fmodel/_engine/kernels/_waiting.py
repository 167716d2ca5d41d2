"""What goes on around compiling: a notice, a pause in garbage collection, and a wait to fork."""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

_QUIET_SECONDS = 1.5

if sys.platform != "win32":
    # A child has only the thread that forked, so a lock that another thread held is never freed.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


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


class NoticedCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        with _NOTICE.timing(), _collector_paused():
            return super().compile_extra(func)
