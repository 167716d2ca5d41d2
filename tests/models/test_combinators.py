import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import CapabilityError, DataError, Estimable, Share, models as m, rows, run, stack
from fmodel.changepoint import segment
from tests.user_models import markov_chain, negative_binomial, rayleigh
from tests.wrappers import wrapped


def fit(model, xs):
    return model.mle(model.ss(xs))


TABLE = {"x": [1.0, 2.0, None, 7.0], "y": [2.0, 1.0, 5.0, 3.0], "c": ["a", None, "b", "a"]}
MIXED = m.product(m.missing(m.MultivariateGaussian(2)), m.missing(m.Categorical("ab")))


@pytest.mark.parametrize(
    "table", [pd.DataFrame(TABLE), pd.DataFrame(TABLE).convert_dtypes(), pl.DataFrame(TABLE)]
)
def test_a_mixed_table_with_gaps_is_one_model(table):
    both, label = fit(MIXED, rows(table))
    assert both == fit(m.MultivariateGaussian(2), [(1, 2), (2, 1), (7, 3)])
    assert label == {"a": 2 / 3, "b": 1 / 3}
    assert (MIXED.dof, MIXED.width) == (6, 3)


def test_products_nest():
    inner = m.product(m.Poisson(), m.Bernoulli())
    assert fit(m.product(inner, m.Poisson()), [(1, 0, 4), (3, 1, 6)]) == ((2, 0.5), 5)


def test_a_product_samples_rows_that_it_can_read():
    theta = m.MultivariateGaussianTheta([5, -5], np.eye(2)), {"a": 0.9, "b": 0.1}
    both, label = fit(MIXED, MIXED.sample(theta, 2000, np.random.default_rng(0)))
    assert both.mean == pytest.approx([5, -5], abs=0.1)
    assert label["a"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "gap",
    [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")],
)
def test_every_kind_of_gap_is_skipped(gap):
    model = m.missing(m.Poisson())
    assert model.ss([1, gap, 3]) == m.Poisson().ss([1, 3])
    assert model.lpr(2.0, gap) == 0
    assert m.missing(m.PoissonRate()).ss([(1, gap), gap, (2, 3)]) == m.PoissonRate().ss([(2, 3)])


def test_a_row_is_present_if_any_part_is():
    assert MIXED.present([(1, None, None), (1, None, "a"), (1, 2, None)]).tolist() == [0, 1, 1]


def test_errors_name_the_place_in_the_whole_table():
    table = pd.DataFrame(TABLE).assign(c=[None, None, "z", "a"])
    with pytest.raises(DataError, match="index 2, column c, is 'z'"):
        MIXED.ss(table)
    with pytest.raises(DataError, match="index 3, column y, is inf"):
        MIXED.ss(table.assign(y=[1, 2, 3, math.inf]))


def test_a_calibrated_part_with_only_gaps_falls_back_on_all_the_data():
    model = m.missing(m.Poisson())
    assert fit(model.calibrated([2, None, 4]), [None]) == 3
    with pytest.raises(DataError, match="no data"):
        fit(model, [None])


@pytest.mark.parametrize("inside", [True, False])
def test_gaps_pass_through_a_transformation(inside):
    def logged(family):
        return m.transformed(family, math.log, lambda x: -math.log(x))

    model = logged(m.missing(m.Gaussian())) if inside else m.missing(logged(m.Gaussian()))
    assert model.ss([2, None, 8, math.nan]) == logged(m.Gaussian()).ss([2, 8])


def test_a_transformation_that_gives_nan_is_not_taken_for_a_gap():
    model = m.transformed(m.missing(m.Gaussian()), lambda x: x if x else math.nan, lambda x: 0.0)
    with pytest.raises(DataError, match="index 1 is 0"):
        model.ss([1, 0])


def test_a_lacking_capability_is_named():
    with pytest.raises(CapabilityError, match="has no dof, mle"):
        m.missing(m.from_lpr(max))
    with pytest.raises(CapabilityError, match=r"call Poisson\(...\)"):
        m.product(m.Poisson)
    with pytest.raises(CapabilityError, match="PoissonRate cannot generate"):
        m.missing(m.PoissonRate()).sample(1.0, 1, np.random.default_rng(0))
    with pytest.raises(CapabilityError, match="no message length"):
        m.product(negative_binomial).message_length((negative_binomial.ss([1]),))


def test_from_lpr_keeps_rows_and_orders_what_it_fits():
    assert not isinstance(m.from_lpr(max), Estimable)
    model = m.from_lpr(max, fit=lambda values, weights: (values.tolist(), weights.tolist()), dof=1)
    assert fit(model, np.array([[3, 4], [1, 2], [3, 4]])) == ([[1, 2], [3, 4]], [1, 2])
    assert model.weighted_ss([1, 1, 2], [0.25, 0.75, 0]) == model.ss([1])


@pytest.mark.parametrize("model", [rayleigh, negative_binomial])
def test_a_missing_value_that_a_users_function_cannot_read_is_named(model):
    with pytest.raises(DataError, match=r"(index 1 is|the item|an item is) nan.*missing"):
        model.mle(model.ss([1, math.nan]))


def test_many_densities_of_a_user_family_are_those_of_each_item():
    xs = np.random.default_rng(0).integers(0, 2, (40, 6)).tolist()
    for model, theta, items in [(markov_chain, (0.2, 0.7), xs), (rayleigh, 2.0, range(1, 40))]:
        expected = [model.lpr(theta, x) for x in items]
        assert model.lprs(theta, items) == pytest.approx(expected, rel=1e-12)


def family(features, ll=lambda n, t, theta: 0.0):
    return m.exponential_family(features=features, ll=ll, mle=lambda n, t: 0.0, dof=1)


@pytest.mark.parametrize(
    "features",
    [
        lambda x: (1,) * x,
        lambda x: (math.inf if x > 1 else 1,),
        lambda x: ("a",) if x > 1 else (1,),
    ],
)
def test_bad_features_name_their_item(features):
    with pytest.raises(DataError, match="index 1 is 2, whose features"):
        family(features).ss([1, 2])


def test_a_bare_number_is_not_features():
    with pytest.raises(DataError, match="flat tuple"):
        family(float).ss([1, 2])


def test_a_nan_likelihood_is_an_error_and_a_users_bug_propagates():
    model = family(lambda x: (x,), lambda n, t, theta: math.nan)
    with pytest.raises(DataError, match="xlogy"):
        model.ll(model.ss([1]), 0.0)
    with pytest.raises(ZeroDivisionError):
        family(lambda x: (1 / x,)).ss([0])


@pytest.mark.parametrize("kind", [np.uint8, np.float16])
def test_narrow_numbers_are_widened_before_a_user_multiplies_them(kind):
    xs = np.array([[250, 251]], dtype=kind)
    assert family(lambda x: (x[0] * x[1],)).ss(xs).total() == 62750
    assert family(lambda x: (x[0] * x[1],)).ss(list(xs)).total() == 62750
    assert family(lambda x: (x * x,)).ss(list(xs[0, :1])).total() == 62500
    assert m.from_lpr(lambda theta, x: x * x).lpr(0, xs[0, 0]) == 62500


def test_a_users_exception_is_told_its_item():
    logged = m.transformed(m.Gaussian(), math.log, math.log)
    for model in (rayleigh, logged):
        with pytest.raises(ValueError, match=r"raised for the item -1.0"):
            model.ss([2.0, -1.0])


def test_a_base_measure_is_one_number_and_a_row_has_its_width():
    functions = {"features": tuple, "ll": max, "mle": max, "dof": 1}
    with pytest.raises(DataError, match="log_base"):
        m.exponential_family(**functions, log_base=lambda x: (1.0, 2.0)).ss([(1, 2)])
    with pytest.raises(DataError, match="rows of 2 columns"):
        m.exponential_family(**functions, width=2).ss([(1, 2, 3)])


@dataclass(frozen=True)
class Hurdle(m.Combinator):
    """A user's combinator: whether an item is above 0, and if so its size."""

    own: tuple
    placed: bool = True

    @property
    def parts(self):
        return self.own

    def with_parts(self, parts):
        return Hurdle(tuple(parts))

    def share_out(self, xs):
        above = np.flatnonzero((values := np.asarray(xs, float)) != 0)
        return Share(values != 0), Share(values[above], above if self.placed else None)


HURDLE = Hurdle((m.Bernoulli(), m.Exponential()))


def test_a_users_combinator_takes_a_part_with_no_items():
    xs = [0] * 30 + [9, 0, 12, 8, 7] * 6
    assert run(segment(xs, HURDLE)).changes == (30,)
    model = HURDLE.calibrated(xs)
    assert stack(xs, model).running().thetas()[5] == model.mle(model.ss(xs[:6]))


def test_a_users_combinator_may_have_an_atom_at_0():
    bare = wrapped(HURDLE, ("log_evidence",))
    law = m.predictive(bare, bare.ss([0, 0, 1, 3]))
    assert law.cdf([0, 0.5, 4]) == pytest.approx(1 - np.exp([0, -0.25, -2]) / 2)


def test_a_share_of_some_items_needs_their_positions():
    with pytest.raises(DataError, match="gave a part 1 of 2 items"):
        Hurdle(HURDLE.own, placed=False).lprs((0.5, 1.0), [0, 2])
