"""The families, one to a file. Users import them from ``fmodel.models``."""

from fmodel.models.families._bernoulli import Bernoulli, BernoulliSums
from fmodel.models.families._binomial import Binomial, BinomialSums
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
from fmodel.models.families._gaussian_variance import GaussianVariance
from fmodel.models.families._geometric import Geometric, GeometricSums
from fmodel.models.families._least_squares import least_squares
from fmodel.models.families._multinomial import Multinomial, MultinomialSums
from fmodel.models.families._multivariate import MultivariateGaussian, MultivariateGaussianTheta
from fmodel.models.families._negative_binomial import NegativeBinomial, NegativeBinomialSums
from fmodel.models.families._poisson import Poisson, PoissonSums
from fmodel.models.families._poisson_rate import PoissonRate, PoissonRateSums
from fmodel.models.families._regression import LinearRegression, RegressionTheta, fitted
from fmodel.models.families._von_mises import VonMises, VonMisesSums, VonMisesTheta
from fmodel.models.families._width import checked_width, require_family

__all__ = [
    "Bernoulli",
    "BernoulliSums",
    "Binomial",
    "BinomialSums",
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
    "GaussianVariance",
    "Geometric",
    "GeometricSums",
    "Label",
    "LinearRegression",
    "LprFamily",
    "LprModel",
    "Multinomial",
    "MultinomialSums",
    "MultivariateGaussian",
    "MultivariateGaussianTheta",
    "NegativeBinomial",
    "NegativeBinomialSums",
    "Poisson",
    "PoissonRate",
    "PoissonRateSums",
    "PoissonSums",
    "RegressionTheta",
    "Tally",
    "VonMises",
    "VonMisesSums",
    "VonMisesTheta",
    "checked_width",
    "distinct_labels",
    "exponential_family",
    "fitted",
    "from_lpr",
    "label_numbers",
    "least_squares",
    "require_family",
]
