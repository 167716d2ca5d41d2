"""Fitting and using hidden Markov models, on generated data whose answers are known."""

import itertools
import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import fmodel as fm
from fmodel import models as m, run
from fmodel.hmm import Hmm, fit_hmm
from fmodel.mixture import mixture_of
from fmodel.storage import dumps, loads
from tests.models.registry import CASES
from tests.paths import forced

G = m.Gaussian()
STICKY = [[0.9, 0.1], [0.1, 0.9]]
COUNTS = Hmm.of(m.Poisson(), [0.5, 0.5], STICKY, [2.0, 9.0])


def regimes(seed, n=400, stay=0.95):
    rng = np.random.default_rng(seed)
    path = np.append(0, rng.random(n - 1) > stay).cumsum() % 2
    return path, rng


def as_fitted(hmm):
    return replace(hmm, posterior_initial=None, posterior_transitions=None)


def test_one_iteration_is_the_update_that_enumeration_gives():
    xs = np.array([1, 3, 8, 12, 6, 0, 2, 9])
    paths = np.array(list(itertools.product([0, 1], repeat=len(xs))))
    logs = stats.poisson.logpmf(xs, np.array([2, 9])[paths]).sum(axis=1) + math.log(0.5)
    logs += np.log(STICKY)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    chances, visits = special.softmax(logs), np.eye(2)[paths]
    shares = np.einsum("p,ptj->tj", chances, visits)
    moves = np.einsum("p,pti,ptj->ij", chances, visits[:, :-1], visits[:, 1:])
    hmm = run(fit_hmm(xs, m.Poisson(), start=COUNTS, max_iter=1))
    assert hmm.history[0] == pytest.approx(special.logsumexp(logs))
    assert hmm.states == pytest.approx(xs @ shares / shares.sum(axis=0))
    assert hmm.initial == pytest.approx(shares[0])
    assert hmm.transitions == pytest.approx(moves / moves.sum(axis=1, keepdims=True))
    assert hmm.log_likelihood == pytest.approx(as_fitted(hmm).lprs(xs).sum())
    assert COUNTS.responsibilities(xs) == pytest.approx(shares)


def test_the_fit_is_the_optimum_that_a_general_optimiser_finds():
    xs = COUNTS.sample(150, seed=1)

    def loss(z, first):
        a, b = special.expit(z[:2])
        return -Hmm.of(m.Poisson(), first, [[a, 1 - a], [1 - b, b]], np.exp(z[2:])).lprs(xs).sum()

    best = min(optimize.minimize(loss, [2, 2, 1, 2], (first,)).fun for first in np.eye(2))
    hmm = run(fit_hmm(xs, m.Poisson(), n_states=2))
    assert hmm.log_likelihood == pytest.approx(-best, abs=1e-5)
    assert hmm.converged
    assert (np.diff(hmm.history) >= -1e-9).all()


@pytest.mark.parametrize("criterion", [fm.Bic(), fm.Mml(), fm.Evidence(), fm.Penalty(20)])
def test_the_criterion_finds_the_number_of_states(criterion):
    path, rng = regimes(0, 300)
    assert len(run(fit_hmm(rng.normal(3 * path), G, criterion=criterion, restarts=4)).states) == 2
    assert len(run(fit_hmm(rng.normal(size=150), G, criterion=criterion, restarts=4)).states) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_states", [2, None])
def test_spikes_offsets_and_units_change_no_decoding(seed, n_states):
    path, rng = regimes(seed, 200)
    xs, options = rng.normal(5 * path), {"n_states": n_states, "restarts": 3, "max_states": 4}
    expected = run(fit_hmm(xs, G, **options)).predict(xs)
    assert np.mean(expected == path) > 0.99
    for changed in (xs * 1e-3 + 1e9, xs * 1e-150):
        assert (run(fit_hmm(changed, G, **options)).predict(changed) == expected).all()
    for spike in (1e3, -1e9, 1e200):
        spiked = np.where(np.arange(200) == 77, spike, xs)
        hmm = run(fit_hmm(spiked, G, **options))
        assert set(np.flatnonzero(hmm.predict(spiked) != expected)) <= {77}


@pytest.mark.parametrize("spike", [-10, 15, 22])
def test_a_modest_spike_gets_no_state_of_its_own(spike):
    path, rng = regimes(1, 200)
    hmm = run(fit_hmm(np.where(np.arange(200) == 77, spike, rng.normal(5 * path)), G, restarts=4))
    assert len(hmm.states) == 2


def test_outliers_are_reported_and_rare_events_are_kept():
    path, rng = regimes(0, 200)
    xs = rng.normal(5 * path)
    xs[[20, 150]] = 1e6, -3e5
    hmm = run(fit_hmm(xs, G, n_states=2))
    assert hmm.outliers == (20, 150)
    assert "(20, 150)" in str(hmm)
    burst = np.where(np.abs(np.arange(200) - 100) < 2, 1000, 0) + rng.normal(size=200)
    assert run(fit_hmm(burst, G, n_states=2)).predict(burst).sum() == 3


@pytest.mark.parametrize("seed", range(3))
def test_regimes_that_differ_only_in_spread_or_in_dynamics(seed):
    path, rng = regimes(seed, 600, 0.98)
    xs = rng.normal(0, 1 + 2 * path)
    found = run(fit_hmm(xs, G, n_states=2)).predict(xs)
    assert max(np.mean(found == path), np.mean(found != path)) > 0.9
    ys = list(
        itertools.accumulate(
            np.where(path, -0.8, 0.8), lambda y, a: a * y + rng.normal(), initial=0.0
        )
    )
    hmm = run(fit_hmm(fm.lagged(ys, 1), m.missing(m.LinearRegression(1)), n_states=2))
    assert sorted(t.coefficients[0] for t in hmm.states) == pytest.approx([-0.8, 0.8], abs=0.15)
    assert hmm.skipped == 1


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_model_fits_at_least_as_well_with_two_states(case):
    xs = case.draw(np.random.default_rng(0), 60)
    one, two = (run(fit_hmm(xs, case.model, n_states=k, restarts=2, max_iter=20)) for k in (1, 2))
    s = one.family.ss(xs)
    assert one.log_likelihood == pytest.approx(one.family.ll(s, one.family.mle(s)))
    assert two.log_likelihood >= one.log_likelihood - 0.01
    assert as_fitted(two).lprs(xs).sum() == pytest.approx(two.log_likelihood)


def test_a_state_may_be_a_mixture():
    path, rng = regimes(3, 120)
    xs = rng.normal(rng.choice([-1, 1], 120) * (3 + 6 * path), 0.5)
    hmm = run(fit_hmm(xs, mixture_of(G, 2), n_states=2, restarts=3, max_iter=20))
    assert np.mean(hmm.predict(xs) == path) > 0.95


def test_a_missing_value_takes_a_step_and_says_nothing():
    hmm = Hmm.of(m.missing(m.Poisson()), [1, 0], STICKY, [2.0, 9.0])
    assert hmm.responsibilities([2, None, None])[2] == pytest.approx([0.82, 0.18])
    assert hmm.lprs([2, None])[1] == pytest.approx(0)


def test_sequences_are_independent():
    a, b = [1, 2, 9, 11], [10, 8, 1]
    for method in (COUNTS.predict, COUNTS.responsibilities, COUNTS.lprs):
        assert method(a + b, lengths=[4, 0, 3]) == pytest.approx(
            np.concatenate([method(a), method(b)])
        )
    hmm = run(
        fit_hmm([1, 0, 2, 1] * 3 + [30, 28, 33, 31], m.Poisson(), lengths=[4] * 4, n_states=2)
    )
    assert hmm.initial == pytest.approx([0.75, 0.25])
    assert hmm.transitions == pytest.approx(np.eye(2), abs=1e-6)


def test_the_filter_is_lazy_and_the_same_for_any_batches():
    xs = COUNTS.sample(30)
    expected = np.array([COUNTS.responsibilities(xs[: t + 1])[-1] for t in range(30)])
    assert np.vstack(list(COUNTS.filter([xs[:1], [], xs[1:17], xs[17:]]))) == pytest.approx(
        expected
    )
    assert next(COUNTS.filter(itertools.repeat([3]))).shape == (1, 2)
    with pytest.raises(fm.ItemError, match="index 3"):
        list(COUNTS.filter([[1, 2], [3, -1]]))


def test_samples_follow_the_chain():
    transitions = [[0.7, 0.3, 0], [0, 0.5, 0.5], [0.2, 0, 0.8]]
    hmm = Hmm.of(m.Categorical(range(3)), [0, 1, 0], transitions, [{j: 1.0} for j in range(3)])
    xs = np.array(hmm.sample(20_000))
    moves = np.bincount(3 * xs[:-1] + xs[1:], minlength=9).reshape(3, 3)
    assert xs[0] == 1
    assert moves / moves.sum(axis=1, keepdims=True) == pytest.approx(
        np.array(transitions), abs=0.02
    )


def test_a_long_series_is_searched_on_blocks_and_fitted_whole():
    path, rng = regimes(1, 30_000, 0.999)
    xs = rng.normal(2 * path)
    hmm = run(fit_hmm(xs, G, max_states=3, sample_size=2000, restarts=3))
    assert (len(hmm.states), hmm.n) == (2, 30_000)
    assert np.mean(hmm.predict(xs) == path) > 0.995


def test_the_paths_give_the_same_fit():
    xs, found = COUNTS.sample(1200), []
    for path in ("numpy", "compiled"):
        with forced(path):
            hmm = run(fit_hmm(xs, m.Poisson(), n_states=2, restarts=3))
            beliefs = np.vstack(list(hmm.filter([xs])))
            found.append(np.concatenate([hmm.history, hmm.states, hmm.predict(xs), beliefs[:, 0]]))
    assert found[0] == pytest.approx(found[1], abs=1e-8)


def test_ten_million_items_do_not_underflow():
    hmm = Hmm.of(m.GaussianMean(1), [0.5, 0.5], STICKY, [0.0, 0.0])
    assert hmm.lprs(np.full(10**7, 3.0)).sum() == pytest.approx(1e7 * stats.norm.logpdf(3))


def test_a_small_fit_loads_no_compiler():
    code = (
        "import sys, numpy, fmodel.hmm, fmodel.models\n"
        "xs = numpy.random.default_rng(0).poisson([2, 9, 30] * 20, (10, 60)).T.ravel()\n"
        "fmodel.run(fmodel.hmm.fit_hmm(xs, fmodel.models.Poisson(), n_states=3)).predict(xs)\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_an_estimator_is_the_m_step():
    hmm = run(
        fit_hmm([0] * 20 + [9] * 20, m.Poisson(), n_states=2, estimator=m.estimators.poisson_mml)
    )
    assert hmm.states == pytest.approx([0.5 / 20, 180.5 / 20], rel=1e-3)


def test_a_fit_is_a_value_that_is_stored_and_finds_its_columns():
    path, rng = regimes(2, 80)
    table = pd.DataFrame({"load": rng.normal(9 * path), "<b>": np.where(path, "on", "off")})
    hmm = run(fit_hmm(table, m.model_for(table), n_states=2))
    assert (
        hmm
        == run(fit_hmm(table, m.model_for(table), n_states=2))
        == pickle.loads(pickle.dumps(hmm))
    )
    loaded = run(loads(dumps(hmm), Hmm))
    assert loaded == hmm
    assert (loaded.predict(table[["<b>", "load"]]) == path).all()
    assert hmm.to_table()[1]["load.mean"] == pytest.approx(table["load"][path == 1].mean())
    assert "<b>" not in hmm._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run(fit_hmm([1, 2, 3], G, lengths=[1, 1])), "add up to 2, but there are 3"),
        (lambda: COUNTS.predict([1, 2], lengths=[3, -1]), "lengths must be"),
        (lambda: run(fit_hmm([1, 2], G, n_states=3)), "3 states need at least 3 items"),
        (lambda: COUNTS.forecast([1], 0), "steps"),
        (lambda: run(fit_hmm([], G)), "no items"),
        (lambda: run(fit_hmm([None], m.missing(G))), "only missing"),
        (lambda: run(fit_hmm([1, "x"], G)), "index 1"),
        (lambda: run(fit_hmm([1, 2], G, n_states=10**6)), "limit is 200"),
        (lambda: run(fit_hmm([1, 2, 3], G, start=COUNTS)), "not a theta of"),
        (lambda: run(fit_hmm([1, 2, 3], m.Poisson(), start=COUNTS, n_states=3)), "start has 2"),
        (lambda: Hmm.of(m.Poisson(), [1, 0], [[1, 0], [0.5, 0.4]], [1, 2]), "row 1 of transitions"),
        (lambda: Hmm.of(m.Poisson(), [1, 1], STICKY, [1, 2]), "initial must sum to 1"),
        (lambda: Hmm.of(m.Poisson(), [1], STICKY, [1]), r"shape \(1, 1\)"),
        (lambda: Hmm.of(m.Poisson(), [1, 0], STICKY, [1, -2]), "-2 is not a theta"),
        (lambda: Hmm.of(m.Poisson(), [1, 0], np.eye(2), [0, 5]).predict([0, 0, 4]), "index 2"),
        (lambda: Hmm.of(m.Poisson(), [1, 0], np.eye(2), [0, 5]).lprs([0, 0, 4, 0]), "index 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(fm.FmodelError, match=message):
        call()


@pytest.mark.parametrize("seed", [2, 4])
def test_the_search_does_as_well_as_the_true_left_to_right_model_as_a_start(seed):
    moves = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]
    truth = Hmm.of(G, [1, 0, 0], moves, [m.GaussianTheta(mean, 1) for mean in (0, 2, 0.5)])
    xs, lengths = np.concatenate([truth.sample(30, seed=i) for i in range(8)]), [30] * 8
    informed = run(fit_hmm(xs, G, lengths=lengths, start=truth))
    found = run(fit_hmm(xs, G, lengths=lengths, n_states=3, seed=seed))
    assert found.log_likelihood > informed.log_likelihood - 1e-3


def test_the_states_of_a_hand_made_model_must_be_a_collection():
    with pytest.raises(fm.ParameterError, match="one theta for each state"):
        Hmm.of(m.Poisson(), [1], [[1]], 3.0)


def test_seeds_agree_on_labels_whose_states_overlap():
    rng, family = np.random.default_rng(3), m.Categorical(range(4))
    moves = rng.dirichlet(np.full(3, 0.5), 3) * 0.4 + np.eye(3) * 0.6
    states = [dict(enumerate(rng.dirichlet(np.full(4, 0.7)))) for _ in range(3)]
    xs = Hmm.of(family, np.full(3, 1 / 3), moves, states).sample(300, seed=rng)
    first, second = (run(fit_hmm(xs, family, n_states=3, seed=seed)) for seed in (0, 1))
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=0.01)


def test_a_state_that_the_data_never_leaves_lasts_for_ever():
    xs = np.random.default_rng(0).normal(np.repeat([0, 3], 40))
    first, last = run(fit_hmm(xs, G, n_states=2, restarts=2)).to_table()
    assert (first["duration"], last["duration"]) == (pytest.approx(40, abs=2), math.inf)
    rare = Hmm.of(m.Poisson(), [1, 0], [[1 - 1e-9, 1e-9], [0, 1]], [1.0, 2.0])
    assert rare.to_table()[0]["duration"] == pytest.approx(1e9)


def test_new_data_need_not_start_or_move_as_the_fitted_data_did():
    xs = np.random.default_rng(0).normal(np.repeat([0, 10, 20], 50))
    fitted = run(fit_hmm(xs, G, n_states=3, restarts=2))
    assert fitted.initial == pytest.approx([1, 0, 0])
    assert fitted.posterior_initial == pytest.approx([2 / 3, 1 / 6, 1 / 6])
    assert fitted.posterior_transitions[2] == pytest.approx(np.array([1, 1, 148]) / 150)
    new, path = [20, 20, 0, 0, 20, 10, 0], [2, 2, 0, 0, 2, 1, 0]
    for hmm in fitted, run(loads(dumps(fitted), Hmm)):
        assert hmm.predict(new).tolist() == path
        assert next(hmm.filter([new]))[range(7), path] == pytest.approx(1)
        assert hmm.lprs(new).min() > -7
    assert run(fit_hmm(xs[::-1], G, start=fitted)).initial == pytest.approx([0, 0, 1])


def test_a_move_that_a_hand_made_start_forbids_stays_forbidden():
    start = Hmm.of(m.Poisson(), [0.5, 0.5], [[0.9, 0.1], [0, 1]], [2.0, 9.0])
    hmm = run(fit_hmm([1, 2, 1, 9, 11, 10], m.Poisson(), start=start))
    assert hmm.posterior_transitions[1].tolist() == [0, 1]


def test_there_may_be_more_states_than_distinct_items():
    chances = np.tile(np.repeat([0.03, 0.5, 0.97], 60), 2)
    bits = np.random.default_rng(0).random(360) < chances
    hmm = run(fit_hmm(bits, m.Bernoulli(), max_states=3, restarts=3))
    assert hmm.states == pytest.approx([0.03, 0.5, 0.97], abs=0.1)


def test_likelihoods_are_of_all_the_items_whatever_the_outliers():
    xs = np.random.default_rng(0).normal(np.tile(np.repeat([0, 3], 50), 2))
    xs[77] = 40
    one, two, three = fits = [run(fit_hmm(xs, G, n_states=k, restarts=3)) for k in (1, 2, 3)]
    for hmm in fits:
        assert (hmm.n, hmm.log_likelihood) == (200, pytest.approx(as_fitted(hmm).lprs(xs).sum()))
    assert one.log_likelihood < two.log_likelihood < three.log_likelihood
    assert (two.outliers, run(loads(dumps(two), Hmm))) == ((77,), two)
    assert two.predict([0, 0, -50, 0, 3, 3, 70, 3]).tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize(("levels", "rare"), [([0], 3), ([0, 10], 5)])
def test_a_regime_that_is_too_rare_for_the_sample_is_found(levels, rare):
    means = np.resize(np.repeat(levels, 250), 4000)
    means[1330:1360], k = rare, len(levels) + 1
    xs = np.random.default_rng(0).normal(means)
    hmm = run(fit_hmm(xs, G, sample_size=500, restarts=2, max_states=k))
    assert sorted(t.mean for t in hmm.states) == pytest.approx(sorted([*levels, rare]), abs=0.5)


def test_every_parameter_is_paid_for():
    xs = np.random.default_rng(0).poisson(np.repeat([1, 30, 1], 20))
    one, two = (run(fit_hmm(xs, m.Poisson(), n_states=k, restarts=2)) for k in (1, 2))
    assert one.cost == pytest.approx(math.log(60) / 2 - one.log_likelihood)
    assert two.cost == pytest.approx(math.log(60) + math.log(39 * 20) / 2 - two.log_likelihood)
    assert run(fit_hmm(xs, m.Poisson(), max_states=2)).costs == pytest.approx(
        {1: one.cost, 2: two.cost}
    )


def test_a_forecast_is_the_ratio_of_two_likelihoods():
    hmm, xs = replace(COUNTS, family=m.missing(m.Poisson())), [1, 3, 8, 12]
    forecast, values = hmm.forecast(xs, 3), np.arange(60)
    chances = np.exp([[hmm.lprs(xs + [None] * j + [x])[-1] for x in values] for j in range(3)])
    assert np.exp(forecast.lprs([5, 5, 5])) == pytest.approx(chances[:, 5])
    assert forecast.mean == pytest.approx(chances @ values)
    assert forecast.sd**2 == pytest.approx(chances @ values**2 - forecast.mean**2)
    assert forecast.quantile(0.9).tolist() == (chances.cumsum(axis=1) < 0.9).sum(axis=1).tolist()
    assert hmm.forecast([*xs, 1], 1, lengths=[4, 1]).mean == hmm.forecast([1], 1).mean
    assert hmm.forecast([], 1).mean == pytest.approx([5.5])


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        ([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.4, 0, 0.6]], [4 / 7, 2 / 7, 1 / 7]),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
        ([[1 - 1e-12, 1e-12, 0], [3e-12, 1 - 3e-12, 0], [0, 0, 1]], [0.75, 0.25, 0]),
    ],
)
def test_the_stationary_distribution(transitions, expected):
    hmm = Hmm.of(m.Poisson(), [1, 0, 0], transitions, [1.0, 2.0, 3.0])
    assert hmm.stationary == pytest.approx(expected)


def test_many_states_are_all_found():
    path = np.arange(360) // 10 % 12
    xs = np.random.default_rng(0).normal(7 * path)
    assert (run(fit_hmm(xs, G, n_states=12, restarts=2)).predict(xs) == path).all()


def test_the_blocks_that_are_searched_do_not_keep_time_with_a_cycle():
    path = np.arange(6000) // 100 % 2
    xs = np.random.default_rng(0).normal(0.45 * path)
    hmm = run(fit_hmm(xs, G, n_states=2, sample_size=1500, restarts=3))
    assert np.mean(hmm.predict(xs) == path) > 0.8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_close_pairs_of_states_that_lie_far_apart_are_found_with_no_warning(seed):
    levels = [0, 2, 1e4, 1e4 + 2]
    xs = np.random.default_rng(seed).normal(np.repeat(levels, 100))
    found = run(fit_hmm(xs, m.Gaussian()))
    assert sorted(theta.mean for theta in found.states) == pytest.approx(levels, abs=0.4)
