"""The families, one to a file. Users import them from ``fmodel.models``."""

from fmodel.models.families._bernoulli import Bernoulli as Bernoulli, BernoulliSums as BernoulliSums
from fmodel.models.families._binomial import Binomial as Binomial, BinomialSums as BinomialSums
from fmodel.models.families._categorical import (
    Categorical as Categorical,
    Label as Label,
    Tally as Tally,
    distinct_labels as distinct_labels,
    label_numbers as label_numbers,
)
from fmodel.models.families._checks import (
    checked_width as checked_width,
    require_family as require_family,
)
from fmodel.models.families._density import DensityFamily as DensityFamily
from fmodel.models.families._exponential import (
    Exponential as Exponential,
    ExponentialSums as ExponentialSums,
)
from fmodel.models.families._exponential_family import (
    ExponentialFamily as ExponentialFamily,
    exponential_family as exponential_family,
)
from fmodel.models.families._family import ExactFamily as ExactFamily
from fmodel.models.families._from_lpr import (
    LprFamily as LprFamily,
    LprModel as LprModel,
    from_lpr as from_lpr,
)
from fmodel.models.families._gamma import (
    Gamma as Gamma,
    GammaSums as GammaSums,
    GammaTheta as GammaTheta,
)
from fmodel.models.families._gaussian import Gaussian as Gaussian, GaussianTheta as GaussianTheta
from fmodel.models.families._gaussian_mean import GaussianMean as GaussianMean
from fmodel.models.families._gaussian_variance import GaussianVariance as GaussianVariance
from fmodel.models.families._geometric import Geometric as Geometric, GeometricSums as GeometricSums
from fmodel.models.families._glm import (
    GlmTheta as GlmTheta,
    LogisticRegression as LogisticRegression,
    PoissonRegression as PoissonRegression,
)
from fmodel.models.families._least_squares import least_squares as least_squares
from fmodel.models.families._multinomial import (
    Multinomial as Multinomial,
    MultinomialSums as MultinomialSums,
)
from fmodel.models.families._multivariate import (
    MultivariateGaussian as MultivariateGaussian,
    MultivariateGaussianTheta as MultivariateGaussianTheta,
)
from fmodel.models.families._negative_binomial import (
    NegativeBinomial as NegativeBinomial,
    NegativeBinomialSums as NegativeBinomialSums,
    shape_within_groups as shape_within_groups,
)
from fmodel.models.families._poisson import Poisson as Poisson, PoissonSums as PoissonSums
from fmodel.models.families._poisson_rate import (
    PoissonRate as PoissonRate,
    PoissonRateSums as PoissonRateSums,
)
from fmodel.models.families._regression import (
    LinearRegression as LinearRegression,
    RegressionTheta as RegressionTheta,
    fitted as fitted,
)
from fmodel.models.families._student_t import StudentT as StudentT, StudentTTheta as StudentTTheta
from fmodel.models.families._von_mises import (
    VonMises as VonMises,
    VonMisesSums as VonMisesSums,
    VonMisesTheta as VonMisesTheta,
)
from fmodel.models.families._weibull import Weibull as Weibull, WeibullTheta as WeibullTheta
