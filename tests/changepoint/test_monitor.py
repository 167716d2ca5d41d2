"""The monitor's alarms: against brute force, and the same however the stream is fed."""

import math
import pickle
from dataclasses import replace
from itertools import pairwise
from operator import add

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from fmodel import Model, lagged, models as m, run, with_merge, with_mle
from fmodel.changepoint import Alarm, Monitor, monitor
from fmodel.core import CapabilityError, DataError, ItemError, ParameterError
from fmodel.storage import StorageError, dumps, loads
from tests.models.registry import RAYLEIGH
from tests.paths import PATHS, forced

N = 420
HIGH = np.arange(N) // 140 % 2


def watch(model, every=300, **options):
    return run(monitor(model, false_alarm_every=every, **options))


def fed(state, xs, sizes, between=lambda state: state):
    """The last state and the alarms, for batches of these sizes in turn."""
    found, start, turn = [], 0, 0
    while start < len(xs):
        size = sizes[turn % len(sizes)]
        state, alarms = between(state).step(xs[start : start + size])
        found, start, turn = [*found, *alarms], start + size, turn + 1
    return state, tuple(found)


def counting_model():
    """A user's Poisson, as five functions and two lifts."""
    five = Model(
        lpr=lambda rate, x: float(xlogy(x, rate)) - rate,
        ss=lambda xs: np.array([len(xs), sum(xs)], dtype=float),
        ll=lambda s, rate: float(xlogy(s[1], rate)) - s[0] * rate,
        add_ss=lambda s, xs: s + np.array([len(xs), sum(xs)]),
        remove_ss=lambda s, xs: s - np.array([len(xs), sum(xs)]),
    )
    return with_merge(with_mle(five, lambda s: float(s[1] / s[0]), dof=1), add)


def poisson_fit(n, t):
    return xlogy(t, t / n)


def coin_fit(n, t):
    return xlogy(t, t / n) + xlogy(n - t, 1 - t / n)


ONE_FEATURE = {  # the model, its data, its feature, and ll at the mle from a count and a total
    "mean": (m.GaussianMean(2), lambda r: r.normal(2 * HIGH, 2), 1, lambda n, t: t * t / n / 8),
    "poisson": (m.Poisson(), lambda r: r.poisson(3 + 2 * HIGH), 1, poisson_fit),
    "rare": (m.Poisson(), lambda r: r.poisson(0.05 + 0.5 * HIGH), 1, poisson_fit),
    "coin": (m.Bernoulli(), lambda r: r.binomial(1, 0.2 + 0.5 * HIGH), 1, coin_fit),
    "labels": (m.Categorical([0, 1]), lambda r: r.binomial(1, 0.2 + 0.5 * HIGH), 1, coin_fit),
    "waits": (
        m.Exponential(),
        lambda r: r.exponential(1 + 2 * HIGH),
        1,
        lambda n, t: -n * np.log(t / n),
    ),
    "spread": (
        m.GaussianVariance(),
        lambda r: r.normal(0, 1 + HIGH),
        2,
        lambda n, t: -n / 2 * np.log(t / n),
    ),
    "rayleigh": (RAYLEIGH, lambda r: r.rayleigh(1 + HIGH), 2, lambda n, t: -n * np.log(t / n)),
    "lifted": (counting_model(), lambda r: r.poisson(3 + 2 * HIGH), 1, poisson_fit),
}


def brute_force(features, fit, threshold):
    """Try every cut at every item. After a lone item's alarm, the items before it stay, uncut."""
    start, kept, spike = 0, features[:0], None

    def gain(a, b):
        return fit(len(a), a.sum()) + fit(len(b), b.sum()) - fit(len(a) + len(b), a.sum() + b.sum())

    for at in range(len(features)):
        own = np.r_[kept, features[start : at + 1]]
        if (n := len(own)) < 2:
            continue
        k, before, after = np.arange(1, n), own.cumsum()[:-1], own[::-1].cumsum()[::-1][1:]
        gains = fit(k, before) + fit(n - k, after) - fit(n, own.sum())
        gains[k < len(kept)] = 0
        if gains.max() > threshold:
            cut = 1 + int(np.argmax(gains > gains.max() - 1e-9))
            soon = spike is not None and cut - len(kept) <= 3 + (n - cut) / 2
            if soon and gain(spike, own[cut:]) <= threshold:
                start, kept, spike = at + 1, own[cut:], None
                continue
            yield at, at + 1 - (n - cut), gains.max()
            start = at + 1
            lone = n - cut == 1 and (spike is None or gain(spike, own[cut:]) > threshold)
            kept, spike = (own[:cut], own[cut:]) if lone else (own[:0], None)


@pytest.mark.parametrize("every", [20, 2000])
@pytest.mark.parametrize("name", ONE_FEATURE)
def test_one_feature_gives_the_alarms_of_brute_force(name, every):
    model, draw, power, fit = ONE_FEATURE[name]
    xs, start = draw(np.random.default_rng(every)), watch(model, every)
    if name == "rare":  # keep the first threshold, which would fall as it learns the rate
        start = replace(start, _noise=start._noise._replace(is_resampled=True))
    expected = np.array(list(brute_force(1.0 * xs**power, fit, start.threshold)))
    assert len(expected) >= 2
    for sizes in [N], [1]:
        found = [(a.at, a.change, a.gain) for a in fed(start, xs, sizes)[1]]
        assert np.array(found) == pytest.approx(expected, rel=1e-9)


def with_holes(r, xs):
    return np.where(r.random(xs.shape) < 0.2, np.nan, xs)


def pairs(r):
    return np.column_stack([r.normal(2 * HIGH), r.poisson(3, N)])


STREAMS = {name: case[:2] for name, case in ONE_FEATURE.items()} | {
    "gaussian": (m.Gaussian(), lambda r: r.normal(1e9, 1 + 2 * HIGH)),
    "rounded": (m.Gaussian(), lambda r: r.normal(3 * HIGH).round()),
    "stuck": (m.Gaussian(), lambda r: r.normal(size=N) * HIGH),
    "zero first": (
        m.Exponential(),
        lambda r: r.exponential(1 + 4 * HIGH).round() * (np.arange(N) > 0),
    ),
    "ramp": (m.GaussianMean(1), lambda r: np.arange(N) ** 2 / 2**16),
    "gamma": (m.Gamma(), lambda r: r.gamma(2 + 4 * HIGH)),
    "binomial": (m.Binomial(), lambda r: np.c_[r.binomial(9, 0.3 + 0.2 * HIGH), np.full(N, 9)]),
    "missing": (m.missing(m.GaussianMean(1)), lambda r: with_holes(r, r.normal(2 * HIGH))),
    "product": (m.product(m.Gaussian(), m.Poisson()), pairs),
    "holes": (
        m.product(m.missing(m.GaussianMean(1)), m.missing(m.Poisson())),
        lambda r: with_holes(r, pairs(r)),
    ),
    "sparse": (
        m.product(m.missing(m.Gaussian()), m.missing(m.Gaussian()), m.Gaussian()),
        lambda r: np.c_[r.normal(3 * HIGH), np.where(r.random(N) < 0.1, HIGH, np.nan), np.ones(N)],
    ),
    "groups": (
        m.given(range(4), m.Gaussian()),
        lambda r: np.c_[r.choice(3, N, p=[0.6, 0.38, 0.02]), r.normal(3 * HIGH)],
    ),
    "scarce": (m.Bernoulli(), lambda r: r.random(N) < 0.01 + 0.3 * (np.arange(N) // 60 == 1)),
    "steps": (m.Gaussian(), lambda r: 0.1 + 0.7 * HIGH),
    "zeros": (m.Exponential(), lambda r: 0.7 * r.poisson(0.1 + 2 * HIGH)),
    "plane": (m.MultivariateGaussian(2), pairs),
    "line": (
        m.LinearRegression(1),
        lambda r: np.c_[np.arange(N), r.normal(np.arange(N) + 4 * HIGH)],
    ),
    "chain": (
        m.missing(m.given([0, 1], m.Bernoulli())),
        lambda r: lagged(r.binomial(1, 0.2 + 0.6 * HIGH), 1),
    ),
    "records": (
        m.both(m.on(len, m.Poisson()), m.on(lambda word: word[0], m.Categorical("ab"))),
        lambda r: ["ab"[k % 2] * (1 + k) for k in r.poisson(2 + 4 * HIGH)],
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_batches_and_paths_do_not_change_the_alarms(name):
    model, draw = STREAMS[name]
    xs, start = draw(np.random.default_rng(1)), watch(model)
    with forced("exact"):
        expected = start.step(xs)[1]
    assert expected
    # Each family's own cost takes a second to compile, and the kernel is the same for them all.
    compiled = name in ("mean", "poisson", "labels", "rounded", "stuck", "ramp", "product", "holes")
    compiled |= name in ("sparse", "groups", "steps")
    for path in PATHS[1 : 2 + compiled]:
        with forced(path):
            assert start.step(xs)[1] == expected
            assert fed(start, xs, [1, 37, 0, 2, 11, 1, 64])[1] == expected


@pytest.mark.parametrize(
    "name", ["mean", "poisson", "waits", "gaussian", "holes", "sparse", "records"]
)
def test_a_saved_monitor_goes_on_as_it_would_have(name):
    model, draw = STREAMS[name]
    xs, start = draw(np.random.default_rng(2)), watch(model)
    copies = [lambda state: run(loads(dumps(state), Monitor, model=model))]
    copies += [lambda state: pickle.loads(pickle.dumps(state))] * (name != "records")
    end, alarms = start.step(xs)
    for copy in copies:
        assert fed(start, xs, [1, 3, 61], copy) == (end, alarms)
    assert run(loads(dumps(alarms), tuple[Alarm, ...])) == alarms


def test_a_damaged_state_is_refused():
    state = watch(m.Poisson()).step(np.arange(300) % 3)[0]
    regime = state._regime
    for damage in (
        {"seen": 5},
        {"false_alarm_every": 0.5},
        {"_pending": (-1.0,), "seen": 301},
        {"_regime": replace(regime, chains=regime.chains[:1])},
        {"_regime": replace(regime, chains=tuple(chain[::-1] for chain in regime.chains))},
    ):
        with pytest.raises(StorageError, match="does not fit together"):
            run(loads(dumps(replace(state, **damage)), Monitor))


@pytest.mark.parametrize("name", ["gaussian", "missing", "product", "line"])
def test_an_alarm_has_the_estimates_and_the_gain_of_its_two_sides(name):
    model, draw = STREAMS[name]
    xs, start, exact = draw(np.random.default_rng(3)), 0, True
    for alarm in (alarms := watch(model, 10_000).step(xs)[1]):
        sides = xs[start : alarm.change], xs[alarm.change : alarm.at + 1], xs[start : alarm.at + 1]
        before, after, whole = (model.ll(s, model.mle(s)) for s in map(model.ss, sides))
        assert alarm.after == model.mle(model.ss(sides[1]))
        if exact:
            assert alarm.before == model.mle(model.ss(sides[0]))
            assert after == math.inf or alarm.gain == pytest.approx(before + after - whole)
        start, exact = alarm.at + 1, len(sides[1]) > 5  # after a spike, the regime starts later
    assert [alarm.change for alarm in alarms] == pytest.approx([140, 280], abs=8)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (100, 0), (0.01, 0)])
def test_units_do_not_move_an_alarm(scale, offset):
    rng = np.random.default_rng(4)
    xs, quiet = rng.normal(2.0 * (np.arange(700) >= 500)), rng.normal(size=400)

    def places(scale, offset):
        starts = (
            watch(m.GaussianMean(scale), 10_000),
            watch(m.Gaussian(), 10_000),
            watch(m.Gaussian(), 10_000, quiet=quiet * scale + offset),
        )
        return [[(a.at, a.change) for a in w.step(xs * scale + offset)[1]] for w in starts]

    assert places(scale, offset) == places(1, 0)
    assert all(500 <= at < 515 for ((at, _),) in places(1, 0))


def test_a_fall_to_zero_is_seen_at_once():
    counts = [5, 4, 6] * 100 + [0] * 4
    (alarm,) = replace(watch(m.Poisson()), threshold=19.0).step(counts)[1]
    assert (alarm.at, alarm.change, alarm.before, alarm.after) == (303, 300, 5, 0)
    assert alarm.gain == pytest.approx(1500 * math.log(304 / 300))


@pytest.mark.parametrize("model", [m.GaussianMean(1), m.Gaussian()], ids=repr)
@pytest.mark.parametrize("sizes", [[1], [300]])
def test_a_huge_item_raises_one_alarm_and_is_forgotten(model, sizes):
    xs = np.random.default_rng(5).normal(size=300)
    xs[100] = 1e200
    assert [alarm.at for alarm in fed(watch(model, 1e5), xs, sizes)[1]] == [100]


@pytest.mark.parametrize("size", [1, 5, 400])
@pytest.mark.parametrize(
    ("model", "bad"),
    [
        (m.GaussianMean(1), math.nan),
        (m.GaussianMean(1), 10**400),
        (m.Gaussian(), math.inf),
        (m.Poisson(), -1),
        (m.Poisson(), 0.5),
        (m.missing(m.Poisson()), "two"),
        (m.Bernoulli(), 2),
        (m.Exponential(), -1.0),
        (counting_model(), math.nan),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_item_is_named_by_its_place_and_nothing_is_lost(model, bad, size):
    good = [0, 1] * 200
    state = watch(model, 1e9).step(good[:50])[0]
    with pytest.raises(ItemError, match=f"index {49 + size} of the stream") as caught:
        state.step([*good[: size - 1], bad])
    assert (caught.value.index, state.seen) == (49 + size, 50)
    assert state.step(good[:60])[0].seen == 110


def test_a_step_changes_nothing():
    state = watch(m.GaussianMean(1)).step([0.5, 0.1])[0]
    saved, first = dumps(state), state.step([9.0])
    state.step([0.2])
    assert (dumps(state), state.step([9.0]), state.step([])) == (saved, first, (state, ()))


def test_alarms_is_lazy_and_reads_frames():
    def endless():
        while True:
            yield pd.DataFrame({"errors": [1, 2] * 10, "ms": [5.0, 6.0] * 10})
            yield pd.DataFrame({"errors": [40], "ms": [5.0]})

    alarms = watch(m.product(m.Poisson(), m.GaussianMean(1))).alarms(endless())
    assert [next(alarms).at for _ in range(3)] == [20, 41, 62]


@pytest.mark.parametrize("name", ["noise", "curve", "grid"])
def test_the_state_grows_as_the_logarithm_of_the_stream(name):
    n = 2**15
    xs = np.arange(n) / 2**30 if name == "curve" else np.random.default_rng(6).normal(size=n)
    state, alarms = watch(m.Gaussian() if name == "grid" else m.GaussianMean(1), 1e12).step(xs)
    assert not alarms
    assert sum(map(len, state._regime.chains)) <= 2 * 15 + 48 * (name == "curve")
    assert len(dumps(state)) < 30_000


def test_the_grid_has_a_cut_near_every_age():
    state = watch(m.Gaussian(), 1e12).step(np.random.default_rng(7).normal(size=4097))[0]
    ages = [4097 - piece.cut for piece in reversed(state._regime.chains[0])]
    assert ages[:4] == [1, 2, 3, 4]
    assert all(b <= 2 * a for a, b in pairwise(ages))


def test_a_model_that_cannot_be_fitted_is_not_watched_in_silence():
    rows = np.column_stack([np.ones(400), np.random.default_rng(8).normal(size=400)])
    with pytest.raises(DataError, match="column"):
        watch(m.LinearRegression(1)).step(rows)
    assert watch(m.LinearRegression(1), 10_000, quiet=rows).step(rows)[1] == ()


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (m.Poisson, {}, CapabilityError, "not the class"),
        (counting_model().model, {}, CapabilityError, "with_merge"),
        (m.NegativeBinomial(), {}, CapabilityError, "shape.*quiet="),
        (m.Categorical(["only"]), {}, ParameterError, "no free parameter"),
        (m.Poisson(), {"false_alarm_every": 0.01}, ParameterError, "1 / p"),
        (m.Poisson(), {"false_alarm_every": math.inf}, ParameterError, "finite"),
        (m.Poisson(), {"seed": -1}, ParameterError, "seed"),
        (m.Poisson(), {"quiet": [1, 2, 3]}, DataError, "3 items, too few"),
        (m.missing(m.Poisson()), {"quiet": [None] * 99}, DataError, "0 items, too few"),
        (m.Poisson(), {"quiet": [1] * 70 + [-1]}, ItemError, "index 70 of the quiet data"),
        (counting_model(), {"quiet": [1] * 70 + [math.nan]}, ItemError, "index 70 of the quiet"),
    ],
)
def test_a_bad_call_is_a_failure_that_names_its_cause(model, options, error, words):
    with pytest.raises(error, match=words):
        raise monitor(model, **options).failure()
