"""The dual test of the compiled search. Importing this loads numba.

Write ``q(s)`` for the cost of reaching cut ``s``, ``S(s)`` for the statistic of the items from
there to now, which is ``t``, and ``C`` for its cost at the mle. If, for a *rival* ``r``
and some ``mu`` from 0 to 1,

    D(mu) = C(S(s) - mu * S(r)) + q(s) - mu * q(r) - (1 - mu) * q(t) >= 0

then at every theta ``s`` is beaten by ``r`` or by ``t``, and more items cannot change that.
``D(0)`` is PELT's test; the rest is that of DUST (arXiv:2507.02467), with ``mu = λ / (1 + λ)``.
By Hölder's inequality, ``s`` is also beaten when theta is integrated out, as in the evidence.

Any ``mu`` is sound, and no family need say which is best. In terms of ``nu = mu * n(r) / n(s)``, a
Gaussian mean has ``D = D(0) + slope * nu - bend * nu / (1 - nu)``, and every regular family is
nearly Gaussian. The slope is known, so one probe gives the bend, and the next is at the peak.

A round tests all the candidates at once, in vectors: each against the one before it, or each
against one ``champion``.
"""

import math

from fmodel._engine import BOUND, COLUMNS, FIELD, FIELDS, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import subroutine
from fmodel.changepoint._kernels._columns import (
    BEFORE,
    CUT,
    EXPIRY,
    OTHER_SPARE,
    SPARE,
    STATE,
    TOTAL,
    Plan,
    above,
    absorb,
    copy,
    cost,
    row,
)
from fmodel.core import Floats

_FIRST_PROBE = 0.5
_NEAREST = 1e-9  # how near nu may come to 1, where no weight is left


@subroutine
def prune_dually(
    packed: PackedForm,
    pool: Floats,
    plan: Plan,
    start: int,
    count: int,
    t: int,
    afresh: float,
    champion: int,
) -> None:
    """Set the expiry of the beaten. ``afresh`` is ``q(t)``, and ``champion`` is a column or -1."""
    scratch = plan.scratch
    weights, probes = row(pool, SPARE, start), row(pool, OTHER_SPARE, start)
    totals, expiry = row(pool, TOTAL, start), row(pool, EXPIRY, start)
    cuts, before = row(pool, CUT, start), row(pool, BEFORE, start)
    their_totals, their_cuts = row(pool, TOTAL, scratch), row(pool, CUT, scratch)
    rest = row(pool, BEFORE, scratch)  # the rival's q, and then all of D but C
    rivals = start - 1 if champion < 0 else champion
    bar = above(afresh) + plan.slack
    tied = above(above(above(afresh)))
    for turn in range(2):
        copy(pool, TOTAL, rivals, int(champion < 0), scratch, count)
        for j in range(count):
            ratio = (t - cuts[j]) / (t - their_cuts[j])
            rivals_bar = tied if ratio < 1 else afresh  # a tie goes to the earlier
            slope = ratio * (rivals_bar - their_totals[j])
            bend = (totals[j] - bar + slope * _FIRST_PROBE - probes[j]) * (1 / _FIRST_PROBE - 1)
            peak = 1 - math.sqrt(abs(bend) / slope + _NEAREST**2)
            nu = peak if bend < math.inf else _FIRST_PROBE / 4  # no data could have that state
            nu = nu if turn else _FIRST_PROBE
            useful = (nu > 0) & (slope > 0) & (ratio != 1) & (_FIRST_PROBE * ratio < 1)
            weights[j] = -min(nu * ratio, 1.0) if useful else math.nan
            rest[j] = before[j] - bar + weights[j] * (rest[j] - rivals_bar)
        for b in range(len(packed.blocks)):
            first = STATE + packed.blocks[b, FIELD]
            means = packed.blocks[b, COLUMNS] if packed.blocks[b, SHAPE] == MOMENTS else 0
            for field in range(packed.blocks[b, FIELDS]):
                theirs = row(pool, first + field, scratch)
                for j in range(0 if 1 <= field <= means else count):
                    theirs[j] *= weights[j]
        absorb(packed.blocks, pool, start, scratch, count)
        cost(packed, pool, BOUND, scratch, count)
        for j in range(count):
            probes[j] = probe = their_totals[j]
            beaten = (probe >= 0) & (probe < math.inf)
            expiry[j] = min(expiry[j], t + plan.min_size - 1.0 if beaten else math.inf)
