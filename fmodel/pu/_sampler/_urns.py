"""Compiled: the prior on lists of rules, as Pólya urns, so that rules resemble each other."""

from fmodel.core import Floats, Ints
from fmodel.pu._sampler._bits import below, lean, uniform
from fmodel.pu._state import Chain, Space, Target, Words


@lean
def use_literal(space: Space, chain: Chain, literal: int, times: int) -> None:
    form = space.form[literal]
    chain.column_uses[space.column[form]] += times
    chain.column_uses[-1] += times
    chain.tag_uses[space.tag[form]] += times
    chain.domain_uses[space.domain[space.column[form]]] += times


@lean
def use_rule(space: Space, chain: Chain, k: int, times: int) -> None:
    """Put a rule's literals and grade into the urns, or take them out."""
    chain.grade_uses[chain.grade[k]] += times
    for j in range(chain.length[k]):
        use_literal(space, chain, chain.literals[k, j], times)


@lean
def column_share(space: Space, target: Target, chain: Chain, column: int) -> float:
    balls = target.column_weight / len(space.domain) + chain.column_uses[column]
    return float(balls / (target.column_weight + chain.column_uses[-1]))


@lean
def form_share(space: Space, target: Target, chain: Chain, form: int) -> float:
    balls = target.form_weight * space.weight[form] + chain.tag_uses[space.tag[form]]
    return float(balls / (target.form_weight + chain.domain_uses[space.domain[space.column[form]]]))


@lean
def draw(state: Words, weights: Floats, uses: Ints) -> int:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] + uses[i]
    left = uniform(state) * total
    for i in range(len(weights) - 1):
        left -= weights[i] + uses[i]
        if left < 0:
            return i
    return len(weights) - 1


@lean
def draw_literal(space: Space, target: Target, chain: Chain) -> int:
    """A literal from the urns, or -1 for one of the sets that the search leaves out."""
    left, column = uniform(chain.random), 0
    while column < len(space.domain) - 1:
        left -= column_share(space, target, chain, column)
        if left < 0:
            break
        column += 1
    left = uniform(chain.random)
    for form in range(space.first_form[column], space.first_form[column + 1]):
        left -= form_share(space, target, chain, form)
        if left < 0:
            first = int(space.first_literal[form])
            return first + below(chain.random, space.first_literal[form + 1] - first)
    return -1
