"""EM agrees with the textbook, in each of its forms, and never loses likelihood."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from fmodel import models as m
from fmodel._engine.kernels import kernel
from fmodel.core import calibrate
from fmodel.mixture import Mixture, Quadratic
from fmodel.mixture._points import exponentiate
from tests.mixture.data import PLANE, Bare, blobs, fit
from tests.models.registry import CASES
from tests.paths import PATHS, forced


def textbook_step(xs, weights, thetas):
    joint = np.log(weights) + np.column_stack(
        [stats.multivariate_normal(mean, covariance).logpdf(xs) for mean, covariance in thetas]
    )
    shares = special.softmax(joint, axis=1).T
    better = [(np.average(xs, 0, w), np.cov(xs.T, aweights=w, ddof=0)) for w in shares]
    return special.logsumexp(joint, axis=1).sum(), shares.mean(axis=1), better


@pytest.mark.parametrize("dim", [2, 5, 33])
@pytest.mark.parametrize("path", PATHS)
def test_iterations_match_the_textbook(dim, path):
    xs, family = blobs(200, dim=dim, gap=2 / dim**0.5, k=3), m.MultivariateGaussian(dim)
    start = fit(xs, family, n_components=3, max_iter=0, restarts=1)
    weights, thetas = start.weights, [(t.mean, t.covariance) for t in start.components]
    history = []
    for _ in range(4):
        log_likelihood, weights, thetas = textbook_step(xs, weights, thetas)
        history.append(log_likelihood)
    with forced(path):
        found = fit(xs, family, start=start, max_iter=4, tol=0)
    assert found.history == pytest.approx([*history, textbook_step(xs, weights, thetas)[0]], 1e-12)
    assert found.weights == pytest.approx(weights, abs=1e-12)
    for theta, (mean, covariance) in zip(found.components, thetas, strict=True):
        assert theta.mean == pytest.approx(mean, abs=1e-10)
        assert theta.covariance == pytest.approx(covariance, abs=1e-10)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_family_climbs_and_its_fast_path_is_the_plain_one(case):
    xs = case.draw(np.random.default_rng(0), 60)
    start = fit(xs, case.model, n_components=2, max_iter=0, restarts=2)
    fast = fit(xs, case.model, start=start, max_iter=5, tol=0)
    plain = fit(xs, Bare(calibrate(case.model, xs)), start=start, max_iter=5, tol=0)
    assert (fast.iterations, fast.converged) == (5, False)
    assert np.diff(fast.history).min() > -1e-9
    assert fast.history == pytest.approx(plain.history, abs=1e-8)
    assert fast.responsibilities(xs) == pytest.approx(plain.responsibilities(xs), abs=1e-7)
    assert fast.log_likelihood == pytest.approx(fast.lprs(xs).sum(), abs=1e-9)


@pytest.mark.parametrize(
    "case", [c for c in CASES if isinstance(c.model, Quadratic) and c.name != "product"]
)
def test_a_bell_is_the_density_and_moments_give_the_mle(case):
    xs = case.draw(np.random.default_rng(0), 20)
    points = np.reshape(xs, (20, -1))
    peak, centre, axes = case.model.bell(case.theta)
    heights = peak - (((points - centre) @ axes.T) ** 2).sum(axis=1) / 2
    assert heights == pytest.approx([case.reference(x) for x in xs])
    theta = case.model.mle_of_moments(points.mean(0), np.atleast_2d(np.cov(points.T, ddof=0)))
    mle = case.model.mle(case.model.ss(xs))
    assert case.model.lprs(theta, xs) == pytest.approx(case.model.lprs(mle, xs))


def test_the_vectorised_exp_is_exp():
    xs = np.append(np.random.default_rng(0).uniform(-299, 40, 2000), [0, -math.inf])
    found = xs.copy()
    kernel(lambda x: exponentiate(x, len(x)))(found)
    assert found == pytest.approx(np.exp(xs), rel=5e-16, abs=0)


@pytest.mark.parametrize("part", [m.zero_inflated(m.Gamma()), m.missing(m.Gamma())], ids=str)
def test_parts_that_see_only_some_items_give_the_plain_fit(part):
    xs = np.random.default_rng(0).lognormal(np.repeat([0, 3], 30))
    xs[::4] = 0 if "zero" in str(part) else np.nan
    start = fit(xs, part, n_components=2, max_iter=0)
    fast, plain = (
        fit(xs, own, start=start, max_iter=5, tol=0) for own in (part, Bare(start.family))
    )
    assert fast.history == pytest.approx(plain.history, abs=1e-8)


def test_more_iterations_from_one_seed_extend_one_history():
    xs = blobs(gap=1.5)
    short, long = (fit(xs, PLANE, n_components=2, max_iter=i, tol=0) for i in (3, 8))
    assert long.history[:4] == short.history
    resumed = fit(xs, PLANE, start=short, max_iter=5, tol=0)
    assert resumed.history == pytest.approx(long.history[3:], abs=1e-9)


def test_the_likelihood_does_not_fall_where_the_floor_moves_with_the_spread():
    column = blobs(dim=1, gap=3, seed=2)
    found = fit(np.hstack([column, 2 * column]), PLANE, n_components=2, max_iter=50, tol=0)
    assert np.diff(found.history).min() > -1e-9


def test_a_start_narrower_than_the_floor_is_left():
    xs = [0, 0, 0, 0, 10, 11, 12]
    thetas = (m.GaussianTheta(0, 1e-9), m.GaussianTheta(5, 5))
    start = Mixture(m.Gaussian(), np.array([0.5, 0.5]), thetas, 0, 0, 0, False)
    spike, rest = fit(xs, m.Gaussian(), start=start).components
    assert (spike.sd, rest.mean) == pytest.approx((12**-0.5, 11))


def test_an_item_that_the_start_rules_out_is_admitted():
    family = m.product(m.Poisson(), m.Categorical("abc"))
    rows = [(0, "a"), (1, "a"), (30, "b"), (32, "b")]
    found = fit([*rows, (31, "c")], family, start=fit(rows, family, n_components=2))
    assert found.history[0] == -math.inf
    assert found.components[1][1]["c"] == pytest.approx(1 / 3)


def test_a_component_that_loses_all_its_items_is_kept_and_reported():
    start = fit(blobs(gap=1000), PLANE, n_components=2)
    found = fit(blobs(k=1), PLANE, start=start)
    assert found.weights.tolist() == [1, 0]
    assert found.components[1] == start.components[1]
    assert "Component 1 explains none of the data" in str(found)
    assert replace(found, weights=[0.5, 0.5]) != found
