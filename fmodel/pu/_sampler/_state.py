"""Compiled: a list of rules as an array of records, and the room that a step works in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmodel._engine.kernels import helper
from fmodel.core import Floats, Ints
from fmodel.pu._model import MOST_CONDITIONS
from fmodel.pu._space import Records, Words

RULE = np.dtype([("grade", "i8"), ("length", "i8"), ("literals", "i8", MOST_CONDITIONS)])
"""A list is an array of these. It ends at the first with no conditions."""


class Scratch(NamedTuple):
    """Room for a step's work, since the kernel allocates nothing."""

    lengths: Floats  # the urn of lengths
    grades: Floats  # that of grades
    balls: Floats  # and those of literals
    counts: Ints  # rule -> the marked rows and the others that it decides
    gains: Floats  # bin -> the gain of all the bins before it
    odds: Floats  # literal -> odds
    grade_odds: Floats
    left: Words  # the rows that no rule has yet decided
    decided: Words  # those of them that the next rule decides


@helper
def size_of(rules: Records) -> int:
    size = 0
    while rules[size]["length"]:
        size += 1
    return size


@helper
def take_out(rules: Records, k: int) -> None:
    rules[-1] = rules[k]
    for j in range(k, size_of(rules)):
        rules[j] = rules[j + 1]


@helper
def put_in(rules: Records, k: int) -> None:
    for j in range(size_of(rules), k - 1, -1):
        rules[j + 1] = rules[j]
    rules[k] = rules[-1]


@helper
def extend(rule: np.void, literal: int) -> None:
    rule["literals"][rule["length"]] = literal
    rule["length"] += 1


@helper
def copy_into(source: NDArray[Any], target: NDArray[Any]) -> None:
    """``target[:] = source``, which takes numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
