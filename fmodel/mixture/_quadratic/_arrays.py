"""The records of arrays that the kernels read and write."""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, Ints

CHUNK = 512
"""The points or boxes that a kernel takes at a time, so that all its work is done in cache."""
_LINE = 8  # the floats in a cache line


class Bells(NamedTuple):
    """A mixture as kernels take it, with a row for each component. Peaks include the weights."""

    peaks: Floats
    centres: Floats
    axes: Floats
    """Upper triangular."""
    precisions: Floats


class Groups(NamedTuple):
    """Groups of points, along the last axis. Single points have no ``covariances``."""

    means: Floats
    counts: Floats = np.empty(0)
    """Empty if each is 1."""
    covariances: Floats = np.empty((0, 0, 0))


class Totals(NamedTuple):
    """Each component's weight of items, their mean, and their centred products."""

    sizes: Floats
    means: Floats
    products: Floats


class Nodes(NamedTuple):
    """Nodes, along the last axis. Each holds the points from its start to its stop, in a box."""

    starts: Ints
    stops: Ints
    lows: Floats
    highs: Floats


def chunks(*shape: int) -> Floats:
    """Room for a kernel to work in. Kernels allocate nothing, which halves their compile time.

    Each chunk starts a cache line, and has one to spare, so that chunks do not evict each other.
    """
    size = math.prod(shape) * (CHUNK + _LINE)
    room = np.empty(size + _LINE)
    first = -room.ctypes.data // 8 % _LINE
    return room[first : first + size].reshape(*shape, -1)
