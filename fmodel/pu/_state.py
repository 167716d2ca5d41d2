"""The arrays that the compiled sampler reads and writes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Floats, Ints

Words = NDArray[np.uint64]
"""Sets of rows, 64 rows to a word."""


class Space(NamedTuple):
    """The rows and the literals. Marked rows fill the first ``split`` words, and the others follow.

    Literals are grouped by form, and forms by column; ``first_form`` and ``first_literal`` say
    where each group starts. Columns with the same forms are of one *domain*, and a form has the
    same *tag* in all of them.
    """

    split: int
    active: Words  # the rows that count
    bins: NDArray[np.uint32]  # row, column -> bin, numbered through all columns
    truth: Words  # literal -> rows
    spans: Ints  # literal -> two ranges of bins
    form: Ints  # literal -> form
    first_literal: Ints
    weight: Floats  # form -> base probability in its column
    tag: Ints  # form -> tag
    column: Ints  # form -> column
    first_form: Ints
    domain: Ints  # column -> domain


class Target(NamedTuple):
    """The distribution to sample: a prior on lists of rules, and a score for each row."""

    rates: Floats  # grade -> P(positive)
    grade_weights: Floats  # grade -> balls in the urn at the start
    length_weights: Floats  # number of conditions -> the same
    column_weight: float
    form_weight: float
    one_more: float  # the prior odds of one more rule
    ratio: float  # marked rows for each other row; 0 if the scores are fixed
    prior_power: float  # the density of the share of positives goes as this power of it
    free_prior: bool
    free_grades: bool  # if not, every new rule has the top grade, as in a DNF


class Chain(NamedTuple):
    """A list of rules, whose last has no conditions, with its urns and some scratch space."""

    size: Ints  # one cell: the number of rules before the last
    literals: Ints  # rule, place -> literal
    length: Ints
    grade: Ints
    cover: Words  # rule -> the rows that meet its conditions
    prior: Floats  # one cell: the share of positives
    scores: Floats  # grade -> log-likelihood of a marked row, and of another
    random: Words  # one cell
    idle: Ints  # one cell: the steps that ended with no rule but the last
    column_uses: Ints
    tag_uses: Ints
    domain_uses: Ints
    length_uses: Ints
    grade_uses: Ints
    counts: Ints  # rule -> the marked rows that it decides, and the others
    rows: Words
    sums: Floats
    odds: Floats
    grade_odds: Floats
    grade_shares: Floats
