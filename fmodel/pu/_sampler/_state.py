"""What a chain holds in memory.

Numba's compile time grows with the number of arrays that a function is handed, so values that
belong together are the fields of one record, and each function takes only the group that it needs.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast, get_type_hints

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Floats, Ints
from fmodel.pu._space import Words
from fmodel.pu._tuning import MOST_CONDITIONS

R = TypeVar("R")


class Status:
    """The single numbers of a chain. Those from ``one_more`` on are copied from its ``Density``."""

    n_rules: int  # before the last, which has no conditions
    empty_steps: int  # how many steps have ended with no other rule
    random: np.uint64  # the state of the random number generator
    prior: float  # the share of positives
    one_more: float
    ratio: float
    prior_power: float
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
    weight: float  # its balls at the start
    column: int
    tag: int  # where ``Urns.uses`` counts this form, in all the columns of its domain
    domain: int  # where it counts all the forms of that domain


class Rows(NamedTuple):
    """The rows, as in ``Space``, and the sets of them that the rules cover."""

    split: int
    active: Words
    bins: NDArray[np.uint32]
    truth: Words
    covers: Words  # slot -> the rows that meet the rule's conditions
    left: Words  # scratch: the rows that no rule has decided yet


class Urns(NamedTuple):
    """The balls in each urn, which gains one for each use in the current list."""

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
    rows: Rows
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
