"""Priors that are stated, and priors that are fitted to parts, against SciPy and simulations."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from fmodel import (
    CapabilityError,
    Evidence,
    ParameterError,
    fading,
    models as m,
    rolling,
    run,
    stack,
)
from fmodel.changepoint import binary_segment, change_posterior, segment
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.models import estimators
from fmodel.storage import dumps, loads
from fmodel.tree import grow_tree
from tests.models.registry import CASES
from tests.wrappers import wrapped

R, G = np.random.default_rng, m.Gaussian()
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def stated(model, xs):
    return m.with_prior(model, model.ss(xs))


def own_poisson(**more):
    return m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, rate: m.xlogy(t[0], rate) - n * rate,
        mle=lambda n, t: float(t[0] / n),
        log_base=lambda x: -math.lgamma(x + 1),
        dof=1,
        **more,
    )


@pytest.mark.parametrize(
    ("model", "imagined", "xs", "prior"),
    [
        (m.Bernoulli(), [1, 1, 0, 0, 0, 0, 0], [1, 0, 1], stats.beta(2, 5)),
        (m.Binomial(), [(2, 7)], [(3, 4)], stats.beta(2, 5)),
        (m.Geometric(), [1, 4], [0, 3], stats.beta(2, 5)),
        (m.Poisson(), [3, 4], [9, 1, 5], stats.gamma(7, scale=1 / 2)),
        (m.PoissonRate(), [(7, 2)], [(9, 1.5)], stats.gamma(7, scale=1 / 2)),
        (m.Exponential(), [1, 2, 4], [0.5, 9], stats.gamma(3, scale=1 / 7)),
        (m.GaussianMean(2), [-9, 0, 0, 13], [3, 5], stats.norm(1, 1)),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "ss") else "",
)
def test_a_stated_prior_is_exactly_its_items(model, imagined, xs, prior):
    model, s = stated(model, imagined).calibrated(xs), model.ss(xs)

    def average(f):
        return integrate.quad(lambda u: f(t := prior.ppf(u)) * math.exp(model.ll(s, t)), 0, 1)[0]

    assert model.log_evidence(s) == pytest.approx(math.log(average(lambda t: 1)), abs=1e-5)
    assert model.posterior_mean(s) == pytest.approx(average(float) / average(lambda t: 1), 1e-4)
    assert repr(model.ss(imagined)) in repr(model) == str(model)


def test_a_stated_gaussian_prior_predicts_by_students_t():
    imagined, xs = [1.0, 2.0, 6.0], [4.0, 9.0]
    law, both = m.predictive(stated(G, imagined), G.ss(xs)), np.array(imagined + xs)
    truth = stats.t(5, both.mean(), both.std() * math.sqrt(1 + 1 / 5))
    assert law.lprs([0, 7]) == pytest.approx(truth.logpdf([0, 7]))
    assert law.interval(0.9) == pytest.approx(truth.interval(0.9))


@every_case
def test_no_learner_changes_a_stated_prior(case):
    imagined, xs = case.draw(R(0), 200), case.draw(R(1), 20)
    model = stated(case.model, imagined)
    s = model.ss(xs)
    later = m.fit_prior(model.calibrated(xs).centred_on(s), [model.ss(xs[:9]), model.ss(xs[9:])])
    assert later.log_evidence(s) == pytest.approx(model.log_evidence(s))
    pooled = model.mle(model.add_ss(s, imagined))
    assert model.lprs(later.posterior_mean(s), xs) == pytest.approx(model.lprs(pooled, xs))
    assert stack(xs, later).running().costs(Evidence())[-1] == pytest.approx(-later.log_evidence(s))


def test_a_tree_and_a_search_use_the_stated_prior_of_each_label():
    xs, model = [0, 1, 0, 1] * 5 + [30, 32] * 10, stated(m.Poisson(), [3, 4])
    tree = run(grow_tree(np.arange(40.0)[:, None], xs, model))
    assert tree.predict_mean([[0], [39]]) == pytest.approx([17 / 22, 627 / 22])
    found = run(segment(xs, model, criterion=Evidence()))
    assert run(loads(dumps(found), object)).model.posterior_mean(model.ss([])) == 3.5
    pairs = stated(m.given("ab", m.Poisson()), [("a", 3), ("b", 50)]).calibrated([("a", 9)])
    assert pairs.posterior_mean(pairs.ss([])) == {"a": 3, "b": 50}


@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (m.Poisson(), []),
        (m.Poisson(), [0, 0]),
        (m.Bernoulli(), [1, 1]),
        (m.Categorical("abc"), ["a", "b"]),
        (m.Multinomial(2), [(3, 0)]),
        (m.Binomial(), [(0, 0)]),
        (m.NegativeBinomial(2), [0]),
        (m.Exponential(), [0]),
        (G, [4]),
        (m.Gamma(), [2, 2]),
        (m.VonMises(), [1]),
        (m.MultivariateGaussian(2), [(0, 0), (1, 1)]),
        (m.LinearRegression(1), [(1, 0), (1, 2)]),
        (m.product(G, m.Poisson()), [(1, 0), (2, 0)]),
    ],
    ids=str,
)
def test_an_improper_prior_is_refused(model, xs):
    with pytest.raises(ParameterError, match="improper"):
        stated(model, xs)


def test_the_posterior_mean_follows_a_users_own_prior_or_is_refused():
    def evidence(n, t):
        before = special.gammaln(100) - 100 * math.log(100)
        return special.gammaln(100 + t[0]) - (100 + t[0]) * math.log(100 + n) - before

    xs, model = [9, 11, 10, 12], own_poisson(log_evidence=evidence)
    with pytest.raises(CapabilityError, match="with_prior"):
        model.calibrated(xs).posterior_mean(model.ss(xs))
    assert stated(model, [1] * 100).posterior_mean(model.ss(xs)) == pytest.approx(142 / 104)
    assert m.predictive(model, model.ss(xs)).lprs([2]) == pytest.approx(
        stats.nbinom.logpmf(2, 142, 104 / 105)
    )
    with pytest.raises(CapabilityError, match="cannot be stated"):
        stated(wrapped(G, ("with_prior",)), xs)


def test_fitting_recovers_the_prior_from_which_the_parts_were_drawn():
    rng = R(0)
    sds = 2 / np.sqrt(rng.gamma(3, 1 / 3, 250))
    parts = rng.normal(rng.normal(50, sds * 10), sds, (6, 250)).T
    model = m.fit_prior(G.calibrated(parts.ravel()), list(map(G.ss, parts)))
    truth = stats.t(6, 50, 2 * math.sqrt(101))
    assert m.predictive(model, G.ss([])).interval(0.9) == pytest.approx(truth.interval(0.9), abs=6)
    assert model.posterior_mean(G.ss([50])).sd == pytest.approx(2 * math.sqrt(6 / 7), rel=0.15)
    assert "fitted prior" in repr(model)
    counts = rng.poisson(rng.gamma(20, 0.5, 250), (4, 250)).T
    rates = m.fit_prior(m.Poisson().calibrated(counts.ravel()), list(map(m.Poisson().ss, counts)))
    assert m.predictive(rates, rates.ss([])).sd == pytest.approx(math.sqrt(15), rel=0.1)


@every_case
def test_a_fitted_prior_is_one_prior_on_every_path(case):
    xs = case.draw(R(0), 60)
    model = case.model.calibrated(xs)
    model = m.fit_prior(model, [model.ss(xs[i : i + 20]) for i in (0, 20, 40)])
    s = model.ss(xs[:30])
    assert stack(xs, model).running().costs(Evidence())[29] == pytest.approx(-model.log_evidence(s))
    assert model.log_evidence(s) < model.ll(s, model.mle(s))
    assert run(loads(dumps(model), object, model=case.model)).log_evidence(s) == model.log_evidence(
        s
    )


def test_the_fitted_prior_of_a_multinomial_predicts_its_own_posterior_mean():
    parts, model = [[(9, 1, 4)], [(3, 0, 12)], [(5, 2, 5)]], m.Multinomial(3)
    model = m.fit_prior(model.calibrated([x for (x,) in parts]), list(map(model.ss, parts)))
    law = m.predictive(model, s := model.ss(parts[1]))
    rows = [x for x in itertools.product(range(5), repeat=3) if sum(x) == 4]
    assert np.exp(law.lprs(rows)).sum() == pytest.approx(1)
    assert np.exp(law.lprs(np.eye(3))) == pytest.approx(model.posterior_mean(s))


LEVELS = np.repeat([0, 5, 100], 100) + R(0).normal(size=300)


@pytest.mark.parametrize("search", [segment, binary_segment])
@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (G, LEVELS),
        (wrapped(G), LEVELS),
        (m.LinearRegression(1), np.column_stack([range(300), LEVELS])),
        (m.MultivariateGaussian(2), np.column_stack([LEVELS, R(1).normal(size=300)])),
        (m.Exponential(), R(0).exponential(np.repeat([1, 30, 1e8], 100))),
        (m.Gamma(), R(0).gamma(400, np.repeat([1, 1.3, 100], 100))),
    ],
    ids=["gaussian", "wrapped", "line", "rows", "exponential", "gamma"],
)
def test_a_large_change_hides_no_small_one_from_the_evidence(search, model, xs):
    assert run(search(xs, model, criterion=Evidence())).changes == pytest.approx((100, 200), abs=3)


def test_a_prior_that_the_caller_calibrated_stays_in_a_search():
    model = G.calibrated(LEVELS)
    assert run(segment(LEVELS, model, criterion=Evidence())).model == model


def test_the_order_of_unordered_counts_does_not_move_their_shape():
    xs, model = R(0).negative_binomial(1, 0.2, 500), m.NegativeBinomial()
    found, shuffled = (run(fit_mixture(own, model)) for own in (np.sort(xs), xs))
    assert found.family.shape == shuffled.family.shape == pytest.approx(1, rel=0.2)
    assert len(found.components) == 1
    tree = run(grow_tree(R(1).random((500, 1)), np.sort(xs), model))
    assert (tree.model.shape, len(tree.leaves)) == (found.family.shape, 1)


@pytest.mark.parametrize("half_life", [1, 2, 5])
def test_the_unbiased_variance_of_faded_items_is_that_of_pandas(half_life):
    xs = R(0).normal(0, 2, 60)
    steps = list(fading(xs, G, lambda s: s, half_life=half_life))[1:]
    steps[-1] = run(loads(dumps(steps[-1]), m.Moments))
    expected = pd.Series(xs).ewm(halflife=half_life).std()[1:]
    assert [estimators.gaussian_unbiased(s).sd for s in steps] == pytest.approx(list(expected))


def test_a_gamma_has_an_estimate_from_ties():
    model = m.Gamma()
    faded = fading([2.0, 3.0, 5.0], model, model.mle, half_life=1)
    assert [t.shape / t.rate for t in faded] == pytest.approx([2, 8 / 3, 4])
    rolled = rolling([2, 2, 2, 4], model, model.mle, window=2)
    assert [t.shape / t.rate for t in rolled] == pytest.approx([2, 2, 3])


@pytest.mark.parametrize("chain", [False, True])
def test_faded_counts_of_labels_can_be_stored(chain):
    model, xs = m.Categorical("abc"), R(0).choice(list("abc"), 100).tolist()
    if chain:
        model, xs = m.given("abc", model), list(itertools.pairwise(xs))
    *_, s = fading(xs, model, lambda s: s, half_life=7)
    assert run(loads(dumps(s), object)) == s


def test_the_predictive_of_a_gamma_with_a_fitted_prior_integrates_to_1():
    parts, model = R(0).gamma(30, [[1], [5], [40]], (3, 5)), m.Gamma()
    model = m.fit_prior(model.calibrated(parts.ravel()), list(map(model.ss, parts)))
    law, grid = m.predictive(model, model.ss(parts[0])), np.linspace(1, 200, 400)
    assert integrate.trapezoid(np.exp(law.lprs(grid)), grid) == pytest.approx(1, abs=1e-3)
    assert model.posterior_mean(model.ss(parts[0])).shape == pytest.approx(30, rel=0.6)


def test_a_tree_of_labels_uses_a_fitted_prior_on_every_path():
    labels, model = list("aabacaabaa" + "ccbcccbcac") * 2, m.Categorical("abc")
    model = m.fit_prior(model.calibrated(labels), [model.ss(labels[:10]), model.ss(labels[10:20])])
    features = (np.arange(40) % 20)[:, None]
    fast, plain = (run(grow_tree(features, labels, f)) for f in (model, wrapped(model, ("stack",))))
    assert fast.cost == pytest.approx(plain.cost)


def test_a_density_takes_a_stated_prior_whose_evidence_is_the_conjugate_one():
    def lpr(mean, x):
        return -((x - mean) ** 2 + math.log(math.tau)) / 2

    density, known = m.from_lpr(lpr, start=0.0), m.GaussianMean(1)
    imagined, xs = [1.0, 2.0, 6.0], [4.0, 5.5, 3.0, 7.0]
    ours, exact = (m.with_prior(own, own.ss(imagined)) for own in (density, known))
    for own in ours, ours.calibrated(xs), ours.centred_on(ours.ss(xs)):
        assert own.log_evidence(own.ss(xs)) == pytest.approx(exact.log_evidence(exact.ss(xs)))
        assert own.posterior_mean(own.ss(xs)) == pytest.approx(np.mean(imagined + xs))
    assert str(ours).endswith("with a stated prior of weight 3 at 3")


def test_a_density_refuses_a_prior_that_has_no_peak():
    for model, items in (m.StudentT(), [1, 1]), (m.LogisticRegression(1), [(0, 0), (1, 1)]):
        with pytest.raises(ParameterError, match="improper"):
            m.with_prior(model, model.ss(items))


def _normal_ll(n, t, theta):
    mean, variance = theta
    return -n / 2 * np.log(variance) - (t[1] - 2 * mean * t[0] + n * mean**2) / (2 * variance)


OF_TWO_PARAMETERS = {
    "VonMises": m.VonMises(),
    "exponential_family": m.exponential_family(
        features=lambda x: (x, x * x),
        ll=_normal_ll,
        mle=lambda n, t: (t[0] / n, max(t[1] / n - (t[0] / n) ** 2, 1e-9)),
        dof=2,
    ),
    "from_lpr": m.from_lpr(
        lambda theta, x: -(((x - theta[0]) / theta[1]) ** 2) / 2 - np.log(theta[1]),
        start=(0.0, 1.0),
        bounds=((-np.inf, 0), (np.inf, np.inf)),
        vectorised=True,
    ),
}


@pytest.mark.parametrize("name", OF_TWO_PARAMETERS)
def test_a_large_change_hides_no_small_one_under_any_models_evidence(name):
    xs = np.random.default_rng(0).normal(np.repeat([0, 0.1, 2], 100), 0.015)
    found = run(binary_segment(xs, OF_TWO_PARAMETERS[name], criterion=Evidence()))
    assert found.changes == (100, 200)


def test_a_large_change_hides_no_small_one_from_a_posterior_whose_rate_is_given():
    xs = np.random.default_rng(0).normal(np.repeat([0, 7, 100], 100))
    assert run(change_posterior(xs, m.Gaussian(), rate=0.01)).probabilities[100] > 0.9


@pytest.mark.parametrize("name", OF_TWO_PARAMETERS)
def test_narrow_classes_are_told_apart_under_any_model(name):
    xs, labels = np.add.outer(np.arange(10) / 5, [-0.01, 0, 0.01]).ravel(), np.arange(30) // 3
    classifier = run(fit_classifier(xs, labels, OF_TWO_PARAMETERS[name]))
    assert classifier.predict_proba(xs)[np.arange(30), labels].min() > 0.9


def test_a_long_series_has_its_prior_fitted_though_no_single_cut_pays():
    xs = np.random.default_rng(0).normal(size=10**5)
    xs[50_000:50_050] += 3
    found = run(segment(xs, m.GaussianMean(1), criterion=Evidence()))
    assert found.changes == pytest.approx([50_000, 50_050], abs=2)
    assert "fitted prior" in str(found.model)
