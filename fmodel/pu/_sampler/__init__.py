"""The compiled Markov chain: start one, advance it, and read its list. Importing loads numba."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Floats, Ints
from fmodel.pu._model import COLUMN_WEIGHT, CodedList, Density
from fmodel.pu._sampler._moves import take_steps
from fmodel.pu._sampler._state import (
    Chain,
    ChainRule,
    Grade,
    RowSets,
    Status,
    UrnForm,
    Urns,
    records,
)
from fmodel.pu._space import Space, Words


def start_chain(
    space: Space,
    density: Density,
    start: CodedList,
    log_likelihoods: Floats,
    prior: float,
    rng: np.random.Generator,
) -> Chain:
    """``log_likelihoods`` gives, for each grade, that of a marked row and that of another."""
    copied = ("one_more", "ratio", "free_prior", "free_grades")
    status = records(Status, 1, **{name: getattr(density, name) for name in copied})[0]
    status.n_rules, status.prior = len(start.rules), prior
    status.random = rng.integers(2**64, dtype=np.uint64)
    slots = density.max_rules + 1
    rules = records(ChainRule, slots, grade=start.otherwise)
    covers = ~np.zeros((slots, len(space.active)), np.uint64)
    for rule, cover, (body, grade) in zip(rules, covers, start.rules, strict=False):
        rule.length, rule.grade, rule.literals[: len(body)] = len(body), grade, body
        cover &= np.bitwise_and.reduce(space.truth[list(body)])
    marked, other = log_likelihoods.T
    return Chain(
        status=status,
        order=np.arange(slots),
        rules=rules,
        grades=records(Grade, len(marked), rate=density.rates, marked=marked, other=other),
        rows=RowSets(
            space.split, space.active, space.bins, space.truth, covers, space.active.copy()
        ),
        urns=_urns(space, density, start),
        spans=space.spans,
        gains=np.zeros(max(space.bins.max(), space.spans.max()) + 1),
        odds=np.zeros(len(space.form)),
        grade_odds=np.zeros(len(marked)),
    )


def _urns(space: Space, density: Density, start: CodedList) -> Urns:
    def filled(balls: Floats, draws: Ints | list[int]) -> Floats:
        return balls + np.bincount(np.array(draws, np.int64), minlength=len(balls))

    size, columns = len(space.tag), len(space.domain)
    domain = size + space.domain[space.column]  # the domains' counts follow the tags'
    used = space.form[[literal for body in start.bodies for literal in body]]
    empty = np.repeat([0.0, 1.0], [size, columns])
    return Urns(
        lengths=filled(density.length_weights, list(map(len, start.bodies))),
        grades=filled(density.grade_weights, start.grades),
        columns=filled(np.full(columns, COLUMN_WEIGHT), space.column[used]),
        uses=filled(empty, np.concatenate([space.tag[used], domain[used]])),
        forms=records(
            UrnForm,
            size,
            first=space.first_literal[:-1],
            stop=space.first_literal[1:],
            weight=space.weight,
            column=space.column,
            tag=space.tag,
            domain=domain,
        ),
        form_of=space.form,
        first_form=space.first_form,
    )


def advance(chain: Chain, beta: float, steps: int) -> float:
    """Take some steps at the inverse temperature ``beta``, and return the log-likelihood."""
    with np.errstate(over="ignore"):  # the generator's integers wrap, which plain NumPy reports
        return take_steps(chain, beta, steps)


def current_list(chain: Chain) -> CodedList:
    rules = cast("NDArray[np.void]", chain.rules)[chain.order[: chain.status.n_rules + 1]]
    fields = (rules[name].tolist() for name in ("literals", "length", "grade"))
    *coded, last = (
        (tuple(body[:length]), grade) for body, length, grade in zip(*fields, strict=True)
    )
    return CodedList(tuple(coded), last[1])


def current_covers(chain: Chain) -> Words:
    """For each rule but the last, the rows that meet it, whether or not they are active."""
    return chain.rows.covers[chain.order[: chain.status.n_rules]]
