"""The moments of single numbers, with a short cut for the one-item updates of a stream."""

from dataclasses import dataclass

from fmodel.core import Batch, Floats, Real, Theta
from fmodel.core._batches import reals
from fmodel.models.families._family import CodedFamily
from fmodel.models.statistics import Moments, no_moments

_EMPTY = no_moments(1)


@dataclass(frozen=True)
class ScalarMomentsFamily(CodedFamily[Real, Theta, Moments]):
    """The base of ``Gaussian`` and ``GaussianMean``."""

    @property
    def _empty(self) -> Moments:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        return reals(xs)

    def add_ss(self, s: Moments, xs: Batch[Real], /) -> Moments:
        return _step(s, xs, 1) or super().add_ss(s, xs)

    def remove_ss(self, s: Moments, xs: Batch[Real], /) -> Moments:
        return _step(s, xs, -1) or super().remove_ss(s, xs)

    def _own(self, s: Moments) -> Moments:
        return s if type(s) is Moments and len(s.numerators) == 3 else super()._own(s)

    @staticmethod
    def _squares(s: Moments, mean: float) -> tuple[int, int]:
        """The sum of ``(x - mean) ** 2``, as a fraction."""
        n, total, squares = s.numerators
        a, b = mean.as_integer_ratio()
        top = (squares * b - 2 * a * total) * b + a * a * n
        return top if top > s._rounding(a * a * n, b * b) else 0, b * b << s.scale


def _step(s: Moments, xs: object, sign: int) -> Moments | None:
    """Add or remove one plain number. Anything else, errors included, is left to the long way."""
    if not (isinstance(xs, (list, tuple)) and len(xs) == 1 and type(s) is Moments):
        return None
    if not isinstance(x := xs[0], (float, int)):
        return None
    try:
        top, bottom = float(x).as_integer_ratio()
        n, total, squares = s.numerators
    except (ValueError, OverflowError):
        return None
    scale, bits = s.scale, bottom.bit_length() - 1
    if (short := 2 * bits - scale) > 0:
        n, total, squares, scale = n << short, total << short, squares << short, scale + short
    signed = sign * top
    n += sign << scale
    total += signed << scale - bits
    squares += signed * top << scale - 2 * bits
    if sign < 0 and (n <= 1 << scale or n * squares < total * total):
        return None
    return Moments((n, total, squares), scale, s.weighted)
