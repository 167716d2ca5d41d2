"""The capability that EM over a kd-tree needs: a log-density that is quadratic in the item.

It gives two things. The log-density can be bounded over a box, and the mean and covariance of the
items in a box are all that the model needs of them.
"""

import math
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from fmodel.core import CapabilityError, Floats, ModelType, ParameterError, S, Theta, X
from fmodel.core._support import ByInstance


class Bell(NamedTuple):
    """``lpr(x) == peak - sum((axes @ (x - centre)) ** 2) / 2``, for x a vector."""

    peak: float
    centre: Floats
    axes: Floats


@runtime_checkable
class Quadratic(Protocol[Theta], metaclass=ByInstance):
    """A model of numbers, or of rows of numbers, whose log-density is a ``Bell``."""

    def bell(self, theta: Theta, /) -> Bell:
        """The log-density at theta."""
        ...

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Theta:
        """``mle`` of any items that have this mean vector and this covariance matrix."""
        ...


def quadratic(model: ModelType[X, Theta, S]) -> Quadratic[Theta]:
    """The model, or an error if it lacks the capability."""
    if not isinstance(model, Quadratic):
        raise CapabilityError(
            f"EM over a kd-tree needs a model that is Quadratic, but {type(model).__name__} has "
            "no bell(theta) and mle_of_moments(mean, covariance); use Gaussian, GaussianMean, "
            "MultivariateGaussian or a product of them, or else use fit_mixture"
        )
    return model


def normal_bell(mean: float, sd: float) -> Bell:
    """The bell of one Gaussian number."""
    if sd == 0:
        raise ParameterError("a Gaussian with sd 0 has no finite density; give it some spread")
    return Bell(-math.log(sd) - math.log(math.tau) / 2, np.array([mean]), np.array([[1 / sd]]))
