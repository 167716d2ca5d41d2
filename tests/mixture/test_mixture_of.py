"""A mixture as the model of other learners."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import stats

from fmodel import DataError, ParameterError, fading, models as m, run
from fmodel.changepoint import segment
from fmodel.core import Sampleable
from fmodel.laws import check_laws
from fmodel.mixture import MixtureTheta, fit_classifier, mixture_of
from fmodel.tree import grow_tree
from tests.mixture.data import PLANE, Bare, blobs, fit

COUNTS = mixture_of(m.Poisson(), 2)


def test_it_is_lawful():
    rates = st.floats(0.1, 30)
    thetas = st.builds(lambda p, *own: MixtureTheta((p, 1 - p), own), st.floats(0, 1), rates, rates)
    family = mixture_of(m.missing(m.Poisson()), 2)
    check_laws(family, st.integers(0, 30) | st.just(math.nan), thetas, max_examples=25)


def test_its_density_and_its_draws_are_the_mixtures():
    theta, xs = MixtureTheta((0.25, 0.75), (1.0, 9.0)), np.arange(15)
    expected = stats.poisson.pmf(xs[:, None], theta.components) @ theta.weights
    assert np.exp(COUNTS.lprs(theta, xs)) == pytest.approx(expected)
    draws = COUNTS.sample(theta, 4000, np.random.default_rng(0))
    assert np.bincount(draws)[:15] / 4000 == pytest.approx(expected, abs=0.02)
    assert COUNTS.dof == 3
    assert not isinstance(mixture_of(Bare(m.Poisson()), 2), Sampleable)


@pytest.mark.parametrize(
    ("xs", "family", "k"),
    [
        (blobs(dim=1, gap=4)[:, 0], m.Gaussian(), 2),
        (blobs(dim=1, gap=0)[:, 0] * np.repeat([1, 6], 100), m.Gaussian(), 2),
        (blobs(50, gap=5, k=3), PLANE, 3),
    ],
    ids=["apart", "nested", "plane"],
)
def test_its_estimate_is_fit_mixtures_whatever_the_order_of_the_items(xs, family, k):
    model = mixture_of(family, k)
    theta = model.mle(model.ss(xs))
    assert theta == model.mle(model.merge_ss(model.ss(xs[70:]), model.ss(xs[:70][::-1])))
    best = fit(xs, family, n_components=k).log_likelihood
    assert model.ll(model.ss(xs), theta) == pytest.approx(best, abs=0.05)


def test_any_items_have_an_estimate():
    model = mixture_of(m.Gaussian(), 3)
    for xs in [5.0], [5.0, 5.0, 6.0]:
        assert math.isfinite(model.ll(model.ss(xs), model.mle(model.ss(xs))))
    with pytest.raises(DataError, match="no data"):
        model.mle(model.ss([]))


def test_rows_with_missing_cells_can_be_added_and_removed():
    table = pd.DataFrame({"x": [1.0, np.nan, 9.0], "y": ["a", "b", None]})
    model = mixture_of(m.model_for(table), 2)
    assert model.remove_ss(model.ss(table), table[["y", "x"]][1:]) == model.ss(table[:1])


def two_regimes(size):
    """Counts whose mean never changes, while their two rates move apart."""
    rates = np.concatenate([np.tile([35, 65], size // 2), np.tile([5, 95], size // 2)])
    return np.random.default_rng(0).poisson(rates)


def test_a_tree_with_mixtures_in_its_leaves():
    tree = run(grow_tree(np.arange(80)[:, None] // 10, two_regimes(40), COUNTS))
    found = [sorted(leaf.theta.components) for leaf in tree.leaves]
    assert np.array(found) == pytest.approx(np.array([[35, 65], [5, 95]]), abs=4)


def test_segments_that_are_mixtures():
    assert [own.start for own in run(segment(two_regimes(14), COUNTS)).segments] == [0, 14]


def test_classes_that_are_mixtures():
    found = run(fit_classifier(two_regimes(40), [0] * 40 + [1] * 40, COUNTS))
    assert found.predict([4, 33, 62, 100]) == [1, 0, 0, 1]


def test_bad_arguments_are_named():
    with pytest.raises(ParameterError, match="n_components"):
        mixture_of(m.Poisson(), 0)
    with pytest.raises(ParameterError, match="sum to 1"):
        MixtureTheta((0.5, 0.6), (1.0, 2.0))
    with pytest.raises(ParameterError, match="MixtureTheta of 2 components"):
        COUNTS.lpr(3.0, 1)
    with pytest.raises(DataError, match="index 1 is -1"):
        COUNTS.ss([1, -1])


def test_a_mixture_can_fade():
    model = mixture_of(m.Poisson(), 2)
    *_, s = fading([30, 1, 1], model, lambda s: s, half_life=1)
    assert s == model.weighted_ss([30, 1, 1], [0.25, 0.5, 1])
