"""The estimates of the families for dispersed counts, trials and angles."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from fmodel import CapabilityError, DataError, ItemError, ParameterError, models as m


@pytest.mark.parametrize("concentration", [0.05, 1, 2.4, 30, 4e3, 1e7])
def test_the_von_mises_mle_solves_the_likelihood_equation(concentration):
    xs = np.random.default_rng(0).vonmises(-3, concentration, 300)
    theta = m.VonMises().mle(m.VonMises().ss(xs))
    length = abs(np.exp(1j * xs).mean())
    expected = optimize.brentq(lambda k: special.i1e(k) / special.i0e(k) - length, 1e-9, 1e9)
    assert theta.concentration == pytest.approx(expected, rel=1e-6)
    assert theta.mean == pytest.approx(stats.circmean(xs, math.pi, -math.pi))


def test_opposite_angles_have_no_direction_and_equal_ones_a_finite_density():
    model = m.VonMises()
    assert model.mle(model.ss([0, math.pi])).concentration == pytest.approx(0, abs=1e-12)
    ties = model.ss([1, 1])
    assert math.isfinite(model.ll(ties, model.mle(ties)))


@pytest.mark.parametrize("shape", [0.5, 4, 30])
@pytest.mark.parametrize("levels", [[40], [5, 5000, 20, 400, 60]])
def test_the_negative_binomials_shape_is_unmoved_by_changes_in_level(shape, levels):
    means = np.repeat(levels, 3000 // len(levels))
    xs = np.random.default_rng(1).negative_binomial(shape, shape / (shape + means))
    assert m.NegativeBinomial().calibrated(xs).shape == pytest.approx(shape, rel=0.15)


@pytest.mark.parametrize("xs", [[0] * 50, [3], [7] * 9, np.random.default_rng(2).poisson(20, 500)])
def test_counts_with_no_extra_spread_get_a_shape_like_a_poissons(xs):
    assert m.NegativeBinomial().calibrated(xs).shape > 100


def test_a_negative_binomial_keeps_a_given_shape_and_needs_one_for_a_likelihood():
    assert m.NegativeBinomial(3).calibrated([1, 50, 2]).shape == 3
    with pytest.raises(CapabilityError, match="shape is known"):
        m.NegativeBinomial().lpr(1.0, 2)
    with pytest.raises(DataError, match="not a statistic of"):
        m.NegativeBinomial(3).ll(m.NegativeBinomial(4).ss([1]), 1.0)


@pytest.mark.parametrize(
    ("model", "xs", "message"),
    [
        (m.Binomial(), [(1, 2), (5, 3)], "index 1, column successes, is 5.0; there cannot be more"),
        (m.Binomial(), [(1, 2.5)], "column trials"),
        (m.Multinomial(2), [(1, 2), (0, -1)], "index 1, column 1"),
        (m.NegativeBinomial(), [1, 0.5], "index 1"),
        (m.VonMises(), [1, math.inf], "index 1"),
    ],
)
def test_a_bad_item_is_named(model, xs, message):
    with pytest.raises(ItemError, match=message):
        model.ss(xs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: m.Multinomial(0),
        lambda: m.Multinomial(2).lpr((0.5, 0.6), (1, 1)),
        lambda: m.NegativeBinomial(0),
        lambda: m.GaussianVariance(math.nan),
        lambda: m.VonMisesTheta(0, -1),
    ],
)
def test_a_bad_parameter_is_refused(make):
    with pytest.raises(ParameterError):
        make()


@pytest.mark.parametrize("mean", [1e4, 1e8, 1e10])
def test_a_negative_binomial_can_be_as_narrow_as_a_poisson_of_any_rate(mean):
    xs = np.random.default_rng(0).poisson(mean, 400)
    assert 1 + mean / m.NegativeBinomial().calibrated(xs).shape < 1.3


@pytest.mark.parametrize("ll", [lambda n, t, rate: -rate * t, lambda n, t, rate: None])
def test_an_ll_that_gives_no_number_is_named(ll):
    model = m.exponential_family(features=lambda x: (x, x), ll=ll, mle=lambda n, t: 1.0, dof=1)
    with pytest.raises(ParameterError, match="ll must return one number"):
        model.ll(model.ss([1.0]), 1.0)


@pytest.mark.parametrize(
    ("shape", "means", "shares"),
    [(3, [5, 100, 5000], None), (10, [1, 30, 1e3, 1e5], None), (50, [1e6, 1e7], [0.1, 0.9])],
)
def test_unordered_counts_get_the_shape_within_their_groups(shape, means, shares):
    rng = np.random.default_rng(0)
    xs = rng.negative_binomial(shape, shape / (shape + rng.choice(means, 3000, p=shares)))
    found = m.NegativeBinomial().calibrated_on(xs, np.ones(3000))
    assert found.shape == pytest.approx(shape, rel=0.15)
