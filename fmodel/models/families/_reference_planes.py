"""Planes to take from a regression's response, so that floats can see noise on a steep trend.

A residual sum of squares is what elimination leaves of the response's own, so floats lose it when
it is some 1e13 times smaller. Taking a plane from the response changes no residual, and a plane
near the fit leaves nothing large to cancel. The float form therefore holds the response less each
of a few planes, and a state's cost uses whichever varies least. Ordinary data needs only the
plane 0, which is the response itself.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import chain

import numpy as np

from fmodel.core import Floats, warn
from fmodel.models.families._calibration import Units
from fmodel.models.families._local_fits import in_feature_order, local_fits, some_rows
from fmodel.models.families._normal import moments_of, moments_state
from fmodel.models.families._triangle import diagonal
from fmodel.models.statistics import Moments, dyadics

STEEP = 1e4
"""A statistic gets a plane if its response's sd is this many times that of its residuals."""
_MOST_LOSS = 1e12
"""For a stretch's length times the ratio of its variance to its noise's. Its cost is then good to
1e-4 nats, and that of a segment four times as long to a hundredth."""
_SHORT = 100
"""A shorter stretch counts as this long, which keeps its noise well above ``EXACT_FIT``."""
_LONG_AND_EXACT = 4000
"""From this length on, one stray row at the end of an exact fit could pass for rounding."""
_CLEAR, _TERMS = 1e3, 16
"""Nearly collinear features have large terms that cancel. They count, at this discount, in a
stretch whose variance is clearly more than its noise's; in any other they are only chance."""
_MOST_PLANES = 24


def planes_for(items: Floats, intercept: bool, least: float, given: list[Floats]) -> Floats:
    """The slopes of each plane, in a row: those given, and any more that the items need.

    ``least`` is the least variance that a cost can use.
    """
    planes = [*given] or [np.zeros(items.shape[1] - 1)]
    if len(items) <= items.shape[1] or _floats_suffice(items, least):
        return np.array(planes)
    some = some_rows(items)
    ordered = in_feature_order(some)
    fits = local_fits([items] if ordered is some else [items, ordered], intercept)
    allowed = _MOST_LOSS * np.maximum(fits.noise**2, least) / np.maximum(fits.lengths, _SHORT)
    allowed[(fits.noise == 0) & (fits.lengths < _LONG_AND_EXACT)] = np.inf
    features, responses = fits.rows[:, :, :-1], fits.rows[:, :, -1]
    variances = (features**2).mean(axis=1)

    def losses(slopes: Floats) -> Floats:
        """For each stretch, a figure that is 1 or less if this plane serves it."""
        with np.errstate(over="ignore", invalid="ignore"):
            left = ((responses - features @ slopes) ** 2).mean(axis=1)
            terms = (variances * (fits.slopes - slopes) ** 2).sum(axis=1)
            cancelled = np.where(left > _CLEAR * fits.noise**2, terms / _TERMS, 0.0)
            return np.asarray(np.nan_to_num(np.maximum(left, cancelled) / allowed))

    unserved = np.min(list(map(losses, planes)), axis=0)
    while unserved.max() > 1 and len(planes) < _MOST_PLANES:
        worst = int(np.where(unserved > 1, fits.lengths, 0).argmax())
        planes.append(fits.slopes[worst])
        unserved = np.minimum(unserved, losses(planes[-1]))
        unserved[worst] = 0
    if (unserved[fits.noise > 0] > 1).any():
        warn(
            f"the response follows more than {_MOST_PLANES} slopes so closely that floating point "
            "may lose its noise, so small changes may be missed or invented; work on shorter "
            "stretches of the data, or on its differences"
        )
    if not given and len(planes) > 1 and np.min(list(map(losses, planes[1:])), 0).max() <= 1:
        del planes[0]
    return np.array(planes)


def _floats_suffice(items: Floats, least: float) -> bool:
    """Whether floats can hold even the least variance, so that there is no need to look."""
    largest = float(np.abs(items[:, -1]).max())
    return largest * largest * max(len(items), _SHORT) <= _MOST_LOSS * least


def less_planes(items: Floats, planes: Floats) -> Floats:
    """The features, and then the response less each plane."""
    if _is_plain(planes):
        return items
    return np.hstack([items[:, :-1], items[:, -1:] - items[:, :-1] @ planes.T])


def state_less_planes(s: Moments, units: Sequence[Units], planes: Floats) -> Floats:
    """The state of ``less_planes`` of the rows that a statistic summarises."""
    if _is_plain(planes):
        return moments_state(s, units)
    responses = [[*(-term for term in _terms(plane, units)), Fraction(1)] for plane in planes]
    own = Units(0.0, units[-1].scale)
    return moments_state(_with_responses(s, responses), [*units[:-1], *[own] * len(planes)])


def statistic_of(state: Floats, units: Sequence[Units], planes: Floats) -> Moments:
    """The inverse of ``state_less_planes``, through the plane that lies closest."""
    if _is_plain(planes):
        return moments_of(state, units)
    p, k = len(units) - 1, len(units) - 1 + len(planes)
    best = min(range(p, k), key=lambda column: state[diagonal(k, column)])
    kept = [*range(p), best]
    products = (diagonal(k, i) + j - i for i in kept for j in kept if i <= j)
    fields = [0, *(1 + i for i in kept), *products]
    s = moments_of(state[fields], [*units[:-1], Units(0.0, units[-1].scale)])
    return _with_responses(s, [[*_terms(planes[best - p], units), Fraction(1)]])


def _is_plain(planes: Floats) -> bool:
    return len(planes) == 1 and not planes.any()


def _terms(plane: Floats, units: Sequence[Units]) -> list[Fraction]:
    """The intercept and the slopes of a plane, in the units of the data."""
    *features, (origin, scale) = ((Fraction(unit.origin), Fraction(unit.scale)) for unit in units)
    slopes = [Fraction(b) * scale / own for b, (_, own) in zip(plane, features, strict=True)]
    return [origin - sum(b * at for b, (at, _) in zip(slopes, features, strict=True)), *slopes]


def _with_responses(s: Moments, responses: list[list[Fraction]]) -> Moments:
    """The statistic with its last column replaced by these combinations of (1, *row), exactly."""
    numerators, shift = dyadics(chain.from_iterable(responses))
    mix, size = np.array(numerators, dtype=object).reshape(len(responses), -1), s.dim + 1
    raw = np.array([[s._raw(i, j) for j in range(size)] for i in range(size)], dtype=object)
    mixed = mix @ raw
    side = mixed[:, :-1] << shift
    whole = np.block([[raw[:-1, :-1] << 2 * shift, side.T], [side, mixed @ mix.T]])
    return s._with(tuple(whole[np.triu_indices(len(whole))]), s.scale + 2 * shift, s.weighted)
