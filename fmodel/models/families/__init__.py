"""The families, one to a file. Users import them from ``fmodel.models``."""

from fmodel.models.families._bernoulli import Bernoulli, BernoulliSums
from fmodel.models.families._categorical import (
    Categorical,
    Label,
    Tally,
    distinct_labels,
    label_numbers,
)
from fmodel.models.families._exponential import Exponential, ExponentialSums
from fmodel.models.families._exponential_family import ExponentialFamily, exponential_family
from fmodel.models.families._family import ExactFamily
from fmodel.models.families._from_lpr import LprFamily, LprModel, from_lpr
from fmodel.models.families._gamma import Gamma, GammaSums, GammaTheta
from fmodel.models.families._gaussian import Gaussian, GaussianTheta
from fmodel.models.families._gaussian_mean import GaussianMean
from fmodel.models.families._geometric import Geometric, GeometricSums
from fmodel.models.families._least_squares import least_squares
from fmodel.models.families._multivariate import MultivariateGaussian, MultivariateGaussianTheta
from fmodel.models.families._poisson import Poisson, PoissonSums
from fmodel.models.families._poisson_rate import PoissonRate, PoissonRateSums
from fmodel.models.families._regression import LinearRegression, RegressionTheta, fitted
from fmodel.models.families._width import checked_width, require_family, width_of

__all__ = [
    "Bernoulli",
    "BernoulliSums",
    "Categorical",
    "ExactFamily",
    "Exponential",
    "ExponentialFamily",
    "ExponentialSums",
    "Gamma",
    "GammaSums",
    "GammaTheta",
    "Gaussian",
    "GaussianMean",
    "GaussianTheta",
    "Geometric",
    "GeometricSums",
    "Label",
    "LinearRegression",
    "LprFamily",
    "LprModel",
    "MultivariateGaussian",
    "MultivariateGaussianTheta",
    "Poisson",
    "PoissonRate",
    "PoissonRateSums",
    "PoissonSums",
    "RegressionTheta",
    "Tally",
    "checked_width",
    "distinct_labels",
    "exponential_family",
    "fitted",
    "from_lpr",
    "label_numbers",
    "least_squares",
    "require_family",
    "width_of",
]
