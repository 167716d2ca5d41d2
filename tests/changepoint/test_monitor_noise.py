"""Noise that is autocorrelated, skewed or glitchy, with little quiet data or none."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fmodel import models as m, run
from fmodel.changepoint import Monitor, monitor
from fmodel.storage import dumps, loads
from tests.changepoint.test_monitor import fed
from tests.paths import forced
from tests.wrappers import wrapped

R, G, MEAN = np.random.default_rng, m.Gaussian(), m.GaussianMean(1)
each_model = pytest.mark.parametrize("model", [MEAN, G], ids=repr)


def slow(rng, phi, n):
    return lfilter([1], [1, -phi], rng.normal(size=n + 500))[500:]


def alarms_of(model, xs, **options):
    return run(monitor(model, **options)).step(xs)[1]


def places(model, xs, **options):
    return [alarm.at for alarm in alarms_of(model, xs, **options)]


@pytest.mark.parametrize("model", [MEAN, G, wrapped(G)], ids=["mean", "gaussian", "user's"])
def test_a_spike_in_slow_noise_raises_one_alarm(model):
    xs = slow(R(0), 0.9, 4400)
    xs[4200] += 8
    assert places(model, xs[4000:], quiet=xs[:4000]) == [200]


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (MEAN, lambda rng: rng.normal(100, 1, 1300)),
        (G, lambda rng: rng.normal(100, 1, 1300)),
        (G, lambda rng: 100 + slow(rng, 0.9, 1300)),
        (m.Poisson(), lambda rng: 1.0 * rng.poisson(100, 1300)),
        (m.Gamma(), lambda rng: rng.gamma(100, 1, 1300)),
    ],
)
def test_a_glitch_in_the_quiet_data_changes_next_to_nothing(model, draw):
    clean, live = np.split(draw(R(1)), [1000])
    live[200:] += round(30 * clean.std())
    glitchy = np.where(np.arange(1000) == 400, 1000, clean)
    a, b = (run(monitor(model, quiet=quiet)) for quiet in (clean, glitchy))
    assert b.threshold == pytest.approx(a.threshold, rel=0.2)
    (alarm,) = b.step(live)[1]
    assert alarm.at == 200


def test_a_large_glitch_hides_no_smaller_one():
    clean = R(1).normal(100, 1, 1000)
    a, b = (run(monitor(G, quiet=x)) for x in (clean, np.insert(clean, 500, [1e3, -1e6])))
    assert b.threshold == pytest.approx(a.threshold, rel=0.2)


def test_a_short_stretch_of_waiting_times_leaves_it_neither_deaf_nor_noisy():
    alarms = 0
    for seed in range(12):
        quiet, live = np.split(R(seed).exponential(size=5100), [100])
        alarms += len(
            run(monitor(m.Exponential(), quiet=quiet, false_alarm_every=1000)).step(live)[1]
        )
    assert 60 / 4 < alarms < 60 * 2


def test_a_short_quiet_stretch_is_not_deaf():
    for seed in range(20):
        quiet, live = np.split(R(seed).normal(5 * (np.arange(170) >= 160)), [60])
        assert any(100 <= at < 105 for at in places(G, live, quiet=quiet))


def test_a_short_stretch_of_skewed_noise_is_not_noisy():
    rng = R(5)
    quiet, live = rng.exponential(size=50), rng.exponential(size=50_000)
    assert 1 <= len(places(MEAN, live, quiet=quiet)) <= 10


@each_model
@pytest.mark.parametrize("phi", [0, 0.99])
def test_the_quiet_data_is_the_first_regime(model, phi):
    quiet, same, other = (100 + slow(R(seed), phi, 1000) / 2 for seed in (2, 3, 4))
    (alarm,) = alarms_of(model, 50 + other[:100], quiet=quiet)
    assert (alarm.at, alarm.change) == (0, 0)
    assert getattr(alarm.before, "mean", alarm.before) == pytest.approx(quiet.mean(), abs=0.05)
    assert places(model, same[:100], quiet=quiet) == []


def test_the_quiet_data_is_the_first_regime_of_counts():
    (alarm,) = alarms_of(m.Poisson(), R(0).poisson(150, 50), quiet=R(1).poisson(100, 500))
    assert (alarm.change, round(alarm.before)) == (0, 100)


@each_model
@pytest.mark.parametrize("phi", [0, 0.9])
@pytest.mark.parametrize("spike", [-50, 15, 200])
def test_a_spike_and_a_shift_are_both_told_and_each_alone_is_told_once(model, phi, spike):
    noise, at = slow(R(6), phi, 400), np.arange(400)
    start = run(monitor(model, quiet=slow(R(7), phi, 600)) if phi else monitor(model))

    def told(changes):
        return start.step(noise + changes)[1]

    assert [alarm.at for alarm in told(spike * (at == 300))] == [300]
    assert [alarm.at for alarm in told(spike * (at >= 300))] == [300]
    first, second = told(spike * (at == 300) + 50 * (at > 300))
    assert first.at == 300 < second.at <= 312
    assert getattr(second.after, "mean", second.after) == pytest.approx(50, abs=5)


@each_model
def test_the_noise_is_learnt_from_the_stream(model):
    xs = slow(R(8), 0.8, 5300)
    xs[5200:] += 10
    *false, last = places(model, xs)
    assert sum(at > 300 for at in false) <= 2
    assert last == 5200


def test_shifts_in_the_stream_are_not_learnt_as_noise():
    xs = R(9).normal(np.arange(4000) // 200 % 2 * 2)
    changes = [alarm.change for alarm in alarms_of(MEAN, xs)]
    assert changes == pytest.approx(range(200, 4000, 200), abs=10)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_constant_column_hides_no_other(covariance):
    rows = np.c_[R(1).normal(np.repeat([0, 50], 300)), np.zeros(600)]
    model = m.MultivariateGaussian(2, covariance)
    assert places(model, rows) == places(model, rows, quiet=rows[:300]) == [300]


@pytest.mark.parametrize("joint", [False, True])
def test_a_step_in_any_of_eight_columns_is_found(joint):
    rng, phis = R(10), [0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99]
    table = pd.DataFrame({str(phi): slow(rng, phi, 1000 + 24 * 25) for phi in phis})
    model = m.MultivariateGaussian(8) if joint else m.model_for(table)
    start, found = run(monitor(model, quiet=table[:1000], false_alarm_every=10_000)), 0
    for k in range(24):
        live = table[1000 + 25 * k :][:25].copy()
        live.iloc[5:, k % 8] += 6
        found += any(alarm.at >= 5 for alarm in start.step(live)[1])
    assert found >= 22


def test_before_and_after_are_in_the_units_of_the_data():
    xs = 100 + slow(R(11), 0.8, 1500) + 4 * (np.arange(1500) >= 1200)
    (alarm,) = alarms_of(G, xs[1000:], quiet=xs[:1000])
    before, after = xs[1 : 1000 + alarm.change], xs[1000 + alarm.change : 1001 + alarm.at]
    for theta, own in (alarm.before, before), (alarm.after, after):
        assert (theta.mean, theta.sd) == pytest.approx((own.mean(), own.std()), rel=1e-3)


def test_noise_that_a_change_leaves_larger_raises_few_alarms():
    rng = R(12)
    live = np.r_[rng.normal(size=100), rng.normal(20, 4, 3000), rng.normal(60, 4, 20)]
    first, *others, last = places(MEAN, live, quiet=rng.normal(size=3000))
    assert (first, last) == pytest.approx((100, 3100), abs=1)
    assert len(others) <= 8


def heavy(rng, n):
    return lfilter([1], [1, -0.6], rng.standard_t(3, n))


def holed(rng, n):
    return np.c_[np.where(rng.random(n) < 0.3, np.nan, heavy(rng, n)), rng.poisson(3, n)]


FILTERED = {
    "slow": (MEAN, lambda rng, n: slow(rng, 0.9, n)),
    "heavy": (MEAN, heavy),
    "gaussian": (G, heavy),
    "sparse": (G, lambda rng, n: heavy(rng, n) * (rng.random(n) < 0.2)),
    "counts": (MEAN, lambda rng, n: rng.poisson(0.2, n)),
    "holes": (m.product(m.missing(G), m.Poisson()), holed),
    "plane": (m.MultivariateGaussian(2), lambda rng, n: np.c_[slow(rng, 0.9, n), heavy(rng, n)]),
}


@pytest.mark.parametrize("quiet", [0, 300])
@pytest.mark.parametrize("name", FILTERED)
def test_batches_paths_and_saving_do_not_change_the_alarms(name, quiet):
    (model, draw), at = FILTERED[name], np.arange(280)
    xs = (draw(R(13), 280).T * (1 + 2 * (at > 230)) + 30 * (at == 150) + 20 * (at > 200)).T
    start = run(monitor(model, false_alarm_every=300, quiet=draw(R(0), quiet) if quiet else None))
    with forced("exact"):
        expected = start.step(xs)
    assert expected[1]
    assert start.step(xs) == expected
    assert fed(start, xs, [1, 37, 0, 2, 11] if xs.ndim > 1 else [1]) == expected
    assert fed(start, xs, [1, 70], lambda own: run(loads(dumps(own), Monitor))) == expected
    assert fed(start, xs, [1, 150], lambda own: pickle.loads(pickle.dumps(own))) == expected


def test_compiled_code_gives_the_same_alarms_on_innovations():
    at = np.arange(900)
    xs = heavy(R(14), 900) * (1 + 3 * (at > 400)) + 30 * (at == 150) + 20 * (at > 200)
    for model in MEAN, G:
        start = run(monitor(model, false_alarm_every=300, quiet=heavy(R(0), 300)))
        with forced("compiled"):
            compiled = start.step(xs)
        assert compiled == start.step(xs)


def test_light_tails_in_the_quiet_data_do_not_make_false_alarms_too_rare():
    alarms = 0
    for seed in range(5):
        quiet, live = np.split(R(seed).uniform(size=20_500), [500])
        alarms += len(run(monitor(G, quiet=quiet, false_alarm_every=1000)).step(live)[1])
    assert 100 / 4 < alarms < 100 * 2
