"""Models that are fitted by a search, whose cuts are proposed by scores."""

import numpy as np
import pytest
from scipy import stats

from fmodel import models as m, run
from fmodel.changepoint import Monitor, monitor
from fmodel.core import ItemError
from fmodel.storage import dumps, loads
from tests.changepoint.test_monitor import fed

R, T = np.random.default_rng, m.StudentT()


def test_a_shift_among_outliers_is_found_and_its_gain_is_that_of_real_fits():
    xs = R(0).standard_t(2, 700) + 4 * (np.arange(700) >= 600)
    (alarm,) = run(monitor(T)).step(xs)[1]
    assert alarm.change == pytest.approx(600, abs=2)
    assert alarm.at < 620

    def fit(own, theta):
        return stats.t.logpdf(own, theta.df, theta.mean, theta.scale).sum()

    whole, sides = xs[: alarm.at + 1], np.split(xs[: alarm.at + 1], [alarm.change])
    apart = fit(sides[0], alarm.before) + fit(sides[1], alarm.after)
    assert alarm.gain == pytest.approx(
        apart - stats.t.logpdf(whole, *stats.t.fit(whole)).sum(), 1e-3
    )


def test_batches_and_saving_do_not_change_the_alarms():
    xs, start = R(1).standard_t(3, 260) + 6 * (np.arange(260) // 100 % 2), run(monitor(T))
    expected = start.step(xs)
    assert [alarm.change for alarm in expected[1]] == pytest.approx([100, 200], abs=2)
    assert fed(start, xs, [1, 37, 0, 11], lambda own: run(loads(dumps(own), Monitor))) == expected
    with pytest.raises(ItemError, match="index 261 of the stream"):
        expected[0].step([1.0, np.nan])


def test_a_users_density_starts_from_the_quiet_data():
    def lpr(centre, x):
        return centre - x - np.exp(centre - x)

    gumbel, rng = m.from_lpr(lpr, start=0.0, vectorised=True), R(2)
    alarm, *_ = run(monitor(gumbel, quiet=rng.gumbel(size=300))).step(rng.gumbel(3, size=30))[1]
    assert (alarm.change, alarm.before) == (0, pytest.approx(0, abs=0.2))


def test_missing_values_keep_their_positions():
    xs = R(3).standard_t(3, 300) + 8 * (np.arange(300) >= 201)
    xs[::2] = np.nan
    (alarm,) = run(monitor(m.missing(T))).step(xs)[1]
    assert alarm.change in (199, 201)  # a side needs five items
