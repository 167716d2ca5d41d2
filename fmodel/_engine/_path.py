"""The one choice of path: the exact statistic, the float form under NumPy, or compiled code.

Compiled code takes a second to load, and far longer to compile after an install, so it is kept
for large problems. The choice follows from the call's arguments alone. No clock, counter or cache
has a say in it, so the same call always takes the same path.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from fmodel._engine._float_form import FloatForm, PackedForm
from fmodel._engine._stack import float_form
from fmodel.core import Batch, ModelType, S, Theta, X

_LONGEST_UNCOMPILED = 0.25  # seconds


@dataclass(frozen=True, eq=False)
class Path(Generic[Theta, S]):
    """Kernels if there is ``packed``; else NumPy if there is ``form``; else the statistic."""

    form: FloatForm[Theta, S] | None
    packed: PackedForm | None


def worth_compiling(numpy_seconds: float) -> bool:
    """Whether to compile, given a rough figure for this call's time without compiled code."""
    disabled = os.environ.get("NUMBA_DISABLE_JIT", "0").strip() not in ("", "0")
    return numpy_seconds > _LONGEST_UNCOMPILED and not disabled


def choose_path(
    model: ModelType[X, Theta, S],
    xs: Batch[X],
    what: int,
    numpy_seconds: Callable[[FloatForm[Theta, S]], float],
) -> Path[Theta, S]:
    """The path for computing ``what`` of many parts of the data."""
    form = float_form(model, xs)
    if form is None or not form.has(what):
        return Path(None, None)
    return Path(form, form.packed(what) if worth_compiling(numpy_seconds(form)) else None)
