"""The evidence of the Gaussian families, against SciPy's densities and numerical integration."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from fmodel import ParameterError, models as m
from fmodel._engine import COST, EVIDENCE, costs_of, float_form, log_predictive
from tests.models.test_float_forms import costs

MEAN_WEIGHT, VARIANCE_WEIGHT = 0.5, 8.0  # stored models rely on these
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(60, 3)) @ [[1, 2, 0], [0, 1, 1], [3, 0, 1]] + [5, -3, 40]
TIED = np.array([2, 2, 2, 2, 2, 2, 1, 3, 5, 2, 8, 8, 8, 8] * 2, dtype=float)
MODELS = {
    "gaussian": (m.Gaussian(), 0),
    "mean": (m.GaussianMean(0.5), 0),
    "full": (m.MultivariateGaussian(3), slice(3)),
    "diagonal": (m.MultivariateGaussian(3, "diagonal"), slice(3)),
    "spherical": (m.MultivariateGaussian(3, "spherical"), slice(3)),
    "line": (m.LinearRegression(1), slice(1, 3)),
    "known line": (m.LinearRegression(1, sd=0.5), slice(1, 3)),
    "plane": (m.LinearRegression(2), slice(3)),
    "known plane": (m.LinearRegression(2, sd=0.5), slice(3)),
    "through 0": (m.LinearRegression(2, intercept=False), slice(3)),
}
TABLES = {
    "plain": ROWS,
    "offset": ROWS + 1e4,
    "tied": np.column_stack([TIED[::-1], np.arange(28), TIED]),
    "collinear": np.column_stack([TIED, 3 * TIED + 1, TIED[::-1]]),
    "constant": np.ones((20, 3)),
}
every_model = pytest.mark.parametrize("name", MODELS)
every_table = pytest.mark.parametrize("table", TABLES)


def calibrated(name, rows=ROWS):
    model, columns = MODELS[name]
    return model.calibrated(rows[:, columns]), rows[:, columns]


def marginal(name, xs, part):
    """The joint density of the part, which is one multivariate Gaussian or t."""
    model, n = MODELS[name][0], len(part)
    shared = np.eye(n) + 1 / MEAN_WEIGHT
    if name == "mean":
        return stats.multivariate_normal.logpdf(
            part, [xs.mean()] * n, 0.25 * np.eye(n) + xs.var() / MEAN_WEIGHT
        )
    if name == "diagonal":
        return sum(marginal("gaussian", xs[:, j], part[:, j]) for j in range(3))
    if name in ("gaussian", "spherical"):
        xs, part = xs.reshape(len(xs), -1), part.reshape(n, -1)
        shape = xs.var(axis=0).mean() * np.kron(shared, np.eye(xs.shape[1]))
        t = stats.multivariate_t(np.tile(xs.mean(axis=0), n), shape, df=VARIANCE_WEIGHT)
        return t.logpdf(part.ravel())
    design, own = (
        np.column_stack([np.ones(len(a))] * model.intercept + [a[:, :-1]]) for a in (xs, part)
    )
    beta, (squares,), _, _ = np.linalg.lstsq(design, xs[:, -1])
    variance, strays = squares / len(xs), own @ np.linalg.inv(design.T @ design / len(xs)) @ own.T
    strays *= variance / MEAN_WEIGHT
    if model.sd:
        return stats.multivariate_normal.logpdf(part[:, -1], own @ beta, 0.25 * np.eye(n) + strays)
    t = stats.multivariate_t(own @ beta, variance * np.eye(n) + strays, df=VARIANCE_WEIGHT)
    return t.logpdf(part[:, -1])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "full"])
@pytest.mark.parametrize("n", [1, 2, 9])
def test_the_evidence_is_scipys_joint_density(name, n):
    model, xs = calibrated(name)
    assert model.log_evidence(model.ss(xs[:n])) == pytest.approx(marginal(name, xs, xs[:n]))


def test_a_full_covariance_predicts_by_the_multivariate_t():
    model, xs = calibrated("full")
    mean, scatter, total = xs.mean(axis=0), VARIANCE_WEIGHT * np.cov(xs.T, ddof=0), 0
    for n, x in enumerate(xs[:9]):
        weight, df = MEAN_WEIGHT + n, VARIANCE_WEIGHT + n
        total += stats.multivariate_t(mean, scatter * (1 + 1 / weight) / df, df=df).logpdf(x)
        scatter = scatter + weight / (weight + 1) * np.outer(x - mean, x - mean)
        mean = mean + (x - mean) / (weight + 1)
    assert model.log_evidence(model.ss(xs[:9])) == pytest.approx(total)
    theta = model.posterior_mean(model.ss(xs[:9]))
    assert theta.mean == pytest.approx(mean)
    assert theta.covariance == pytest.approx(scatter / (VARIANCE_WEIGHT + 9))


@pytest.mark.parametrize("name", ["gaussian", "mean", "line", "known plane", "through 0"])
def test_the_predictive_integrates_to_1_about_the_posterior_mean(name):
    model, xs = calibrated(name)
    s, ys = model.ss(xs[:7]), np.linspace(-300, 300, 30_001)
    grid = ys if xs.ndim == 1 else np.column_stack([np.tile(xs[9, :-1], (len(ys), 1)), ys])
    density = np.exp(log_predictive(model, s, grid))
    assert integrate.trapezoid(density, ys) == pytest.approx(1)
    peak = ys[model.lprs(model.posterior_mean(s), grid).argmax()]
    assert integrate.trapezoid(density * ys, ys) == pytest.approx(peak, abs=0.02)


@every_model
def test_the_posterior_mean_of_nothing_is_the_overall_estimate(name):
    model, xs = calibrated(name)
    expected = model.lprs(model.mle(model.ss(xs)), xs)
    assert model.lprs(model.posterior_mean(model.ss([])), xs) == pytest.approx(expected)


@every_model
@every_table
def test_more_items_never_gain_more_than_at_their_mle(name, table):
    model, xs = calibrated(name, TABLES[table])
    for start, stop in [(0, 1), (0, 6), (3, 6), (10, 14), (6, 20)]:
        before, s = model.ss(xs[:start]), model.ss(xs[start:stop])
        gain = model.log_evidence(model.merge_ss(before, s)) - model.log_evidence(before)
        assert -math.inf < gain <= model.ll(s, model.mle(s)) + 1e-6


@every_model
@every_table
def test_both_fast_paths_agree_with_the_statistic(name, table):
    model, xs = calibrated(name, TABLES[table])
    form, sizes = float_form(model, xs), [1, 2, 3, 6, 13, 20]
    parts = [model.ss(xs[:n]) for n in sizes]
    states = np.ascontiguousarray(np.column_stack(list(map(form.state, parts))))
    bases = form.log_bases().cumsum()[np.subtract(sizes, 1)]
    for what, exact in [
        (COST, lambda s: model.ll(s, model.mle(s))),
        (EVIDENCE, model.log_evidence),
    ]:
        expected, compiled = list(map(exact, parts)), costs(form.packed(what), states, what)
        assert bases - costs_of(form, states, what) == pytest.approx(expected, abs=1e-3)
        assert bases - compiled == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "full", "spherical", "line", "through 0"])
@pytest.mark.parametrize("unit", [1e-140, 3.7, 1e140])
def test_units_change_the_evidence_by_their_jacobian_alone(name, unit):
    (model, xs), (other, ys) = calibrated(name), calibrated(name, ROWS * unit)
    columns = 3 if name in ("full", "spherical") else 1
    expected = model.log_evidence(model.ss(xs[:9])) - 9 * columns * math.log(unit)
    assert other.log_evidence(other.ss(ys[:9])) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-300, 1e306])
def test_a_gaussian_has_an_evidence_where_squares_overflow(unit):
    (model, xs), (other, ys) = calibrated("gaussian"), calibrated("gaussian", ROWS * unit)
    s, t = model.ss(xs[:9]), other.ss(ys[:9])
    assert other.log_evidence(t) == pytest.approx(model.log_evidence(s) - 9 * math.log(unit))
    assert other.posterior_mean(t).sd / unit == pytest.approx(model.posterior_mean(s).sd)


def test_a_spherical_covariance_is_scipys():
    model = m.MultivariateGaussian(3, "spherical")
    theta = model.mle(model.ss(ROWS))
    variance = stats.norm.fit((ROWS - ROWS.mean(axis=0)).ravel(), floc=0)[1] ** 2
    expected = stats.multivariate_normal.logpdf(ROWS, ROWS.mean(axis=0), variance)
    assert model.dof == 4
    assert model.lprs(theta, ROWS) == pytest.approx(expected)
    assert model.ll(model.ss(ROWS), theta) == pytest.approx(expected.sum())
    with pytest.raises(ParameterError, match="unequal variances"):
        model.lprs(m.MultivariateGaussianTheta([0, 0, 0], np.diag([1, 2, 3])), ROWS)
