"""What a chain holds in memory, and its compiled random draws.

Numba's compile time grows with the number of arrays that a function is handed, so values that
belong together are the fields of one record, and each function takes only the group that it needs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast, get_type_hints

import numpy as np
from numpy.typing import NDArray

from fmodel._engine.kernels import helper
from fmodel.core import Floats, Ints
from fmodel.pu._model import MOST_CONDITIONS
from fmodel.pu._space import Words

R = TypeVar("R")


class Status:
    """The single numbers of a chain. Those from ``one_more`` on are copied from its ``Density``."""

    n_rules: int  # before the last, which has no conditions
    empty_steps: int  # how many steps have ended with no other rule
    random: np.uint64  # the state of the random number generator
    prior: float  # the share of positives
    one_more: float
    ratio: float
    free_prior: bool
    free_grades: bool


class ChainRule:
    literals: Ints  # the first ``length`` are in use
    length: int
    grade: int
    marked: int  # how many marked rows it decides
    others: int


class Grade:
    rate: float
    marked: float  # the log-likelihood of a marked row at this rate
    other: float
    log_share: float  # the log-probability that a rule has this grade


class UrnForm:
    """A form of literal: its literals' numbers, and its places in the urns."""

    first: int
    stop: int
    weight: float  # its count in the urn at the start
    column: int
    tag: int  # where ``Urns.uses`` counts this form, in all the columns of its domain
    domain: int  # where it counts all the forms of that domain


class RowSets(NamedTuple):
    """The rows, as in ``Space``, and the sets of them that the rules cover."""

    split: int
    active: Words
    bins: NDArray[np.uint32]
    truth: Words
    covers: Words  # slot -> the rows that meet the rule's conditions
    left: Words  # scratch: the rows that no rule has decided yet


class Urns(NamedTuple):
    """The counts in each Pólya urn, which gains one for each use in the current list."""

    lengths: Floats
    grades: Floats
    columns: Floats
    uses: Floats  # of tags and of domains
    forms: Sequence[UrnForm]
    form_of: Ints  # literal -> form
    first_form: Ints  # column -> form


class Chain(NamedTuple):
    status: Status
    order: Ints  # place in the list -> slot; the free slots come after the last rule
    rules: Sequence[ChainRule]  # slot -> rule
    grades: Sequence[Grade]
    rows: RowSets
    urns: Urns
    spans: Ints  # literal -> two ranges of bins
    gains: Floats  # scratch: bin -> the gain of all the bins before it
    odds: Floats  # scratch: literal -> odds
    grade_odds: Floats  # scratch: grade -> odds


def records(kind: type[R], size: int, **fields: object) -> Sequence[R]:
    """An array of records with the fields of this class. Those that are not given are 0."""
    types = get_type_hints(kind).items()
    layout = [(name, (np.int64, MOST_CONDITIONS) if t == Ints else t) for name, t in types]
    array = np.zeros(size, np.dtype((np.record, np.dtype(layout, align=True))))
    for name, values in fields.items():
        array[name] = values
    return cast("Sequence[R]", array)


_STEP, _FIRST, _SECOND = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], "u8"
)


@helper
def uniform(status: Status) -> float:
    """A draw from (0, 1), by SplitMix64."""
    status.random = z = status.random + _STEP
    z = (z ^ (z >> 30)) * _FIRST
    z = (z ^ (z >> 27)) * _SECOND
    return (float((z ^ (z >> 31)) >> 12) + 0.5) / 2.0**52


@helper
def below(status: Status, n: int) -> int:
    return int(uniform(status) * n)


@helper
def pick(status: Status, odds: Floats) -> int:
    """An index, drawn in proportion to ``odds``."""
    left = 0.0
    for x in odds:
        left += x
    left *= uniform(status)
    i = -1
    while left > 0 and i < len(odds) - 1:
        i += 1
        left -= odds[i]
    return i


@helper
def log_gamma_draw(status: Status, shape: float) -> float:
    """The logarithm of a draw from the gamma distribution, by the method of Marsaglia and Tsang."""
    d = shape + 2 / 3
    while True:
        z = math.sqrt(-2 * math.log(uniform(status))) * math.cos(2 * math.pi * uniform(status))
        root = 1 + z / math.sqrt(9 * d)
        v = root * root * root
        if v > 0 and math.log(uniform(status)) < z * z / 2 + d - d * v + d * math.log(v):
            return math.log(d * v) + math.log(uniform(status)) / shape
