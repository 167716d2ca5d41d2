"""Rows with missing cells: fitting on them, scoring them and filling them in."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import optimize, special, stats

from fmodel import DataError, DataWarning, models as m, rows, run
from fmodel.mixture import Mixture, fit_classifier, fit_mixture_shards
from tests.mixture.data import PLANE, agreement, blobs, fit

SPACE = m.missing(m.MultivariateGaussian(3))
COVARIANCE = np.array([[1, 0.6, 0.2], [0.6, 2, -0.5], [0.2, -0.5, 1]])
THETAS = tuple(m.MultivariateGaussianTheta([c] * 3, COVARIANCE * (1 + c / 4)) for c in (0, 4))
KNOWN = Mixture(SPACE, [0.7, 0.3], THETAS, 0.0, 0, 0, True)


def holed(xs, share=0.3):
    return np.where(np.random.default_rng(1).random(xs.shape) < share, np.nan, xs)


def marginal(mean, covariance, x):
    seen = ~np.isnan(x)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(x[seen])


def test_a_row_is_scored_by_the_marginal_density_of_its_cells():
    xs = holed(KNOWN.sample(30), 0.5)
    joint = np.log([0.7, 0.3]) + [[marginal(t.mean, t.covariance, x) for t in THETAS] for x in xs]
    assert KNOWN.lprs(xs) == pytest.approx(special.logsumexp(joint, axis=1), abs=1e-12)
    assert KNOWN.responsibilities(xs) == pytest.approx(special.softmax(joint, axis=1))


def test_em_reaches_the_maximum_of_the_marginal_likelihood():
    xs = holed(np.random.default_rng(0).multivariate_normal([1, 2], COVARIANCE[:2, :2], 40))
    whole = ~np.isnan(xs).any(axis=1)

    def cost(p):
        root = np.array([[p[2], 0], [p[3], p[4]]])
        mean, covariance = p[:2], root @ root.T
        singles = stats.norm.logpdf(xs[~whole], mean, np.sqrt(np.diag(covariance)))
        return (
            -np.nansum(singles)
            - stats.multivariate_normal(mean, covariance).logpdf(xs[whole]).sum()
        )

    best = optimize.minimize(cost, [1, 2, 1, 0, 1])
    found = fit(xs, m.missing(PLANE), n_components=1, tol=1e-12)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert np.diff(found.history).min() > -1e-9
    classifier = run(fit_classifier(xs, ["only"] * 40, m.missing(PLANE)))
    assert classifier.thetas["only"].mean == pytest.approx(best.x[:2], abs=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_blobs_are_told_apart_by_the_cells_that_a_row_has(scale, offset):
    truth = np.repeat([0, 1], [200, 100])
    xs = holed(np.random.default_rng(0).normal(4 * truth[:, None], size=(300, 3)))
    found = fit(xs * scale + offset, SPACE, max_components=3)
    empty = np.isnan(xs).all(axis=1).sum()
    assert (len(found.components), found.n, found.skipped) == (2, 300 - empty, empty)
    new = np.array([[4, 4, np.nan], [0, np.nan, np.nan], [1e6, 1e6, np.nan]]) * scale + offset
    assert found.predict(new)[:2].tolist() == [1, 0]
    assert found.lprs(new)[2] < -1e9
    assert found.log_predictive(new)[2] < -100


def test_it_works_with_no_whole_row_and_inside_a_product():
    xs, truth = blobs(90, dim=3, gap=5), np.repeat([0, 1], 90)
    xs[np.arange(180), np.arange(180) % 3] = np.nan
    table = pd.DataFrame(xs, columns=list("xyz")).assign(coin=np.arange(180) % 2)
    found = fit(table, m.product(SPACE, m.Bernoulli()), n_components=2, max_iter=20)
    assert agreement(found.predict(table), truth) == 1
    assert found.components[1][0].mean == pytest.approx([5] * 3, abs=0.4)
    assert found.log_likelihood == pytest.approx(found.lprs(table).sum())


def test_shards_and_estimators_use_the_same_cells():
    xs = holed(blobs(40, dim=3, gap=3))
    options = {"start": KNOWN, "max_iter": 4, "tol": 0}
    found = fit(xs, SPACE, **options)
    with ThreadPoolExecutor(1) as pool:
        sharded = run(fit_mixture_shards(np.split(xs, 4), SPACE, executor=pool, **options))
    estimated = fit(xs, SPACE, estimator=SPACE.mle, **options)
    assert found.history == pytest.approx(sharded.history) == estimated.history
    assert sharded.skipped == found.skipped > 0


def test_the_familys_own_statistic_still_skips_such_rows():
    assert SPACE.ss([(1, 2, None), (1, 2, 3)]).n == 1


def test_a_column_with_no_values_is_named():
    table = pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 5], "z": np.nan})
    with pytest.raises(DataError, match="column z holds only missing values"):
        fit(table, SPACE)


def test_rows_that_must_be_skipped_are_counted_and_many_give_a_warning():
    xs, family = holed(blobs(50)), m.missing(m.LinearRegression(1))
    with pytest.warns(DataWarning, match=r"skips \d+ of 100 rows"):
        found = fit(xs, family, n_components=1)
    assert found.skipped == np.isnan(xs).any(axis=1).sum() == 100 - found.n
    assert f"{found.skipped} of the items were skipped" in str(found)


@pytest.mark.filterwarnings("error")
def test_a_missing_number_loses_nothing_and_gives_no_warning():
    assert fit([1, None, 2, None], m.missing(m.Poisson())).skipped == 2


def test_a_missing_number_becomes_its_conditional_mean():
    x = np.array([2.5, 1.5, np.nan])
    slopes = np.linalg.solve(COVARIANCE[:2, :2], COVARIANCE[:2, 2])
    means = [theta.mean[2] + slopes @ (x[:2] - theta.mean[:2]) for theta in THETAS]
    (filled,) = KNOWN.impute(x[None])
    assert filled == pytest.approx([2.5, 1.5, KNOWN.responsibilities([x])[0] @ means])
    assert np.isnan(x[2])


PETS = {"kg": [4.0, 5.0, 6.0, 30.0, 31.0, 32.0], "says": ["miaow"] * 3 + ["woof"] * 3}
NEW = {"name": ["Rex", None, "Tom"], "says": [None, "miaow", "miaow"], "kg": [29, None, 4]}
Pet = namedtuple("Pet", list(NEW))


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda new: pd.DataFrame(new, index=[7, 3, 3]).astype({"says": "string", "kg": "Int64"}),
        lambda new: pd.DataFrame(new).astype({"says": pd.CategoricalDtype(["woof", "miaow"])}),
        lambda new: pd.DataFrame(new).astype({"says": "category"}),
        pl.DataFrame,
        lambda new: pl.DataFrame(new).cast({"says": pl.Categorical}),
        lambda new: pl.DataFrame(new).cast({"says": pl.Enum(["woof", "miaow"])}),
        pa.table,
        lambda new: pa.table({**new, "says": pa.array(new["says"]).dictionary_encode()}),
        lambda new: rows(pd.DataFrame(new)),
    ],
)
def test_a_filled_table_is_of_the_kind_that_was_given(make):
    pets, table = pd.DataFrame(PETS), make(NEW)
    filled = fit(pets, m.model_for(pets), n_components=2).impute(table)
    assert type(filled) is type(table)
    assert rows(filled).names == tuple(NEW)
    assert list(rows(filled)) == [
        ("Rex", "woof", 29),
        (None, "miaow", pytest.approx(5)),
        ("Tom", "miaow", 4),
    ]
    assert rows(table)["says"][0] is None


def test_records_and_single_columns_are_filled_too():
    pets = pd.DataFrame(PETS)
    mixture = fit(pets, m.model_for(pets), n_components=2)
    assert mixture.impute([{"kg": 29}]) == [{"kg": 29, "says": "woof"}]
    dog = {"kg": 29, "age": 3, "says": "woof"}
    assert mixture.impute([{**dog, "says": None}]) == [dog]
    assert mixture.impute([Pet("Rex", None, 29)]) == [Pet("Rex", "woof", 29)]
    assert mixture.impute([]) == []
    counts = replace(KNOWN, family=m.missing(m.Poisson()), components=(1.0, 11.0))
    assert counts.impute([2, None]) == pytest.approx([2, 4])
    assert counts.impute(pd.Series([2, None], ["a", "b"])).to_dict() == pytest.approx(
        {"a": 2, "b": 4}
    )
