"""Starts, the number of components, and components that collapse."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from fmodel import Bic, Evidence, Mml, Penalty, models as m
from fmodel.datasets import penguins
from tests import user_models as users
from tests.mixture.data import PLANE, Bare, agreement, blobs, fit

HALVES = np.repeat([0, 1], 100)


def test_the_penguins_reach_their_best_known_likelihood():
    table = penguins()
    sizes = np.array(table.columns[2:6], dtype=float).T
    found = fit(sizes, m.missing(m.MultivariateGaussian(4)), n_components=3, restarts=10)
    assert (found.n, found.converged) == (342, True)
    assert found.log_likelihood == pytest.approx(-5150.688, abs=2e-3)


def test_the_fit_is_the_one_that_a_general_optimiser_finds():
    xs = np.random.default_rng(0).poisson(np.repeat([2, 7], [120, 80]))

    def cost(p):
        weights = special.softmax([0, p[0]])
        return -np.log(stats.poisson.pmf(xs[:, None], np.exp(p[1:])) @ weights).sum()

    best = optimize.minimize(cost, [0, 0, 2])
    found = fit(xs, m.Poisson(), n_components=2, tol=1e-12)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert sorted(found.components) == pytest.approx(np.exp(best.x[1:]), abs=1e-3)


@pytest.mark.parametrize("criterion", [Bic(), Mml(), Evidence(), Penalty(15)])
@pytest.mark.parametrize("k", [1, 3])
def test_the_criterion_finds_the_number_of_components(criterion, k):
    found = fit(blobs(80, dim=1, k=k)[:, 0], m.Gaussian(), criterion=criterion)
    assert len(found.components) == min(found.costs, key=found.costs.get) == k
    assert sorted(found.costs) == list(range(1, k + 3))


def test_bic_charges_half_a_log_for_each_parameter_and_weight():
    found = fit(blobs(dim=1)[:, 0], m.Gaussian())
    assert found.costs[2] == pytest.approx(5 / 2 * math.log(200) - found.log_likelihood)
    assert found.cost == found.costs[2]


def test_the_message_of_one_component_is_the_familys_own():
    xs = blobs(dim=1, k=1)[:, 0]
    found = fit(xs, m.Gaussian(), criterion=Mml())
    assert found.costs[1] == pytest.approx(found.family.message_length(found.family.ss(xs)))


def test_a_choice_at_the_limit_is_reported():
    found = fit(blobs(dim=1, k=3)[:, 0], m.Gaussian(), max_components=2)
    assert len(found.components) == 2
    assert "max_components" in str(found)


def test_every_blob_of_a_grid_is_found():
    truth = np.arange(450) % 9
    xs = blobs(450, k=1) + 9 * np.column_stack(np.divmod(truth, 3))
    assert agreement(fit(xs, PLANE, n_components=9, restarts=2).predict(xs), truth) == 1


def test_two_blobs_in_many_dimensions_are_found():
    xs = blobs(dim=20, gap=2)
    assert (fit(xs, m.MultivariateGaussian(20), n_components=2).predict(xs) == HALVES).all()


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e9), ((1e-100, 1e9), (0, -1e12))])
def test_units_and_offsets_change_nothing(covariance, scale, offset):
    xs, family = blobs(gap=4), m.MultivariateGaussian(2, covariance)
    ys = xs * scale + offset
    usual, moved = (fit(data, family, max_components=3, restarts=2) for data in (xs, ys))
    assert moved.responsibilities(ys) == pytest.approx(usual.responsibilities(xs), abs=1e-4)
    jacobian = 200 * np.log(np.broadcast_to(scale, 2)).sum()
    assert moved.log_likelihood + jacobian == pytest.approx(usual.log_likelihood, abs=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_units_change_nothing(scale):
    xs = blobs(dim=1, gap=12)[:, 0] * scale
    assert (fit(xs, m.Gaussian()).predict(xs) == HALVES).all()


def test_clusters_far_apart_keep_their_own_spread():
    found = fit(blobs(gap=1e9), PLANE, n_components=2)
    for theta, blob in zip(found.components, np.split(blobs(gap=0), 2), strict=True):
        assert theta.covariance == pytest.approx(np.cov(blob.T, ddof=0), abs=1e-6)


@pytest.mark.parametrize(
    ("n", "seed", "criterion"), [(100, 0, Bic()), (100, 3, Mml()), (30, 7, Bic())]
)
def test_copies_of_a_point_win_no_component(n, seed, criterion):
    xs = blobs(n, seed=seed)
    found = fit(np.vstack([xs, *[xs[0]] * 5]), PLANE, criterion=criterion)
    assert (len(found.components), found.collapsed) == (2, ())


@pytest.mark.parametrize("family", [m.Gaussian(), m.Gaussian(resolution=1)])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_makes_no_components(family, seed):
    assert len(fit(np.random.default_rng(seed).normal(size=300).round(), family).components) == 1


def test_rounded_clusters_narrower_than_the_grid_are_still_clusters():
    xs = (0.4 * blobs(dim=1, gap=25)[:, 0]).round()
    found = fit(xs, m.Gaussian())
    assert (found.predict(xs) == HALVES).all()
    assert found.collapsed == ()


def test_a_few_items_far_from_the_rest_are_a_cluster():
    found = fit(np.vstack([blobs(k=1), blobs(3, k=1) + 50]), PLANE, max_components=3)
    assert (found.weights * 103).round().tolist() == [100, 3]


@pytest.mark.parametrize("family", [m.Gaussian(), m.Poisson()])
def test_a_large_share_of_exact_zeros_is_a_component(family):
    rng = np.random.default_rng(6)
    rest = rng.normal(1, 1, 140) if family == m.Gaussian() else rng.poisson(5, 140)
    found = fit(np.concatenate([np.zeros(60), rest]), family)
    assert found.weights == pytest.approx([0.3, 0.7], abs=0.01)


def test_a_collapse_that_cannot_be_avoided_is_reported():
    xs = np.append(np.random.default_rng(0).normal(size=100), [0.5] * 4)
    thetas = m.GaussianTheta(0, 1), m.GaussianTheta(0.5, 1e-3)
    start = replace(fit(xs, m.Gaussian(), n_components=2), weights=[0.9, 0.1], components=thetas)
    found = fit(xs, m.Gaussian(), start=start)
    assert found.collapsed == (1,)
    assert "too few distinct items" in str(found)


@pytest.mark.parametrize("column", [lambda xs: np.ones(200), lambda xs: xs @ [2, 3]])
def test_a_constant_or_collinear_column_gives_a_finite_fit(column):
    xs = np.column_stack([blobs(), column(blobs())])
    found = fit(xs, m.MultivariateGaussian(3), max_components=3)
    assert math.isfinite(found.log_likelihood)
    assert (found.predict(xs) == HALVES).all()


@pytest.mark.parametrize("xs", [[3.0], [3.0] * 9])
def test_one_value_is_one_component(xs):
    (theta,) = fit(xs, m.Gaussian()).components
    assert theta.mean == 3


def test_labels_alone_can_be_clustered():
    truth = np.arange(300) % 3
    rng = np.random.default_rng(0)
    answers = np.where(rng.random((300, 6)) < 0.8, truth[:, None], rng.integers(3, size=(300, 6)))
    rows = np.array(list("abc"))[answers]
    found = fit(rows, m.product(*[m.Categorical("abc")] * 6), max_components=4)
    assert len(found.components) == 3
    assert agreement(found.predict(rows), truth) > 0.97


def test_a_table_of_mixed_columns_with_missing_cells():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": rng.normal(4 * HALVES),
            "visits": rng.poisson(1 + 8 * HALVES),
            "colour": np.where(rng.random(200) < 0.1 + 0.8 * HALVES, "red", "blue"),
        }
    ).mask(rng.random((200, 3)) < 0.2)
    parts = m.Gaussian(), m.Poisson(), m.Categorical(["red", "blue"])
    found = fit(table, m.product(*map(m.missing, parts)), max_components=3)
    assert (len(found.components), found.n) == (2, len(table.dropna(how="all")))
    assert agreement(found.predict(table), HALVES) > 0.95
    assert found.responsibilities([(None, None, None)])[0] == pytest.approx(found.weights)


@pytest.mark.parametrize(
    ("family", "draw", "first", "second"),
    [
        (users.rayleigh, users.draw_rayleigh, (1,), (30,)),
        (users.markov_chain, users.draw_markov_chain, (0.9,), (0.2,)),
        (users.negative_binomial, users.draw_negative_binomial, (2, 10), (40, 10)),
    ],
    ids=["rayleigh", "markov_chain", "negative_binomial"],
)
def test_the_users_own_models(family, draw, first, second):
    rng = np.random.default_rng(0)
    xs = [*draw(rng, 30, *first), *draw(rng, 30, *second)]
    found = fit(xs, family, max_components=2, restarts=2)
    assert agreement(found.predict(xs), np.repeat([0, 1], 30)) > 0.95
    assert found == fit(xs, family, max_components=2, restarts=2)


def test_starts_that_collapse_are_dropped_when_the_family_has_no_floor():
    xs = np.concatenate([blobs(15, dim=1)[:, 0], [0.5] * 5])
    found = fit(xs, Bare(m.Gaussian()))
    assert len(found.components) == 2


def test_a_search_on_a_sample_ends_at_the_fit_to_everything():
    family = m.product(m.Gaussian(), m.Categorical("abz"))
    xs = list(zip(blobs(1000, dim=1, gap=5)[:, 0], "ab" * 999 + "az", strict=True))
    sampled = fit(xs, family, sample_size=150, max_components=3)
    whole = fit(xs, family, n_components=2, restarts=1)
    assert (sampled.n, len(sampled.components)) == (2000, 2)
    assert sampled.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)


def test_a_component_of_one_item_is_reported_though_the_search_was_sampled():
    xs = np.random.default_rng(0).normal(size=100)
    thetas = m.GaussianTheta(0, 1), m.GaussianTheta(xs.max(), 1e-4)
    start = replace(fit(xs, m.Gaussian(), n_components=2), components=thetas)
    assert fit(xs, m.Gaussian(), start=start, sample_size=50).collapsed == (1,)


@pytest.mark.parametrize("seed", range(4))
def test_a_grid_as_coarse_as_the_spread_makes_no_components(seed):
    xs = np.random.default_rng(seed).normal(0, 0.7, 1000).round()
    assert len(fit(xs, m.Gaussian(), max_components=2).components) == 1


@pytest.mark.parametrize("family", [m.Gaussian(), m.missing(m.Gaussian()), m.Gamma()], ids=str)
@pytest.mark.parametrize(
    ("levels", "counts"),
    [
        ([1, 61, 2001], [500, 300, 200]),
        ([0.1, 0.25, 7], [40, 400, 35]),
        ([1, 61, 2001], [10, 6, 4]),
    ],
)
def test_a_few_exact_levels_are_the_components(family, levels, counts):
    found = fit(np.repeat(levels, counts), family)
    assert found.weights * found.n == pytest.approx(counts)


def test_exact_levels_in_several_columns_are_the_components():
    levels = np.array([[0, 5], [60, 7], [2000, 3]])
    found = fit(np.repeat(levels, [500, 300, 200], axis=0), PLANE)
    assert np.array([theta.mean for theta in found.components]) == pytest.approx(levels)


@pytest.mark.parametrize("seed", range(3))
def test_three_exact_zeros_among_continuous_values_are_no_component(seed):
    xs = np.random.default_rng(seed).normal(0, 0.01, 1000)
    xs[500:503] = 0
    assert len(fit(xs, m.Gaussian(), max_components=2).components) == 1


def test_a_family_that_has_no_likelihood_until_it_is_calibrated():
    xs = np.random.default_rng(0).negative_binomial(20, 0.9 - 0.7 * HALVES)
    for order in np.arange(len(xs)), np.random.default_rng(1).permutation(len(xs)):
        labels = fit(xs[order], m.NegativeBinomial(), max_components=3).predict(xs)
        assert (labels == (HALVES if labels[0] == HALVES[0] else 1 - HALVES)).all()


@pytest.mark.parametrize(
    ("levels", "counts"),
    [
        ([0, 100], [500, 500]),
        ([0, 100], [20, 20]),
        ([0, 100], [950, 50]),
        ([0, 60, 121], [500, 300, 200]),
        ([0, 60, 121], [50, 50, 50]),
        ([0, 60, 121], [800, 40, 160]),
        ([10, 20, 30, 2000], [250] * 4),
    ],
)
def test_evenly_spaced_exact_levels_are_the_components(levels, counts):
    found = fit(np.repeat(levels, counts), m.Gaussian())
    assert [theta.mean for theta in found.components] == pytest.approx(levels, abs=0.5)


@pytest.mark.parametrize("sd", [0.4, 0.55, 1])
def test_however_many_rounded_values_make_no_components(sd):
    xs = np.random.default_rng(0).normal(0.2, sd, 20_000).round()
    assert len(fit(xs, m.Gaussian()).components) == 1


@pytest.mark.parametrize("family", [PLANE, m.LinearRegression(1)], ids=str)
def test_a_rounded_column_beside_a_continuous_one_makes_no_components(family):
    xs = blobs(500, k=1)
    xs[:, 1] = xs[:, 1].round()
    assert len(fit(xs, family, max_components=3).components) == 1


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(("common", "rare"), [([0], [6]), ([0], [-6, 7]), ([0, 20], [10])])
def test_a_group_that_is_too_rare_for_the_sample_is_found(common, rare, given):
    rng, k = np.random.default_rng(0), len(common) + len(rare)
    xs = np.append(rng.normal(rng.choice(common, 12_000)), rng.normal(np.repeat(rare, 12), 0.3))
    size = {"n_components": k} if given else {"max_components": k + 1}
    found = fit(xs, m.Gaussian(), sample_size=200, **size)
    assert sorted(t.mean for t in found.components) == pytest.approx(sorted(common + rare), abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_group_brings_no_false_component_where_all_the_data_is_searched(seed):
    rng = np.random.default_rng(seed)
    counts = np.append(rng.poisson(3, 100_000), rng.poisson(30, 30))
    assert sorted(fit(counts, m.Poisson()).components) == pytest.approx([3, 30], rel=0.1)
    xs = np.append(rng.normal(size=4500), rng.normal(5.5, 0.3, 10))
    means = sorted(t.mean for t in fit(xs, m.Gaussian()).components)
    assert means == pytest.approx([0, 5.5], abs=0.3)


@pytest.mark.parametrize("sample_size", [60, 5000])
def test_the_order_of_the_rows_changes_only_the_numbers_of_the_components(sample_size):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice(list("abc"), 150), "size": rng.normal(size=150)})
    first, second = (
        fit(own, m.model_for(table), n_components=3, sample_size=sample_size, max_iter=20)
        for own in (table, table.sort_values("size"))
    )
    assert sorted(first.weights) == pytest.approx(sorted(second.weights))
    assert first.log_likelihood == pytest.approx(second.log_likelihood)


@pytest.mark.parametrize("criterion", [Bic(), Mml(), Evidence(), Penalty(15)])
def test_a_cost_is_the_same_whether_the_size_was_chosen_or_given(criterion):
    xs = blobs(60, dim=1)[:, 0]
    chosen, given = (fit(xs, m.Gaussian(), criterion=criterion, n_components=k) for k in (None, 2))
    again = fit(xs, m.Gaussian(), criterion=criterion, start=given)
    assert [given.cost, again.cost] == pytest.approx([chosen.costs[2]] * 2, abs=1e-3)


def test_columns_of_noise_cost_more_than_they_gain():
    xs = blobs(100, dim=6, k=1)
    small, large = fit(xs[:, -1], m.Gaussian()), fit(xs, m.LinearRegression(5), n_components=1)
    assert small.cost == pytest.approx(math.log(100) - small.log_likelihood)
    assert large.log_likelihood > small.log_likelihood
    assert large.cost > small.cost


def test_many_components_take_few_more_iterations_than_a_few():
    def search(k):
        truth, calls = np.arange(10 * k) % k, []
        xs, family = np.random.default_rng(0).normal(9.0 * truth), Bare(m.GaussianMean(1))
        mle = family.mle
        family.mle = lambda s: calls.append(s) or mle(s)
        assert agreement(fit(xs, family, n_components=k).predict(xs), truth) > 0.999
        return len(calls) / k

    assert search(24) < 3 * search(4)
