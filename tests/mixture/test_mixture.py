"""The result as a value, its reports, and bad input."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from fmodel import CapabilityError, DataError, LimitError, Mml, ParameterError, models as m, run
from fmodel.mixture import Mixture, fit_mixture, fit_mixture_kd, fit_mixture_shards
from tests.mixture.data import PLANE, Bare, blobs, fit
from tests.user_models import rayleigh

THETAS = (m.GaussianTheta(0, 1), m.GaussianTheta(3, 0.5))
KNOWN = Mixture(m.Gaussian(), np.array([0.25, 0.75]), THETAS, 0.0, 10, 1, True)
both = pytest.mark.parametrize("learner", [fit_mixture, fit_mixture_kd])


def test_densities_responsibilities_and_labels_follow_bayes():
    xs = np.array([-1, 1.5, 2, 4])
    joint = [0.25, 0.75] * stats.norm.pdf(xs[:, None], [0, 3], [1, 0.5])
    assert KNOWN.lprs(xs) == pytest.approx(np.log(joint.sum(axis=1)))
    assert KNOWN.responsibilities(xs) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))
    assert KNOWN.predict([*xs, 1e6]).tolist() == [0, 0, 1, 1, 0]
    assert KNOWN.responsibilities([]).shape == (0, 2)


def test_samples_follow_the_density_in_a_random_order():
    def cdf(x):
        return stats.norm.cdf(x[:, None], [0, 3], [1, 0.5]) @ [0.25, 0.75]

    draws = KNOWN.sample(4000, seed=1)
    assert stats.kstest(draws[:1000], cdf).pvalue > 0.01
    assert (draws == KNOWN.sample(4000, seed=np.random.default_rng(1))).all()
    assert len(KNOWN.sample(0)) == 0


def test_samples_of_labels_and_of_mixed_rows():
    labels = m.Categorical("ab")
    thetas = ({"a": 1.0}, {"b": 1.0})
    assert set(replace(KNOWN, family=labels, components=thetas).sample(50)) == {"a", "b"}
    pairs = tuple(zip((0.0, 99.0), thetas, strict=True))
    rows = replace(KNOWN, family=m.product(m.Poisson(), labels), components=pairs).sample(50)
    assert {(count > 0, label) for count, label in rows} == {(False, "a"), (True, "b")}
    with pytest.raises(CapabilityError, match="cannot generate"):
        replace(KNOWN, family=rayleigh, components=(1.0, 2.0)).sample(3)


def test_a_mixture_is_a_value_whatever_the_batch():
    xs = blobs(30)
    frame = {"a": xs[:, 0], "b": xs[:, 1]}
    batches = xs.copy(), xs.tolist(), pd.DataFrame(frame, index=range(9, 69)), pl.DataFrame(frame)
    first, *others = (fit(batch, PLANE, n_components=2) for batch in batches)
    copy = pickle.loads(pickle.dumps(first))
    assert {first, copy, *others} == {first}
    assert not copy.weights.flags.writeable


@both
def test_the_data_is_left_alone(learner):
    xs = blobs(300, dim=1, gap=2)[:, 0] + 100
    before = xs.copy()
    run(learner(xs, m.Gaussian(), n_components=2, restarts=1))
    assert (xs == before).all()


def test_reports():
    assert repr(KNOWN) == "<Mixture of 2 components over 10 items, log-likelihood 0.000>"
    assert str(KNOWN).splitlines()[-1].split() == ["1", "0.75", "mean:", "3,", "sd:", "0.5"]
    assert "<b>" not in fit(["<b>"], m.Categorical(["<b>"]))._repr_html_()


@both
def test_an_early_stop_is_reported(learner):
    found = run(learner(blobs(gap=1.5), PLANE, n_components=2, max_iter=2, restarts=1))
    assert (found.iterations, found.converged) == (2, False)
    assert "not converged" in repr(found)
    assert "Not converged: it stopped after 2 iterations, and the last gained" in str(found)


@both
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 2}, {"start": KNOWN, "max_iter": 3, "tol": 0}]
)
def test_progress_rises_to_its_total(learner, options):
    told = []
    run(learner(KNOWN.sample(80), m.Gaussian(), progress=lambda *p: told.append(p), **options))
    done, totals = zip(*told, strict=True)
    assert len(done) > 2
    assert list(done) == sorted(set(done))
    assert set(totals) == {done[-1]}


@both
@pytest.mark.parametrize(
    ("xs", "options", "kind", "message"),
    [
        ([], {}, DataError, "no items"),
        ([1, 1, 2, 2.0], {"n_components": 3}, DataError, "3 distinct items, but .* only 2"),
        ([0.0] * 9000 + [math.nan], {}, DataError, "index 9000 is nan.*missing"),
        ([1, math.inf], {}, DataError, "index 1 is inf"),
        ([[1, 2], [3, 4]], {}, DataError, "index 0"),
        (7, {}, DataError, "a batch"),
        ([1, 2], {"n_components": 0}, ParameterError, "n_components"),
        ([1, 2], {"n_components": 1.5}, ParameterError, "n_components"),
        ([1, 2], {"n_components": 10**9}, LimitError, "1000 components"),
        ([1, 2], {"criterion": "bic"}, ParameterError, "criterion"),
        ([1, 2], {"max_iter": -1}, ParameterError, "max_iter"),
        ([1, 2], {"tol": math.nan}, ParameterError, "tol"),
        ([1, 2], {"seed": None}, ParameterError, "seed"),
        ([1, 2], {"restarts": 0}, ParameterError, "restarts"),
        ([1, 2], {"start": THETAS}, ParameterError, "an earlier Mixture"),
        ([1, 2], {"start": KNOWN, "n_components": 1}, ParameterError, "start has 2"),
        ([1, 2], {"start": replace(KNOWN, weights=[1, 1])}, ParameterError, "sum to 1"),
        (
            [1, 2],
            {"start": replace(KNOWN, family=m.Poisson(), components=(1.0, 2.0))},
            ParameterError,
            "one family for both",
        ),
    ],
)
def test_bad_input_is_a_failure_that_names_it(learner, xs, options, kind, message):
    outcome = learner(xs, m.Gaussian(), **options)
    with pytest.raises(kind, match=message):
        run(outcome)


def test_failures_of_the_family():
    with pytest.raises(DataError, match="only missing"):
        fit([None, None], m.missing(m.Gaussian()))
    with pytest.raises(CapabilityError, match="has no dof, mle"):
        fit([1, 2], m.from_lpr(lambda theta, x: 0.0))
    with pytest.raises(CapabilityError, match="message length"):
        fit([1, 2], Bare(m.Poisson()), criterion=Mml())
    with pytest.raises(DataError, match="collapsed onto tied items"):
        fit([1, 1], Bare(m.Gaussian()))
    with pytest.raises(DataError, match="impossible under every component"):
        fit([1, 2], m.from_lpr(lambda theta, x: -math.inf, fit=lambda xs, w: 0, dof=0))
    with pytest.raises(ParameterError, match="box_tol"):
        run(fit_mixture_kd([1, 2], m.Gaussian(), box_tol=-1))


@pytest.mark.parametrize("bug", [KeyError, ZeroDivisionError, KeyboardInterrupt])
def test_a_bug_in_a_users_function_propagates(bug):
    def broken(values, weights):
        raise bug

    with pytest.raises(bug):
        fit_mixture([1, 2], m.from_lpr(lambda theta, x: 0.0, fit=broken, dof=1), n_components=2)


def crossed():
    """Two clusters that trade places if the columns do."""
    centres = np.tile([[0, 8], [8, 0]], (30, 1))
    return pd.DataFrame(np.random.default_rng(0).normal(centres), columns=["a", "b"])


@both
@pytest.mark.parametrize("family", [m.MultivariateGaussian(2), m.product(*[m.Gaussian()] * 2)])
def test_columns_are_found_by_name(learner, family):
    table = crossed()
    mixture = run(learner(table, family, n_components=2))
    swapped, bare = table[["b", "a"]], table.to_numpy()
    for same in (swapped, pl.from_pandas(swapped.assign(c=1)), bare, pd.DataFrame(bare)):
        assert mixture.predict(same).tolist() == [0, 1] * 30
        assert mixture.lprs(same).sum() == pytest.approx(mixture.log_likelihood)
    with pytest.raises(DataError, match="no column 'b'"):
        mixture.predict(table.rename(columns={"b": "c"}))
    again = run(learner(swapped, family, start=mixture))
    assert (again.columns, again.predict(table).tolist()) == (("a", "b"), [0, 1] * 30)
    assert run(learner(bare, family, n_components=2)).predict(swapped).tolist() == [1, 0] * 30


def test_shards_keep_the_names_of_their_columns():
    table, family = crossed(), m.MultivariateGaussian(2)
    unlike = [table[:30], table[30:][["b", "a"]]]
    with ThreadPoolExecutor(1) as pool:
        learn = partial(fit_mixture_shards, family=family, executor=pool, n_components=2)
        mixture = run(learn([table[:30], table[30:]]))
        assert mixture.predict(table[["b", "a"]]).tolist() == [0, 1] * 30
        assert run(learn(unlike)) == mixture
        again = run(learn(unlike, start=mixture))
    assert again.log_likelihood == pytest.approx(mixture.log_likelihood)


def test_a_mixture_of_many_columns_prints_a_line_for_each_parameter():
    table = pd.DataFrame({f"column {j}": [0.0, 1.0, 50.0, 52.0] for j in range(9)})
    lines = str(run(fit_mixture(table, m.model_for(table), n_components=2))).splitlines()
    assert lines[1].split() == ["component", "0", "1"]
    assert lines[-2].split() == ["column", "8.mean", "0.5", "51"]
