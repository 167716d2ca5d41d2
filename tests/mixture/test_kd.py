"""EM over a kd-tree: its bounds hold, and its answers are plain EM's."""

import numpy as np
import pytest
from scipy import special

from fmodel import CapabilityError, Mml, models as m, run
from fmodel.mixture import Bell, Mixture, fit_mixture_kd
from fmodel.mixture._em import Em, Parameters
from fmodel.mixture._kd_tree import _NARROW, Nodes, refined, root, unevenness
from fmodel.mixture._points import points_of
from tests.mixture.data import PLANE, Bare, blobs, fit

FAMILIES = [
    (m.Gaussian(), 0),
    (m.GaussianMean(1), 0),
    (PLANE, slice(2)),
    (m.MultivariateGaussian(3, "diagonal"), slice(3)),
    (m.product(m.Gaussian(), PLANE), slice(3)),
]


def bells_of(mixture, xs):
    points = points_of(Em(mixture.family, xs))
    return points, points.bells(Parameters(mixture.weights, mixture.components))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_no_responsibility_varies_in_a_box_by_more_than_its_bound(dim):
    rng, family = np.random.default_rng(dim), m.MultivariateGaussian(dim)
    roots = rng.normal(size=(4, dim, dim))
    thetas = [m.MultivariateGaussianTheta(rng.normal(size=dim), r @ r.T) for r in roots]
    at = Parameters(rng.dirichlet(np.ones(4)), tuple(thetas))
    middles, reach = rng.normal(0, 2, (dim, 200)), 10 ** rng.uniform(-3, 1, (dim, 200))
    boxes = Nodes(np.zeros(200), np.zeros(200), middles - reach, middles + reach)
    radii = [(reach**2 * np.diag(np.linalg.inv(t.covariance))[:, None]).sum(0) for t in thetas]
    bounds = unevenness(boxes, points_of(Em(family, np.zeros((1, dim)))).bells(at))
    points = middles.T[:, None] + reach.T[:, None] * rng.uniform(-2, 2, (300, dim)).clip(-1, 1)
    joint = [family.lprs(theta, points.reshape(-1, dim)) for theta in thetas]
    shares = special.softmax(joint + at.log_weights[:, None], axis=0).reshape(4, 200, 300)
    seen = (np.ptp(shares, axis=2) * np.maximum(np.sqrt(radii) / _NARROW, 1)).max(axis=0)
    assert (seen <= bounds + 1e-9).all()
    assert np.median(bounds / (seen + 1e-12)) < 2  # and they are of use


@pytest.mark.parametrize(("family", "columns"), FAMILIES, ids=str)
def test_at_tolerance_0_it_is_plain_em(family, columns):
    xs = blobs(150, dim=3, gap=2, k=3).round(1)[:, columns]
    start = fit(xs, family, n_components=3, max_iter=0, restarts=1)
    plain = fit(xs, Bare(start.family), start=start, max_iter=5, tol=0)
    boxed = run(fit_mixture_kd(xs, family, start=start, max_iter=5, tol=0, box_tol=0))
    assert boxed.history == pytest.approx(plain.history, rel=1e-12)
    assert boxed.responsibilities(xs) == pytest.approx(plain.responsibilities(xs), abs=1e-10)


@pytest.mark.parametrize("gap", [1.5, 3, 10])
def test_it_loses_little_and_reports_the_exact_likelihood(gap):
    xs = blobs(20_000, gap=gap, k=3)
    start = fit(xs[::100], PLANE, n_components=3, max_iter=0, restarts=1)
    plain = fit(xs, PLANE, start=start, max_iter=20, tol=0)
    boxed = run(fit_mixture_kd(xs, PLANE, start=start, max_iter=20, tol=0))
    assert abs(plain.log_likelihood - boxed.log_likelihood) < 1e-4 * len(xs)
    assert boxed.log_likelihood == pytest.approx(boxed.lprs(xs).sum(), rel=1e-12)
    assert np.diff(boxed.history).min() > -1e-7
    assert boxed.history[-1] <= boxed.log_likelihood + 1e-7


def test_a_frontier_is_small_and_holds_every_point_once():
    xs = blobs(50_000, gap=3)
    points, bells = bells_of(fit(xs[::500], PLANE, n_components=2), xs)
    frontier = refined(root(points.coordinates), points.coordinates, bells, 0.05)
    (means, counts, covariances), loose = frontier.statistics, frontier.loose
    assert len(counts) + loose.shape[1] < len(xs) / 10
    assert counts.sum() + loose.shape[1] == len(xs)
    products = (means * counts) @ means.T + covariances @ counts + loose @ loose.T
    assert products == pytest.approx(xs.T @ xs)


def test_a_faint_narrow_component_inside_a_broad_one_is_not_lost():
    rng = np.random.default_rng(0)
    xs = np.concatenate([rng.normal(0, 1, 100_000), rng.normal(0.5, 0.1, 400)])
    thetas = [m.GaussianTheta(0, 1), m.GaussianTheta(0.45, 0.15)]
    start = Mixture(m.Gaussian(), [0.996, 0.004], thetas, 0, 0, 0, False)
    plain = fit(xs, m.Gaussian(), start=start, max_iter=30, tol=0).components[1]
    boxed = run(fit_mixture_kd(xs, m.Gaussian(), start=start, max_iter=30, tol=0)).components[1]
    assert (boxed.mean, boxed.sd) == pytest.approx((plain.mean, plain.sd), abs=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e9), ((1e-9, 1e9), 0), (1e130, 0)])
def test_units_and_offsets_change_nothing(scale, offset):
    xs = blobs(2000, gap=3)
    ys, options = xs * scale + offset, {"n_components": 2, "restarts": 1}
    usual, moved = (run(fit_mixture_kd(data, PLANE, **options)) for data in (xs, ys))
    assert moved.responsibilities(ys) == pytest.approx(usual.responsibilities(xs), abs=2e-3)


def test_the_criterion_chooses_over_a_tree_too():
    xs = blobs(3000, dim=1, gap=5, k=3)[:, 0]
    found = run(fit_mixture_kd(xs, m.Gaussian(), criterion=Mml(), sample_size=500, restarts=2))
    assert (len(found.components), found.converged) == (3, True)


def test_a_users_family_can_be_quadratic():
    class Unit(Bare):
        def bell(self, mean):
            return Bell(-np.log(2 * np.pi) / 2, np.array([mean]), np.eye(1))

        def mle_of_moments(self, mean, covariance):
            return float(mean[0])

    xs = blobs(500, dim=1)[:, 0]
    found = run(fit_mixture_kd(xs, Unit(m.GaussianMean(1)), n_components=2))
    assert found.components == pytest.approx((xs[:500].mean(), xs[500:].mean()), abs=1e-2)


@pytest.mark.parametrize(
    ("xs", "family", "name"),
    [
        ([1, 2], m.Poisson(), "Poisson"),
        ([1, 2], m.missing(m.Gaussian()), "Missing"),
        ([(1, 2), (3, 4)], m.product(m.Gaussian(), m.Poisson()), "Poisson"),
    ],
)
def test_other_families_are_refused_with_the_cure(xs, family, name):
    with pytest.raises(CapabilityError, match=f"Quadratic, but {name} .* use fit_mixture"):
        run(fit_mixture_kd(xs, family))
