"""Model types: the families, their statistics, and the ways to combine and to add to them."""

from fmodel.core._xlogy import xlogy
from fmodel.models import estimators
from fmodel.models._bernoulli import Bernoulli, BernoulliSums
from fmodel.models._categorical import Categorical, Tally
from fmodel.models._exponential import Exponential, ExponentialSums
from fmodel.models._exponential_family import ExponentialFamily, exponential_family
from fmodel.models._from_lpr import LprFamily, LprModel, from_lpr
from fmodel.models._gamma import Gamma, GammaSums, GammaTheta
from fmodel.models._gaussian import Gaussian, GaussianTheta
from fmodel.models._gaussian_mean import GaussianMean
from fmodel.models._geometric import Geometric, GeometricSums
from fmodel.models._missing import Missing, missing
from fmodel.models._moments import Moments
from fmodel.models._multiset import Multiset
from fmodel.models._multivariate import MultivariateGaussian, MultivariateGaussianTheta
from fmodel.models._poisson import Poisson, PoissonSums
from fmodel.models._poisson_rate import PoissonRate, PoissonRateSums
from fmodel.models._product import Product
from fmodel.models._product_types import product
from fmodel.models._regression import LinearRegression, RegressionTheta
from fmodel.models._sums import Sums
from fmodel.models._transformed import Transformed, transformed

__all__ = [
    "Bernoulli",
    "BernoulliSums",
    "Categorical",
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
    "LinearRegression",
    "LprFamily",
    "LprModel",
    "Missing",
    "Moments",
    "Multiset",
    "MultivariateGaussian",
    "MultivariateGaussianTheta",
    "Poisson",
    "PoissonRate",
    "PoissonRateSums",
    "PoissonSums",
    "Product",
    "RegressionTheta",
    "Sums",
    "Tally",
    "Transformed",
    "estimators",
    "exponential_family",
    "from_lpr",
    "missing",
    "product",
    "transformed",
    "xlogy",
]
