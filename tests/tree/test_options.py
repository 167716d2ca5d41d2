"""Weights, estimators and a user's criterion."""

import math

import numpy as np
import pytest

from fmodel import (
    Bic,
    CapabilityError,
    DataError,
    DataWarning,
    ParameterError,
    Penalty,
    models as m,
)
from fmodel.tree import grow_tree
from tests.models.registry import CASES
from tests.tree.helpers import Aic, Plain, conditions, grown, mixed_table, structured

X, HALVES = np.arange(40), [0] * 20 + [1] * 20


def weighted_and_repeated(table, ys, model, weights, **options):
    again = np.arange(len(ys)).repeat(weights)
    repeated = {name: [cells[i] for i in again] for name, cells in table.items()}
    return (
        grown(table, ys, model, weights=weights, **options),
        grown(repeated, [ys[i] for i in again], model, **options),
    )


@pytest.mark.parametrize("criterion", [None, Bic(), Aic()], ids=repr)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_whole_weights_are_repeated_rows(case, criterion):
    rng = np.random.default_rng(0)
    table, ys = structured(case, rng, 50)
    weights = rng.integers(5, size=50)
    weighted, repeated = weighted_and_repeated(table, ys, case.model, weights, criterion=criterion)
    assert weighted == repeated
    assert str(weighted).splitlines()[1:] == str(repeated).splitlines()[1:]
    assert weighted.cost == pytest.approx(repeated.cost)


@pytest.mark.parametrize("model", [m.Bernoulli(), Plain(m.Bernoulli())], ids=["form", "plain"])
def test_whole_weights_look_ahead_as_repeated_rows_do(model):
    rng = np.random.default_rng(0)
    table = mixed_table(rng, 50) | {"x": rng.random(50), "many": rng.choice(list("abcdefghij"), 50)}
    ys = ((table["real"] > 0) ^ (table["x"] > 0.5)).tolist()
    weighted, repeated = weighted_and_repeated(table, ys, model, rng.integers(1, 4, 50))
    assert weighted.nodes == repeated.nodes
    assert set(weighted.gains) == {"real", "x"}


def test_a_table_of_counts_has_no_identifier(recwarn):
    table = {"town": [f"t{i}" for i in range(40)]}
    assert len(grown(table, HALVES, m.Bernoulli(), weights=[50] * 40).leaves) == 2
    assert not recwarn


def test_fractional_weights_count_in_sizes_and_thetas():
    weights = np.resize([0.25, 1.5], 40)
    y = np.multiply(HALVES, 30) + np.resize([7, 0], 40)
    tree = grown(X, y, m.Poisson(), weights=weights)
    assert [(leaf.n, leaf.theta) for leaf in tree.leaves] == [(17.5, 1), (17.5, 31)]
    with pytest.warns(DataWarning, match="weights sum to 35"):
        assert len(grown(X, y, m.Poisson(), weights=weights, min_size=18).leaves) == 1


def test_weights_that_sum_to_one_are_shares():
    tree = grown(X, HALVES, m.Bernoulli(), weights=[1 / 40] * 40)
    assert [leaf.n for leaf in tree.leaves] == pytest.approx([20, 20])


def test_an_estimator_gives_the_thetas_and_changes_no_split():
    tree = grown(X, HALVES, m.Bernoulli(), estimator=lambda s: (s.total() + 1) / (s.n + 2))
    assert tree.predict([0, 39]) == [1 / 22, 21 / 22]
    assert conditions(tree) == conditions(grown(X, HALVES, m.Bernoulli()))


def test_a_users_criterion_is_asked_what_the_manual_says():
    asked = []

    class Fixed:
        def penalty(self, *, dof, n, cut):
            asked.append((dof, n, cut))
            return 3

    tree = grown(X, HALVES, m.Bernoulli(), criterion=Fixed())
    assert asked == [(1, 40, pytest.approx(math.log(2 * 39))), (1, 40, 0)]
    assert type(asked[0][1]) is int
    assert (tree.cost, grown(X, HALVES, m.Bernoulli(), criterion=Penalty(3)).cost) == (6, 3)


class Nan:
    def penalty(self, *, dof, n, cut):
        return math.nan


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"weights": [1] * 7 + [-1] * 33}, DataError, "weight at index 7 is -1"),
        ({"weights": [1] * 39 + [math.nan]}, DataError, "weight at index 39 is nan"),
        ({"weights": [math.inf] * 40}, DataError, "weight at index 0 is inf"),
        ({"weights": [1] * 39}, DataError, "39 weights for 40"),
        ({"weights": [0] * 40}, DataError, "every weight is 0"),
        ({"weights": [1e308] * 40}, DataError, "weights sum to"),
        ({"estimator": 0.5}, ParameterError, "estimator"),
        ({"criterion": Nan()}, ParameterError, "Nan gave the penalty nan"),
    ],
)
def test_a_bad_option_is_named(options, kind, words):
    with pytest.raises(kind, match=words):
        raise grow_tree(X, HALVES, m.Bernoulli(), **options).failure()


def test_a_model_that_cannot_weigh_refuses_fractions():
    with pytest.raises(CapabilityError, match="whole numbers"):
        raise grow_tree(X, HALVES, Plain(m.Bernoulli()), weights=[1.5] * 40).failure()


def test_skipped_rows_are_counted_and_lost_cells_are_doubted(recwarn):
    y = np.random.default_rng(0).normal(size=(40, 2))
    y[:15] = np.nan
    tree = grown(X, y, m.missing(m.MultivariateGaussian(2)))
    assert (tree.skipped, tree.nodes[0].n, len(recwarn)) == (15, 25, 0)
    assert "15 more skipped" in str(tree)
    y[:15, 0] = 1
    with pytest.warns(DataWarning, match="skips 15 of 40 rows"):
        grown(X, y, m.missing(m.MultivariateGaussian(2)))
    assert grown(X, y, m.product(*[m.missing(m.Gaussian())] * 2)).skipped == 0
