"""Parts that cannot judge a cut: constant, sparse and empty columns, and runs of tied values."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fmodel import models as m, run
from fmodel.changepoint import Alarm, monitor
from fmodel.changepoint._monitor import _batches
from fmodel.storage import dumps, loads
from tests.paths import PATHS, forced
from tests.wrappers import wrapped

G = m.Gaussian()
PAIR = m.product(m.missing(G), m.missing(G))
JUMP = np.random.default_rng(1).normal(np.repeat([0, 10], 300))


def alarms_of(model, xs, **options):
    return run(monitor(model, **options)).step(xs)[1]


def fit(xs):
    return norm.logpdf(xs, xs.mean(), xs.std()).sum()


def gain(xs, alarm):
    """Of one column's values, up to the first alarm of a stream."""
    before, after = (x[~np.isnan(x)] for x in np.split(xs[: alarm.at + 1], [alarm.change]))
    if len(after) == 1:  # its surprise
        n = len(before)
        return (n - 1) / (n + 1) * (fit(before) * (n + 1) / n - fit(np.r_[before, after]))
    return fit(before) + fit(after) - fit(np.r_[before, after])


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("other", "theta"),
    [
        (np.zeros(600), m.GaussianTheta(0, 0)),
        (np.r_[1, [np.nan] * 599], m.GaussianTheta(1, 0)),
        (np.full(600, np.nan), None),
    ],
    ids=["constant", "one value", "empty"],
)
def test_a_column_that_cannot_judge_adds_nothing(other, theta, path):
    with forced(path):
        (alarm,) = alarms_of(PAIR, np.c_[JUMP, other])
    assert (alarm.at, alarm.before[1], alarm.after[1]) == (300, theta, theta)
    assert alarm.gain == pytest.approx(gain(JUMP, alarm))
    assert run(loads(dumps(alarm), Alarm)) == alarm


def test_the_parts_of_nested_models_are_found():
    table = pd.DataFrame({"a": JUMP, "errors": 0})
    assert [alarm.at for alarm in alarms_of(m.model_for(table), table)] == [300]
    logs = m.transformed(m.product(G, G), np.log, lambda x: -np.log(x).sum())
    assert [alarm.at for alarm in alarms_of(logs, np.exp(table.to_numpy()))] == [300]


def test_a_sparse_column_judges_by_its_own_values():
    noise = np.random.default_rng(2).normal(size=600)
    sparse = np.where(np.arange(600) % 10 == 0, JUMP - 7 * (np.arange(600) >= 300), np.nan)
    alarm = alarms_of(PAIR, np.c_[noise, sparse])[0]
    assert 300 <= alarm.at <= 400
    assert alarm.gain == pytest.approx(gain(noise, alarm) + gain(sparse, alarm))


def test_a_side_with_no_spread_keeps_the_theta_of_the_whole():
    xs = np.repeat([5.0, 50.0], 200)
    (alarm,) = alarms_of(wrapped(G, without=("description",)), xs)
    whole, after = xs[:201], xs[198:201]
    assert (alarm.at, alarm.change, alarm.before) == (200, 198, m.GaussianTheta(5, 0))
    kept = norm.logpdf(after, whole.mean(), whole.std()).sum()
    assert alarm.gain == pytest.approx(fit(after) - kept)


@pytest.mark.parametrize("path", PATHS)
def test_a_wait_after_many_zeros_is_seen(path):
    with forced(path):
        (alarm,) = alarms_of(m.Exponential(), np.repeat([0.0, 50.0], 200))
    assert (alarm.at, alarm.change) == (200, 200)
    assert alarm.gain == pytest.approx(200 - math.log(201))


@pytest.mark.parametrize("path", PATHS[1:])
def test_the_screens_pass_over_parts_that_cannot_judge(path, monkeypatch):
    suspects, decide = [], _batches.best_split
    monkeypatch.setattr(
        _batches, "best_split", lambda *args: suspects.append(args) or decide(*args)
    )
    rng = np.random.default_rng(3)
    xs = rng.normal(size=3000)
    with forced(path):
        alarms_of(PAIR, np.c_[xs, np.where(rng.random(3000) < 0.9, np.nan, xs[::-1])])
        alarms_of(PAIR, np.c_[xs, np.full(3000, 0.1)])
        alarms_of(m.given([0, 1, 2], G), np.c_[rng.integers(3, size=3000), xs])
    assert len(suspects) < 10
