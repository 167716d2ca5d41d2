"""Weights, estimators and criteria, and the choice of path."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import special, stats

from fmodel import CapabilityError, DataError, Evidence, ParameterError, models as m, run
from fmodel.mixture import Mixture, fit_mixture, fit_mixture_kd, fit_mixture_shards
from tests.mixture.data import PLANE, Bare, blobs, fit
from tests.paths import PATHS, forced

COUNTS = np.random.default_rng(0).poisson(np.repeat([2, 12], 40))
LABELLED = [(x, None if x % 5 == 0 else "ab"[x > 6]) for x in COUNTS.tolist()]
MIXED = m.product(m.Poisson(), m.missing(m.Categorical("ab")))


def assert_same(a, b, xs):
    assert (a.n, a.iterations, a.converged, a.collapsed) == (b.n, b.iterations, True, b.collapsed)
    assert a.history == pytest.approx(b.history, rel=1e-10)
    assert dict(a.costs) == pytest.approx(dict(b.costs), rel=1e-8)
    assert a.responsibilities(xs) == pytest.approx(b.responsibilities(xs), abs=1e-8)
    assert a.log_predictive(xs) == pytest.approx(b.log_predictive(xs), rel=1e-8)


@pytest.mark.parametrize("sample_size", [60, 5000])
@pytest.mark.parametrize(
    ("xs", "family"),
    [(blobs(40, gap=4), PLANE), (blobs(40, dim=1)[:, 0], m.Gaussian()), (LABELLED, MIXED)],
    ids=["plane", "line", "mixed"],
)
def test_whole_weights_equal_repeated_rows(xs, family, sample_size):
    weights = np.random.default_rng(1).integers(4, size=len(xs))
    repeated = [x for x, times in zip(xs, weights, strict=True) for _ in range(times)]
    options = {"sample_size": sample_size, "max_components": 3}
    assert_same(fit(xs, family, weights=weights, **options), fit(repeated, family, **options), xs)


def test_every_path_gives_the_same_mixture():
    xs, weights, fits = blobs(40, gap=4), np.arange(80) % 3, []
    for path in PATHS:
        with forced(path):
            fits.append(fit(xs, PLANE, weights=weights, max_components=3))
    assert_same(fits[0], fits[1], xs)
    assert_same(fits[0], fits[2], xs)


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_the_units_of_fractional_weights_change_no_fit(scale):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(COUNTS))
    usual, scaled = (
        fit(COUNTS, m.Poisson(), n_components=2, weights=own, tol=1e-12)
        for own in (weights, weights * scale)
    )
    assert scaled.components == pytest.approx(usual.components, rel=1e-4)
    assert usual.log_likelihood == pytest.approx(usual.lprs(COUNTS) @ weights)


@pytest.mark.parametrize("total", [1, 1e-200, 50])
def test_small_weights_count_as_the_items_that_they_are(total):
    xs = blobs(dim=1)[:, 0]
    weighted, plain = (fit(xs, m.Gaussian(), weights=w) for w in ([total / 200] * 200, None))
    assert (weighted.n, len(weighted.components)) == (200, 2)
    assert weighted.log_predictive(xs) == pytest.approx(plain.log_predictive(xs))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "index 1 is -1"),
        ([math.nan, 1], "index 0 is nan"),
        ([1], "1 weights for 2 items"),
        ([0, 0], "weights of 0"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(DataError, match=message):
        fit([1, 2], m.Poisson(), weights=weights)


def test_a_bad_item_is_named_by_its_place_before_any_is_dropped():
    with pytest.raises(DataError, match="index 2 is -1"):
        fit([1, 2, -1], m.Poisson(), weights=[0, 1, 1])


def in_shards(xs, family, **options):
    with ThreadPoolExecutor(1) as pool:
        return fit_mixture_shards(np.array_split(xs, 3), family, executor=pool, **options)


@pytest.mark.parametrize("learner", [fit_mixture, partial(fit_mixture_kd, box_tol=0), in_shards])
def test_the_estimator_is_the_m_step_even_where_it_loses_likelihood(learner):
    xs, family = blobs(30, dim=1, gap=4)[:, 0], m.GaussianMean(1)
    start = fit(xs, family, n_components=2)
    weights, means = start.weights, np.array(start.components)
    for _ in range(3):
        shares = special.softmax(np.log(weights) + stats.norm.logpdf(xs[:, None], means), axis=1)
        weights, means = shares.mean(axis=0), xs @ shares / (shares.sum(axis=0) + 10)

    def shrunk(s):
        return s.n * s.mean() / (s.n + 10)

    found = run(learner(xs, family, start=start, estimator=shrunk, max_iter=3, tol=0))
    assert found.components == pytest.approx(tuple(means))
    assert found.log_likelihood < start.log_likelihood


def test_the_estimator_also_serves_the_search():
    model = m.Poisson().calibrated(COUNTS)
    found = fit(COUNTS, model, estimator=model.posterior_mean, max_components=3, tol=1e-12)
    assert len(found.components) == 2
    assert found.components == pytest.approx(tuple(map(model.posterior_mean, found.statistics)))
    with pytest.raises(ParameterError, match="estimator must be a function"):
        fit(COUNTS, model, estimator="mle")


def test_a_users_criterion_prices_each_component():
    class Aic:
        def penalty(self, *, dof, n, cut):
            return dof + 1

    class Broken:
        def penalty(self, *, dof, n, cut):
            return math.nan

    found = fit(COUNTS, m.Poisson(), criterion=Aic(), max_components=2)
    assert found.costs[2] == pytest.approx(4 - found.log_likelihood, abs=1e-3)
    with pytest.raises(ParameterError, match="Broken gave the penalty nan"):
        fit(COUNTS, m.Poisson(), criterion=Broken())


def test_the_evidence_is_near_the_sum_over_all_assignments():
    xs = [0, 1, 0, 2, 1, 9, 12, 10]
    found = fit(xs, m.Poisson(), criterion=Evidence(), max_components=2)
    model, terms = found.family, []
    for ones in np.ndindex(*[2] * len(xs)):
        parts = [[x for x, own in zip(xs, ones, strict=True) if own == j] for j in (0, 1)]
        weights = special.betaln(1 + len(parts[0]), 1 + len(parts[1]))
        terms.append(weights + sum(model.log_evidence(model.ss(part)) for part in parts))
    assert found.costs[1] == pytest.approx(-model.log_evidence(model.ss(xs)))
    assert found.costs[2] == pytest.approx(-special.logsumexp(terms), abs=0.5)


@pytest.mark.parametrize("centres", [[0, 100, 200], [0, 7, 1e6]])
def test_the_evidence_finds_clusters_far_narrower_than_the_data(centres):
    xs = np.random.default_rng(0).normal(np.repeat(centres, 50))
    assert len(fit(xs, m.Gaussian(), criterion=Evidence(), max_components=4).components) == 3


def test_the_evidence_needs_a_prior():
    with pytest.raises(CapabilityError, match="Bayesian"):
        fit(COUNTS, Bare(m.Poisson()), criterion=Evidence())


def test_a_start_need_not_be_a_fit():
    start = Mixture(m.Poisson(), [0.5, 0.5], (1.0, 9.0), 0, 0, 0, False)
    assert start.log_predictive([3]) == start.lprs([3])
    assert len(fit(COUNTS, m.Poisson(), start=start).statistics) == 2


def test_a_few_thousand_points_load_no_compiler():
    code = """
import sys, numpy as np
from fmodel import models, run
from fmodel.mixture import fit_mixture
xs = np.random.default_rng(0).normal(size=(2000, 2)) + np.arange(2000)[:, None] % 2 * 9
run(fit_mixture(xs, models.MultivariateGaussian(2), restarts=1, max_components=2))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_estimator_that_gives_no_theta_is_named():
    xs = np.random.default_rng(0).normal(size=50)
    with pytest.raises(ParameterError, match="the estimator gave"):
        run(fit_mixture(xs, m.Gaussian(), n_components=2, estimator=lambda s: s.mean()))
