"""Models that are fitted from their density alone, against SciPy and scikit-learn."""

import math
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn import linear_model

from fmodel import Bayesian, DataError, Iterative, ParameterError, describe, models as m, run
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.storage import dumps, loads

R, INF = np.random.default_rng, math.inf


class Place(NamedTuple):
    loc: float
    scale: float


def gumbel_lpr(theta, x):
    z = (x - theta.loc) / theta.scale
    return -z - np.exp(-z) - np.log(theta.scale)


def cauchy_lpr(theta, x):
    return -np.log(math.pi * theta.scale * (1 + ((x - theta.loc) / theta.scale) ** 2))


def laplace_lpr(theta, x):
    return -abs(x - theta.loc) / theta.scale - np.log(2 * theta.scale)


def placed(lpr, **options):
    options = {"bounds": ((-INF, 0), (INF, INF)), "vectorised": True, **options}
    return m.from_lpr(lpr, start=Place(0, 1), **options)


GUMBEL, CAUCHY = placed(gumbel_lpr), placed(cauchy_lpr)


def fit(model, xs):
    return model.mle(model.ss(xs))


def lifetimes(rng, scales, shape=1.5):
    times, ends = scales * rng.weibull(shape, len(scales)), rng.exponential(6, len(scales))
    return np.column_stack([np.minimum(times, ends), times < ends])


@pytest.mark.parametrize(("loc", "scale"), [(0, 1), (-1000, 3), (1e6, 0.01), (0, 1e-9), (3e9, 1e9)])
@pytest.mark.parametrize(
    ("lpr", "law"),
    [(gumbel_lpr, stats.gumbel_r), (cauchy_lpr, stats.cauchy), (laplace_lpr, stats.laplace)],
)
def test_the_search_finds_scipys_fit_in_any_units(lpr, law, loc, scale):
    z = law.rvs(size=101, random_state=R(1))
    theta = fit(placed(lpr), loc + scale * z)
    assert type(theta) is Place
    assert ((theta.loc - loc) / scale, theta.scale / scale) == pytest.approx(law.fit(z), abs=2e-4)


def test_a_density_of_one_item_at_a_time_gives_the_same_fit():
    xs = R(0).gumbel(3, 2, 40)
    assert fit(placed(gumbel_lpr, vectorised=False), xs) == pytest.approx(fit(GUMBEL, xs))
    assert fit(placed(gumbel_lpr, bounds=None), xs) == pytest.approx(fit(GUMBEL, xs))


def test_a_peak_on_a_bound_or_on_an_edge_of_the_support_is_found():
    coin = m.from_lpr(lambda p, x: math.log(p if x else 1 - p), start=0.5, bounds=(0, 1))
    assert (fit(coin, [0, 0]), fit(coin, [1])) == (0, 1)
    assert m.uncertainty(coin, coin.ss([0] * 10))[0]["high"] == pytest.approx(
        1 - math.exp(-0.192), 1e-3
    )
    flat = m.from_lpr(lambda top, x: -math.log(top) if x <= top else -INF, start=1.0)
    assert fit(flat, [1, 7, 3]) == pytest.approx(7)


def test_an_exponential_family_needs_no_mle():
    def ll(n, t, theta):
        a, rate = theta
        return n * (a * math.log(rate) - math.lgamma(a)) + (a - 1) * t[1] - rate * t[0]

    gamma = m.exponential_family(
        features=lambda x: (x, math.log(x)), ll=ll, start=(1.0, 1.0), bounds=((0, 0), (INF, INF))
    )
    xs = R(0).gamma(40, 300, 200)
    shape, _, scale = stats.gamma.fit(xs, floc=0)
    assert gamma.dof == 2
    assert isinstance(gamma, Iterative)
    for model in gamma, gamma.calibrated(xs):
        assert fit(model, xs) == pytest.approx((shape, 1 / scale), rel=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: placed(gumbel_lpr, bounds=((1, 0), (2, 9))), r"Place\(loc=0, scale=1\).*outside"),
        (lambda: placed(gumbel_lpr, bounds=(0, 9)), "same shape"),
        (lambda: m.from_lpr(max, start="a"), "finite numbers"),
        (lambda: m.from_lpr(max, start=math.nan), "finite numbers"),
        (lambda: m.from_lpr(max, bounds=(0, 1)), "start="),
        (lambda: m.from_lpr(max, start=0.0, support="text"), "support"),
        (lambda: m.exponential_family(features=list, ll=max), "start="),
        (lambda: fit(placed(lambda theta, x: x.sum()), [1, 2]), "one number for each item"),
        (lambda: m.StudentTTheta(0, 1, 0), "df"),
        (lambda: m.WeibullTheta(0, 1), "shape"),
        (lambda: m.LogisticRegression(-1), "n_features"),
        (lambda: m.PoissonRegression(2).lpr(m.GlmTheta(0, [1]), (1, 2, 3)), "coefficients"),
        (lambda: m.zero_inflated(m.Weibull()), "one number"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(ParameterError, match=message):
        make()


@pytest.mark.parametrize(
    ("model", "xs", "message"),
    [
        (m.from_lpr(lambda t, x: math.nan, start=2.5), [1], r"NaN at theta = 2\.5"),
        (m.from_lpr(lambda t, x: t * x, start=0.0), [1, 2], r"not converge.*theta = \d"),
        (m.from_lpr(lambda t, x: -INF, start=2.5), [1], r"not converge.*theta = 2\.5"),
        (GUMBEL, [3, 3, 3], r"not converge.*theta = Place\(loc=3"),
        (GUMBEL, [], "no data"),
        (GUMBEL, [1, None], "index 1.*missing"),
        (m.Weibull(), [(1, 1), (0, 1)], "index 1, column time"),
        (m.Weibull(), [(1, 2)], "index 0, column event"),
        (m.LogisticRegression(1), [(1, 1), (1, 0.5)], "index 1, column response"),
        (m.PoissonRegression(1), [(1, -1)], "index 0, column response"),
    ],
)
def test_a_fit_that_fails_says_why(model, xs, message):
    with pytest.raises(DataError, match=message):
        fit(model, xs)


@pytest.mark.parametrize("least", [0, 1e-9])
def test_a_calibrated_model_spreads_ties_over_their_rounding_error(least):
    normal = placed(lambda t, x: stats.norm._logpdf((x - t[0]) / t[1]) - np.log(t[1]),
                    bounds=((-INF, least), (INF, INF)))  # fmt: skip
    assert fit(normal.calibrated([1, 2, 3]), [3, 3, 3]) == pytest.approx((3, 12**-0.5))


def test_the_evidence_is_close_to_the_integral():
    """The prior is flat in the centre, times the likelihood of two items spread as the data is."""
    model = m.from_lpr(lambda at, x: stats.logistic._logpdf(x - at), start=0.0, vectorised=True)
    everything = R(0).logistic(size=30)
    xs = everything[:12] + 1

    def integral(xs):
        def likelihood(at):
            return math.exp(model.lprs(at, xs).sum() + 2 * model.lprs(at, everything).mean())

        return math.log(integrate.quad(likelihood, -20, 20, epsabs=0)[0])

    assert not isinstance(model, Bayesian)
    found = model.calibrated(everything).log_evidence(model.ss(xs))
    assert found == pytest.approx(integral(xs) - integral([]), abs=0.15)


@pytest.mark.parametrize("df", [0.6, 3, 30])
def test_students_t_is_scipys(df):
    xs, model = 5 + 2 * R(2).standard_t(df, 400), m.StudentT()
    best_df, loc, scale = stats.t.fit(xs, df, loc=5, scale=2)
    for own in model, model.starting_from(m.StudentTTheta(5, 2, 1e6)):
        theta = fit(own, xs)
        assert (theta.mean, theta.scale, theta.df) == pytest.approx((loc, scale, best_df), rel=1e-3)
    assert model.lprs(theta, xs) == pytest.approx(
        stats.t.logpdf(xs, theta.df, theta.mean, theta.scale)
    )


@pytest.mark.parametrize("shape", [0.3, 1.5, 40])
def test_the_censored_weibull_is_scipys(shape):
    rows, model = lifetimes(R(3), np.full(100, 4.0), shape), m.Weibull()
    data = stats.CensoredData.right_censored(rows[:, 0], rows[:, 1] == 0)
    c, _, scale = stats.weibull_min.fit(data, shape, floc=0, scale=4)
    theta = fit(model, rows)
    assert (theta.shape, theta.scale) == pytest.approx((c, scale), rel=1e-3)
    law = stats.weibull_min(theta.shape, scale=theta.scale)
    expected = np.where(rows[:, 1], law.logpdf(rows[:, 0]), law.logsf(rows[:, 0]))
    assert model.lprs(theta, rows) == pytest.approx(expected)
    assert theta.mean == pytest.approx(law.mean())


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (2000, 1e-3), (0, 1e9)])
def test_the_regressions_are_scikit_learns(offset, unit):
    rng = R(4)
    x, weights = rng.normal(size=(300, 2)), rng.uniform(0, 2, 300)
    etas = 0.5 + x @ [1, -0.5]
    for model, peer, y, law in [
        (m.LogisticRegression(2), linear_model.LogisticRegression(C=1e12, tol=1e-10),
         rng.logistic(size=300) < etas, stats.bernoulli),
        (m.PoissonRegression(2), linear_model.PoissonRegressor(alpha=0, tol=1e-10),
         rng.poisson(np.exp(etas)), stats.poisson),
    ]:  # fmt: skip
        rows = np.column_stack([offset + unit * x, y])
        theta, peer = model.mle(model.weighted_ss(rows, weights)), peer.fit(x, y, weights)
        assert theta.coefficients * unit == pytest.approx(peer.coef_.ravel(), rel=1e-4)
        means = getattr(peer, "predict_proba", peer.predict)(x).reshape(300, -1)[:, -1]
        assert model.predict(theta, rows[:, :2]) == pytest.approx(means, rel=1e-4)
        assert model.lprs(theta, rows) == pytest.approx(law.logpmf(y, means), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (m.LogisticRegression(1), [(0, 0), (1, 0), (2, 1), (3, 1)]),
        (m.LogisticRegression(1), [(5, 1), (5, 1)]),
        (m.PoissonRegression(1), [(0, 0), (1, 0)]),
        (m.Weibull(), [(2, 0), (9, 0)]),
    ],
)
def test_separated_classes_and_wholly_censored_times_get_a_finite_theta(model, rows):
    theta = fit(model, rows)
    assert np.isfinite(list(describe(model).numbers(theta).values())).all()
    assert model.ll(model.ss(rows), theta) == pytest.approx(0, abs=1e-8)


FAMILIES = {
    "student_t": (m.StudentT(), R(0).standard_t(3, 40).round(1)),
    "weibull": (m.Weibull(), lifetimes(R(0), np.ones(40))),
    "logistic": (m.LogisticRegression(1), np.column_stack([R(0).normal(size=40), np.r_[:40] % 2])),
    "poisson": (m.PoissonRegression(1), R(0).poisson(2, (40, 2))),
    "from_lpr": (GUMBEL, R(0).gumbel(size=40)),
}


@pytest.mark.parametrize(("model", "xs"), FAMILIES.values(), ids=FAMILIES)
def test_equal_items_give_equal_statistics_and_estimates_however_they_came(model, xs):
    model = model.calibrated(xs)
    s, table = model.ss(xs), pd.DataFrame(xs) if xs.ndim > 1 else pd.Series(xs)
    for other in [
        model.ss(table),
        model.ss(xs[::-1].tolist()),
        model.remove_ss(model.add_ss(model.ss(xs[:9]), xs), xs[:9]),
        pickle.loads(pickle.dumps(s)),
        run(loads(dumps(s), m.Multiset)),
    ]:
        assert (other, hash(other), model.mle(other)) == (s, hash(s), model.mle(s))
    loaded = run(loads(dumps(model), type(model), model=GUMBEL))
    assert (loaded, loaded.log_evidence(s)) == (model, model.log_evidence(s))


def test_a_statistic_does_not_change_with_the_array_that_it_came_from():
    s = GUMBEL.ss(xs := np.array([1.0, 2.0]))
    xs[0] = 9
    assert s.counts == {1: 1, 2: 1}


def test_mixtures_chains_and_classifiers_find_two_gumbels():
    side = np.arange(300) // 50 % 2
    xs = R(5).gumbel(12 * side, 1 + side)
    expected = [pytest.approx(stats.gumbel_r.fit(xs[side == j]), abs=0.1) for j in (0, 1)]
    assert sorted(run(fit_mixture(xs, GUMBEL, n_components=2)).components) == expected
    assert sorted(run(fit_hmm(xs, GUMBEL, n_states=2)).states) == expected
    assert np.mean(run(fit_classifier(xs, side, GUMBEL)).predict(xs) == side) > 0.99


def test_a_nearby_theta_saves_work_inside_a_combinator_too():
    calls = []
    model = m.missing(placed(lambda theta, x: calls.append(theta) or gumbel_lpr(theta, x)))
    s = model.ss([*R(0).gumbel(-500, 3, 50), None])
    theta, cold = model.mle(s), len(calls)
    assert model.starting_from(theta).mle(s) == pytest.approx(theta)
    assert len(calls) - cold < cold / 5
    assert not isinstance(m.missing(m.Gaussian()), Iterative)


def test_zeros_have_a_probability_of_their_own_in_predictions():
    model = m.zero_inflated(m.Exponential())
    xs = np.append(np.zeros(4000), R(0).exponential(2, 6000))
    law = m.predictive(model.calibrated(xs), model.ss(xs))
    assert law.quantile(0.3) == 0
    assert (law.cdf(0), law.mean) == pytest.approx((0.4, xs.mean()), rel=1e-3)
    assert law.quantile(0.7) == pytest.approx(xs.mean() / 0.6 * math.log(2), rel=1e-3)
    with pytest.raises(DataError, match="but zeros"):
        fit(model, [0, 0])


def test_zero_inflated_counts_have_the_likelihood_of_the_usual_mixture():
    rng, model = R(0), m.zero_inflated(m.Poisson())
    xs = rng.poisson(1.5, 500) * (rng.random(500) < 0.6)

    def lpr(theta, x):
        return np.log(theta[0] * (x == 0) + (1 - theta[0]) * stats.poisson.pmf(x, theta[1]))

    usual = m.from_lpr(lpr, start=(0.5, 1.0), bounds=((0, 0), (1, INF)), vectorised=True)
    theta, mixed = fit(model, xs), fit(usual, xs)
    assert (theta.zeros, theta.rest) == pytest.approx((np.mean(xs == 0), mixed[1]), rel=1e-5)
    assert model.lprs(theta, range(30)) == pytest.approx(usual.lprs(mixed, range(30)), rel=1e-4)
    assert describe(model).means([theta]) == pytest.approx([xs.mean()])
    draws = model.sample(theta, 20_000, rng)
    assert np.bincount(draws.astype(int))[:4] / 20_000 == pytest.approx(
        np.exp(model.lprs(theta, range(4))), abs=0.01
    )
    assert model.lpr(fit(model, [1, 1]), 1) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("at_0", [lambda x: x, lambda x: x + 0 * math.log(x)], ids=["any", "error"])
def test_counts_that_start_from_1_are_not_truncated_again(at_0):
    tries = m.exponential_family(
        features=lambda x: (at_0(x),),
        ll=lambda n, t, p: m.xlogy(n, p) + m.xlogy(t[0] - n, 1 - p),
        mle=lambda n, t: n / t[0],
        dof=1,
        support="counts",
    )
    model, xs = m.zero_inflated(tries), [0, 0, 0, 1, 3, 8]
    theta = model.mle(s := model.ss(xs))
    assert (theta.zeros, theta.rest) == (0.5, 0.25)
    exact = 6 * math.log(0.5) + stats.geom(0.25).logpmf([1, 3, 8]).sum()
    assert model.ll(s, theta) == pytest.approx(exact)


@pytest.mark.parametrize("seen", range(4))
@pytest.mark.parametrize(("seed", "df"), [(0, 1e6), (2, 1.2)])
def test_student_t_gives_the_next_item_an_evidence_that_integrates_to_about_1(seed, df, seen):
    xs = R(seed).standard_t(df, 45) + np.repeat([0, 6, 0], 15)
    model, grid = m.StudentT().calibrated(xs), xs[0] + np.sinh(np.linspace(-9, 9, 60)) / 50
    after = np.array([model.log_evidence(model.ss([*xs[:seen], x])) for x in grid])
    densities = np.exp(after - model.log_evidence(model.ss(xs[:seen])))
    assert integrate.trapezoid(densities, grid) == pytest.approx(1, abs=0.2)
