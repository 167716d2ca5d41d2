"""Estimators beyond the mle. Each is a plain function of a statistic, so ``inc_learn`` takes it.

Bind a prior or a penalty with ``functools.partial``.
"""

from fmodel.models.estimators._estimators import (
    Beta,
    Dirichlet,
    NormalGamma,
    bernoulli_mml,
    bernoulli_posterior,
    bernoulli_unbiased,
    categorical_mml,
    categorical_posterior,
    categorical_unbiased,
    gaussian_mml,
    gaussian_posterior,
    gaussian_unbiased,
    poisson_mml,
    poisson_posterior,
    poisson_unbiased,
    regression_unbiased,
    ridge,
)

__all__ = [
    "Beta",
    "Dirichlet",
    "NormalGamma",
    "bernoulli_mml",
    "bernoulli_posterior",
    "bernoulli_unbiased",
    "categorical_mml",
    "categorical_posterior",
    "categorical_unbiased",
    "gaussian_mml",
    "gaussian_posterior",
    "gaussian_unbiased",
    "poisson_mml",
    "poisson_posterior",
    "poisson_unbiased",
    "regression_unbiased",
    "ridge",
]
