"""The records of arrays that the kernels read and write."""

from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, Ints


class Bells(NamedTuple):
    """A mixture as kernels take it, with one row a component. The peaks include the weights."""

    peaks: Floats
    centres: Floats
    axes: Floats
    precisions: Floats


class Clumps(NamedTuple):
    """Groups of points, with the group on the last axis. Single points have only ``means``."""

    means: Floats
    counts: Floats = np.empty(0)
    covariances: Floats = np.empty((0, 0, 0))


class Totals(NamedTuple):
    """Each component's weight of items, their mean, and their centred products for i <= j."""

    sizes: Floats
    means: Floats
    products: Floats


class Nodes(NamedTuple):
    """Nodes, along the last axis. Each holds the points from its start to its stop."""

    starts: Ints
    stops: Ints
    lows: Floats
    highs: Floats
