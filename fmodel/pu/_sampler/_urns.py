"""Compiled: the prior on lists, from Pólya urns, and draws from it."""

import numpy as np
from numpy.random import Generator

from fmodel._engine.kernels import helper, subroutine
from fmodel.core import Floats
from fmodel.pu._model import Density
from fmodel.pu._sampler._state import Scratch, copy_into, size_of
from fmodel.pu._space import Records, Space


@subroutine
def fill_urns(rules: Records, space: Space, density: Density, urns: Scratch) -> None:
    """Each urn has the balls that it starts with, and one more for each use in the list."""
    copy_into(density.length_weights, urns.lengths)
    copy_into(density.grade_weights, urns.grades)
    copy_into(space.balls, urns.balls)
    for k in range(size_of(rules) + 1):
        rule = rules[k]
        urns.grades[rule["grade"]] += 1
        urns.lengths[rule["length"]] += rule["length"] > 0
        for j in range(rule["length"]):
            use(space.literals[rule["literals"][j]], urns.balls)


@helper
def use(literal: np.void, balls: Floats) -> None:
    balls[literal["column"]] += 1
    balls[literal["form"]] += 1
    balls[literal["domain"]] += 1
    balls[-1] += 1


@helper
def chance(literal: np.void, balls: Floats) -> float:
    """That of drawing its column, then its form, and then itself."""
    chosen: float = balls[literal["column"]] * balls[literal["form"]]
    among: float = balls[-1] * balls[literal["domain"]] * literal["alike"]
    return chosen / among


@helper
def draw_literal(literals: Records, balls: Floats, rng: Generator) -> int:
    """A literal from the urns, or -1 for one of the sets of values that the search leaves out."""
    left = rng.random()
    for i in range(len(literals)):
        left -= chance(literals[i], balls)
        if left < 0:
            return i
    return -1


@subroutine
def pick(odds: Floats, rng: Generator) -> int:
    """An index, drawn in proportion to ``odds``."""
    left = 0.0
    for x in odds:
        left += x
    left *= 1 - rng.random()
    i = -1
    while left > 0 and i < len(odds) - 1:
        i += 1
        left -= odds[i]
    return i


@helper
def below(n: int, rng: Generator) -> int:
    return int(rng.random() * n)
