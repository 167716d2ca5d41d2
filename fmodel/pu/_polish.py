"""The last touches to a list of rules, made on all the rows: fewer words, and exact thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._table import (
    Column,
    Condition,
    OneOf,
    Table,
    Threshold,
    short_number,
    threshold_between,
)
from fmodel.core import Floats, Ints
from fmodel.pu._literals import Binned
from fmodel.pu._model import log_likelihoods
from fmodel.pu._rules import Body, deciders, meets
from fmodel.pu._samples import Samples


@dataclass(frozen=True)
class Decisions:
    """Rules with their verdicts, but as yet no probabilities."""

    rules: tuple[tuple[Body, bool], ...]
    otherwise: bool

    @property
    def bodies(self) -> list[Body]:
        return [body for body, _ in self.rules]

    @property
    def verdicts(self) -> list[bool]:
        return [*(verdict for _, verdict in self.rules), self.otherwise]


def simplified(decisions: Decisions, table: Table) -> Decisions:
    """Drop and merge rules and conditions, as long as no row's prediction changes."""
    holds = cache(lambda condition: np.packbits(meets([condition], table)))
    everyone = np.packbits(np.ones(len(table), np.bool_))

    def predictions(d: Decisions) -> bytes:
        said = everyone * d.otherwise
        for body, verdict in reversed(d.rules):
            met = reduce(np.bitwise_and, map(holds, body))
            said = said | met if verdict else said & ~met
        return said.tobytes()

    wanted = predictions(decisions)
    while simpler := next((d for d in _simpler(decisions) if predictions(d) == wanted), None):
        decisions = simpler
    return decisions


def _simpler(decisions: Decisions) -> Iterator[Decisions]:
    rules = decisions.rules

    def with_rule(k: int, body: Body, without: int = -1) -> Decisions:
        changed = ((body, rule[1]) if i == k else rule for i, rule in enumerate(rules))
        kept = tuple(rule for i, rule in enumerate(changed) if i != without)
        return Decisions(kept, decisions.otherwise)

    yield from (with_rule(k, (), without=k) for k in reversed(range(len(rules))))
    for k, (body, _) in enumerate(rules):
        yield from (with_rule(k, shorter) for shorter in _shorter(body))
    for (k, (a, verdict)), (j, (b, other)) in combinations(enumerate(rules), 2):
        only_a, only_b = ([c for c in x if c not in y] for x, y in ((a, b), (b, a)))
        differ_in_one = verdict == other and len(only_a) == len(only_b) == 1
        if differ_in_one and (neither := _both(~only_a[0], ~only_b[0])):
            yield with_rule(k, tuple(~neither if c == only_a[0] else c for c in a), without=j)


def _shorter(body: Body) -> Iterator[Body]:
    for j, condition in enumerate(body):
        before, after = body[:j], body[j + 1 :]
        if before or after:
            yield (*before, *after)
        if isinstance(condition, Threshold | OneOf) and condition.or_missing:
            yield (*before, replace(condition, or_missing=False), *after)
        for i, other in enumerate(after):
            if both := _both(condition, other):
                yield (*before, both, *after[:i], *after[i + 1 :])


def _both(a: Condition, b: Condition) -> OneOf | None:
    """Two sets of one column's values as one."""
    if not (isinstance(a, OneOf) and isinstance(b, OneOf) and a.column == b.column):
        return None
    negated = a.negated and b.negated
    named = sorted({*a.values, *b.values}, key=lambda x: (isinstance(x, str), x))
    values = [x for x in named if all((x in c.values) != c.negated for c in (a, b)) != negated]
    or_missing = a.or_missing and b.or_missing
    return OneOf(a.column, tuple(values), negated, or_missing) if values else None


def in_reading_order(decisions: Decisions, table: Table) -> Decisions:
    """Conditions go by column. Among neighbours with one verdict, the widest rule goes first."""
    place = {column.name: j for j, column in enumerate(table.columns)}

    def by_column(condition: Condition) -> tuple[int, bool]:
        return place[condition.column], isinstance(condition, Threshold) and not condition.above

    rules = (
        (tuple(sorted(body, key=by_column)), verdict)
        for _, run in groupby(decisions.rules, key=lambda rule: rule[1])
        for body, verdict in sorted(run, key=lambda rule: -int(meets(rule[0], table).sum()))
    )
    return Decisions(tuple(rules), decisions.otherwise)


def sharpened(
    bodies: Sequence[Body],
    rates: Floats,
    samples: Samples,
    prior: float,
    bins: Mapping[str, Binned],
) -> list[Body]:
    """Move each threshold, within the bins on either side, to where the likelihood puts it."""
    table, found = samples.table, list(bodies)
    score = log_likelihoods(np.maximum(rates, 1e-5), samples.ratio, prior)
    side = (~samples.is_marked).astype(np.int64)
    for k, body in enumerate(bodies):
        if not any(isinstance(condition, Threshold) for condition in body):
            continue
        rival = deciders([*found[:k], *found[k + 1 :]], table)
        contested = (rival >= k) & ((np.delete(rates, k) > 0.5)[rival] != (rates[k] > 0.5))
        for j, condition in enumerate(body):
            if isinstance(condition, Threshold):
                before, after = found[k][:j], found[k][j + 1 :]
                met = meets([*before, *after], table) & ~table[condition.column].missing
                rows = np.flatnonzero(contested & met)
                gains = score[k, side[rows]] - score[rival[rows] + 1, side[rows]]
                moved = _moved(condition, table, rows, gains, bins[condition.column])
                found[k] = (*before, moved, *after)
    return found


def _moved(
    threshold: Threshold, table: Table, rows: Ints, gains: Floats, bins: Binned
) -> Threshold:
    """``gains`` is what each of the rows gains from meeting the threshold."""
    column = table[threshold.column]
    values, rank = np.unique(column.values[rows], return_inverse=True)
    rising = replace(threshold, above=True)
    now = _count_below(rising, column, values)
    if not 0 < now < len(values):
        return threshold
    b = _count_below(rising, column, bins.edges)
    low = values.searchsorted(bins.edges[b - 1], "right") if b else 1
    high = values.searchsorted(bins.before[b + 1]) if b + 1 < bins.size else len(values) - 1
    cuts = np.arange(max(1, min(low, now)), min(max(high, now), len(values) - 1) + 1)
    below = np.cumsum(np.bincount(rank, gains))[cuts - 1]
    log_odds = -below if threshold.above else below
    cut = cuts[_central(log_odds)]
    # In a large table, a round number that moves a row or two is as good, and easier to read.
    near = cuts[(log_odds > log_odds.max() - 4) & (abs(cuts - cut) <= len(table) // 10_000)]
    if len(near) > 1 and values.dtype.kind == "f" and (values != np.floor(values)).any():
        span = values[[near[0] - 1, near[-1]]].tolist()
        return replace(threshold, value=short_number(*span, anywhere=True))
    low, high = values[cut - 1 : cut + 1]
    return threshold_between(
        column, low, high, above=threshold.above, or_missing=threshold.or_missing
    )


def _count_below(rising: Threshold, column: Column, values: NDArray[Any]) -> int:
    cells = replace(column, values=values, missing=np.zeros(len(values), np.bool_))
    return int((~rising.holds(cells)).sum())


def _central(log_odds: Floats) -> int:
    """The likeliest place if it stands out, and otherwise the median."""
    odds = np.exp(log_odds - log_odds.max())
    return int(
        np.argmax(odds) if odds.sum() < 4 else np.searchsorted(odds.cumsum(), odds.sum() / 2)
    )
