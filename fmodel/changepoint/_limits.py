"""How much memory a search may take, and how long compiled code may run without a pause."""

import time

from fmodel.core import LimitError

MOST_BYTES = 2**31
"""The limit on each of a search's two stores: its table of last changes, and its candidates."""

_PAUSE_EVERY = 0.05  # seconds


def require_memory(size: int, purpose: str, cure: str) -> None:
    if size > MOST_BYTES:
        raise LimitError(
            f"{purpose} needs {size / 2**30:,.1f} GiB, and the limit is "
            f"{MOST_BYTES / 2**30:g} GiB; {cure}"
        )


class Budget:
    """How many states one call of a kernel may cost, so that Ctrl-C and progress are prompt.

    A cost takes anything from a nanosecond up, so the budget starts small and follows the clock.
    """

    def __init__(self, width: int) -> None:
        self._states, self._started = max(2**15 // width, 1), 0.0

    def __enter__(self) -> int:
        self._started = time.perf_counter()
        return self._states

    def __exit__(self, *_: object) -> None:
        quick = time.perf_counter() - self._started < _PAUSE_EVERY
        self._states = min(2 * self._states, 2**22) if quick else max(self._states // 2, 1)
