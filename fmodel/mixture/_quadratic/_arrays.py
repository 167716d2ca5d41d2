"""The records of arrays that the kernels read and write."""

from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, Ints


class Bells(NamedTuple):
    """A mixture as kernels take it, with a row for each component. Peaks include the weights."""

    peaks: Floats
    centres: Floats
    axes: Floats
    precisions: Floats


class Groups(NamedTuple):
    """Groups of points, with the group on the last axis. Single points have no ``covariances``."""

    means: Floats
    counts: Floats = np.empty(0)
    covariances: Floats = np.empty((0, 0, 0))


class Totals(NamedTuple):
    """Each component's weight of items, their mean, and their centred products."""

    sizes: Floats
    means: Floats
    products: Floats


class Nodes(NamedTuple):
    """Nodes, along the last axis. Each holds the points from its start to its stop."""

    starts: Ints
    stops: Ints
    lows: Floats
    highs: Floats
