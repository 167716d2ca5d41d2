"""The pruning tests of the compiled search. Importing this loads numba.

Write ``q(s)`` for the cost of reaching cut ``s``, ``S(s)`` for the statistic of the items from
there to now, which is ``t``, and ``C`` for its cost at the mle. If, for an earlier *rival* ``r``
and some ``mu`` from 0 to 1,

    D(mu) = C(S(s) - mu * S(r)) + q(s) - mu * q(r) - (1 - mu) * q(t) >= 0

then at every theta ``s`` is beaten by ``r`` or by ``t``, and more items cannot change that.
``D(0)`` is PELT's test; the rest is that of DUST (arXiv:2507.02467), with ``mu = λ / (1 + λ)``.

Any ``mu`` is sound, and no family need say which is best. In terms of ``nu = mu * n(r) / n(s)``, a
Gaussian mean has ``D = D(0) + slope * nu - bend * nu / (1 - nu)``, and every regular family is
nearly Gaussian. The slope is known, so one probe gives the bend, and the next is at the peak.

A round tests all the candidates at once, in vectors: each against the one before it, or each
against one ``champion``.
"""

import math

from fmodel._engine import BOUND, FIELD, FINEST, MESSAGE, ROUNDING, PackedForm
from fmodel._engine.kernels import inline, span, unsigned
from fmodel.changepoint._kernels._columns import blend, borrowing, cost_each
from fmodel.changepoint._kernels._pool import BEFORE, CUT, EXPIRY, Pool, Rules
from fmodel.core import Floats

_FIRST_PROBE = 0.5
_NEAREST = 1e-9  # how near nu may come to 1, where no weight is left


@inline
def above(cost: float) -> float:
    """The most that ties with this cost."""
    return cost + (FINEST + ROUNDING * abs(cost))


@inline
def _rival(s: int, champion: int) -> int:
    return s - unsigned(1) if champion < 0 else unsigned(champion)


@inline
def _ratio(stack: Floats, t: int, s: int, champion: int) -> float:
    """``n(s) / n(r)``."""
    return float((t - stack[CUT, s]) / (t - stack[CUT, _rival(s, champion)]))


@inline
def _handicap(packed: PackedForm, stack: Floats, s: int, champion: int) -> float:
    """The most that the rival will pay beyond ``s`` to state theta, for having more items."""
    nats = 0.0
    for b in range(len(packed.blocks)):
        own, theirs = (
            stack[packed.blocks[b, FIELD], s],
            stack[packed.blocks[b, FIELD], _rival(s, champion)],
        )
        if theirs > own:
            nats += packed.codes[b, 0] / 2 * math.log(theirs / own)
    return nats


@inline
def _probe(
    packed: PackedForm, pool: Pool, rules: Rules, start: int, stop: int, fresh: float, champion: int
) -> None:
    """``pool.probes`` = ``D(mu)``, at ``mu = -pool.weights``."""
    stack, scratch, probes = pool.stack, pool.scratch, pool.probes
    for field in range(packed.width):
        for s in span(start, stop):
            scratch[field, s] = stack[field, _rival(s, champion)]
    blend(packed, stack, start, stop, pool.weights, scratch)
    cost_each(packed, scratch, start, stop, BOUND, probes, pool.spare)
    for s in span(start, stop):
        lead = stack[BEFORE, _rival(s, champion)] + rules.slack - fresh
        lead -= 2 * (above(fresh) - fresh)  # a tie goes to the rival, which is the earlier
        probes[s] += stack[BEFORE, s] - fresh + pool.weights[s] * lead
    if rules.what == MESSAGE:
        for s in span(start, stop):
            probes[s] += pool.weights[s] * _handicap(packed, stack, s, champion)


@inline
def _first_weights(
    pool: Pool, rules: Rules, start: int, stop: int, t: int, fresh: float, champion: int
) -> None:
    """A weight of NaN skips the probe: the candidate is doomed, or its rival is of no use."""
    for s in span(start, stop):
        ratio, rising = (
            _ratio(pool.stack, t, s, champion),
            pool.totals[_rival(s, champion)] + rules.slack < fresh,
        )
        hopeful = (pool.stack[EXPIRY, s] == math.inf) & rising & (ratio < 1)
        pool.weights[s] = -_FIRST_PROBE * ratio if hopeful else math.nan


@inline
def _next_weights(
    pool: Pool, rules: Rules, start: int, stop: int, fresh: float, champion: int
) -> None:
    """Move each weight to the peak of the Gaussian ``D`` that passes through the first probe."""
    totals, probes, weights = pool.totals, pool.probes, pool.weights
    for s in span(start, stop):
        ratio = weights[s] / -_FIRST_PROBE
        slope = ratio * (fresh - rules.slack - totals[_rival(s, champion)])
        bend = (totals[s] - fresh + slope * _FIRST_PROBE - probes[s]) * (1 / _FIRST_PROBE - 1)
        peak = 1 - math.sqrt(abs(bend) / slope + _NEAREST**2)
        nu = peak if bend < math.inf else _FIRST_PROBE / 4  # it went past what any data could have
        weights[s] = -nu * ratio if (nu > 0) & ~(probes[s] >= 0) else math.nan


@inline
def _doom(stack: Floats, s: int, beaten: bool, t: int, min_size: int) -> None:
    """A beaten candidate must stay until the segment that starts at ``t`` is long enough."""
    stack[EXPIRY, s] = min(stack[EXPIRY, s], t + min_size - 1.0 if beaten else math.inf)


@inline
def prune_plainly(pool: Pool, rules: Rules, start: int, stop: int, t: int, fresh: float) -> None:
    """PELT's test. ``fresh`` is ``q(t)``, and ``pool.totals`` holds ``q(s) + C(S(s))``."""
    for s in span(start, stop):
        _doom(pool.stack, s, pool.totals[s] > fresh, t, rules.min_size)


@borrowing
def prune_dually(
    packed: PackedForm,
    pool: Pool,
    rules: Rules,
    start: int,
    stop: int,
    t: int,
    fresh: float,
    champion: int,
) -> None:
    """The dual test, for all the candidates but the first, which has no rival."""
    probes, start = pool.probes, start + 1
    for turn in range(2):
        if turn == 0:
            _first_weights(pool, rules, start, stop, t, fresh, champion)
        else:
            _next_weights(pool, rules, start, stop, fresh, champion)
        _probe(packed, pool, rules, start, stop, fresh, champion)
        for s in span(start, stop):
            _doom(pool.stack, s, (probes[s] >= 0) & (probes[s] < math.inf), t, rules.min_size)
