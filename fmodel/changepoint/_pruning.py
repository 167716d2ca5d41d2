"""When a search may forget a candidate.

Write ``C`` for ``-ll`` at the mle, and ``F`` for a segment's cost. Pruning rests on

    F(a + b) >= C(a) + F(b) - slack

If ``F`` is ``C``, it holds because one theta fits ``a`` and ``b`` no better than two do. If ``F``
is ``-log_evidence``, it holds because no theta that the prior averages over fits ``a`` better than
the mle. Both need an ``mle`` that truly maximises, so a user's is first tried on the data.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from fmodel._engine import (
    COST,
    EVIDENCE,
    MESSAGE,
    Block,
    FloatForm,
    Objective,
    costs_of,
    item_states,
    rows_of,
    two_part_length,
)
from fmodel.changepoint._limits import CELLS
from fmodel.core import S, Theta, X, warn
from fmodel.core._batches import Items

_TOO_SHORT_TO_TRY = 40
"""Up to this many items, it is as quick not to prune as to try a user's ``mle``."""
_LONG = 2000
"""From this many items, a search that cannot prune is slow enough to say why."""
_PLACES = 4
"""A user's ``mle`` is tried on stretches of each length from this many places."""
_OPTIMISERS_ERROR = 1e-7
"""The share by which an ``mle`` that is found numerically may miss the maximum."""


def slack_of(
    objective: Objective[X, Theta, S], xs: Items[X], form: FloatForm[Theta, S] | None, min_size: int
) -> float:
    """The least slack that is known to be enough, or ``inf`` if nothing may be pruned."""
    if form is None and objective.what == MESSAGE:
        return math.inf  # nothing is known of how a user's message length grows
    if form is None or any(block.formulas.users for block in form.blocks):
        if len(xs) <= _TOO_SHORT_TO_TRY:
            return math.inf
        if fault := next(_faults(objective, xs, min_size), None):
            if len(xs) >= _LONG:
                warn(f"{fault}. The answer is still exact, but the search takes quadratic time")
            return math.inf
    if form is None or objective.what != MESSAGE:
        return 0.0
    return sum(_message_slack(form, block) for block in form.blocks)


def _faults(objective: Objective[X, Theta, S], xs: Items[X], min_size: int) -> Iterator[str]:
    """Evidence from stretches of the series that the inequality fails.

    Each stretch's ``mle`` competes with those of its neighbours in length and in place, and with
    that of the stretch taken twice, which moves any estimate that is smoothed by a prior.
    """
    model, n = objective.model, len(xs)
    sizes = [min(min_size << power, n) for power in range((n // min_size).bit_length())]
    spans = [
        (start, start + size)
        for size in sizes
        if size <= 1024 * min_size
        for start in sorted({(n - size) * i // (_PLACES - 1) for i in range(_PLACES)})
    ]
    stats = [model.ss(xs[a:b]) for a, b in spans]
    thetas = list(map(model.mle, stats))
    fits = list(map(model.ll, stats, thetas))
    for i, ((a, b), s) in enumerate(zip(spans, stats, strict=True)):
        rivals = [
            model.mle(model.add_ss(s, xs[a:b])),
            *thetas[max(i - _PLACES, 0) : i + _PLACES + 1],
        ]
        if any(_exceeds(model.ll(s, theta), fits[i]) for theta in rivals):
            yield (
                "the model's mle does not maximise its ll (to report another estimate, keep the "
                "true mle in the model and pass estimator=)"
            )
    if objective.what == EVIDENCE:
        for (a, b), fit, other in zip(spans, fits, stats[1:], strict=False):
            if _exceeds(objective.cost(other) - fit, objective.cost(model.add_ss(other, xs[a:b]))):
                yield "the model's log_evidence is not an average of its likelihood"


def _exceeds(a: float, b: float) -> bool:
    return a > b and a - b > _OPTIMISERS_ERROR * (1 + min(abs(a), abs(b)))


def _message_slack(form: FloatForm[Theta, S], block: Block) -> float:
    """The slack that a block's message length needs.

    The nats to state theta grow with the count. They need no slack if that growth is concave, and
    it is within ``(dof - 1) / 2 * ln 2`` of a concave function.

    If the precision of theta follows the noise, a quiet segment pays more than a long and noisy
    one. The slack is then the most that theta can take: no segment is quieter than the cheapest
    single item, or longer than the series.
    """
    assert block.code is not None
    if not block.code.locations:
        return max(block.code.dof - 1, 0) / 2 * math.log(2)
    n, size, least = len(form), max(CELLS // block.width, 1), math.inf
    for start in range(0, n, size):
        part = rows_of(replace(form, blocks=(block,)), slice(start, start + size))
        states = item_states(part)
        least = costs_of(part, states, COST).min(initial=least, where=states[0] > 0)
    return two_part_length(*block.code, n, n * least) - n * least if least < math.inf else 0.0
