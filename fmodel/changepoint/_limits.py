"""How much memory a search may take, and how much work it does at a time."""

import math
import time
from collections.abc import Iterator

from fmodel._engine import FloatForm
from fmodel.core import LimitError, S, Theta

MOST_BYTES = 2**31
"""The limit on each of a search's two stores: its table of last changes, and its candidates."""

CELLS = 2**16
"""The numbers that NumPy is given at a time, few enough to stay in the processor's cache."""

_PAUSE_EVERY = 0.05  # seconds
_STEP_SECONDS = 2e-4  # what a step under NumPy takes however few its items
_FIELD_SECONDS = 5e-9  # what it takes to merge and copy one field of one state
_PAIR_SECONDS = 3e-9
"""For each pair of cuts. It stands for the series, such as trends, on which little is ruled out."""
_LONGEST_LAG = 24  # a step's table grows with its square
_PROFILE_PASSES = 16  # over the series, by a typical binary segmentation


def lag_of(form: FloatForm[Theta, S], dof: int) -> int:
    """The fewest items whose cost is a useful bound. Fewer can be fitted all but exactly, and on
    them a user's ``mle`` may give a default that is no maximum."""
    columns = max(block.items.shape[1] for block in form.blocks)
    return 1 if dof <= 1 else min(dof + 1, 2 * columns + 1, _LONGEST_LAG)


def step_size(form: FloatForm[Theta, S]) -> int:
    """The items in a step under NumPy, which costs every stretch of them and every candidate."""
    state = form.seconds(0, 1) + _FIELD_SECONDS * form.width
    size = math.sqrt(_STEP_SECONDS / state + len(form) / 4)
    return math.ceil(len(form) / math.ceil(len(form) / min(size, 80)))


def numpy_seconds(sweeps: int, form: FloatForm[Theta, S]) -> float:
    """Roughly how long NumPy takes for so many sweeps; with none, for a binary segmentation."""
    n, size = len(form), step_size(form)
    if not sweeps:
        return _PROFILE_PASSES * (form.seconds(1, n) + _FIELD_SECONDS * form.width * n)
    states = n * (size + n / size) / 2
    merging = _FIELD_SECONDS * form.width * states + _PAIR_SECONDS * n * n / 2
    return sweeps * (form.seconds(5 * n / size, states) + merging)


def require_memory(size: int, purpose: str, cure: str) -> None:
    if size > MOST_BYTES:
        raise LimitError(
            f"{purpose} needs {size / 2**30:,.1f} GiB, and the limit is "
            f"{MOST_BYTES / 2**30:g} GiB; {cure}"
        )


def budgets(width: int) -> Iterator[int]:
    """How many states each call of a kernel may cost, so that Ctrl-C and progress are prompt.

    A cost takes anything from a nanosecond up, so the budget starts small and follows the clock.
    """
    states = max(2**15 // width, 1)
    while True:
        started = time.perf_counter()
        yield states
        quick = time.perf_counter() - started < _PAUSE_EVERY
        states = min(2 * states, 2**22) if quick else max(states // 2, 1)
