"""The one choice of path: the exact statistic, the float form under NumPy, or compiled code.

Compiled code takes a second to load, and far longer to compile after an install, so it is kept
for large problems. The choice follows from the call's arguments alone. No clock, counter or cache
has a say in it, so the same call always takes the same path.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from fmodel._engine._float_form import FloatForm, PackedForm, worth_compiling
from fmodel._engine._stack import float_form
from fmodel.core import Batch, ModelType, S, Theta, X


@dataclass(frozen=True, eq=False)
class Path(Generic[Theta, S]):
    """Kernels if there is ``packed``; else NumPy if there is ``form``; else the statistic."""

    form: FloatForm[Theta, S] | None
    packed: PackedForm | None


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
