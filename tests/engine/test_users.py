"""A user's functions, on every path."""

import gc
import math
import pickle
import weakref
from dataclasses import dataclass, replace
from enum import IntEnum
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special
from scipy import integrate, special, stats

from fmodel import (
    Bayesian,
    CapabilityError,
    CompileWarning,
    DataError,
    Evidence,
    ItemError,
    Mml,
    Sampleable,
    models as m,
    rolling,
    run,
    storage,
)
from fmodel._engine import COST, EVIDENCE, costs_of, float_form, item_states
from fmodel._engine.kernels import costs_between, kernel
from fmodel.changepoint import segment
from fmodel.mixture import fit_mixture
from fmodel.tree import grow_tree
from tests.paths import PATHS, forced

RNG = np.random.default_rng(0)
WAITS = np.concatenate([RNG.exponential(1, 40), RNG.exponential(9, 30)])


def waiting(**changes):
    functions = {
        "features": lambda x: (x,),
        "ll": lambda n, t, rate: n * math.log(rate) - rate * t[0],
        "mle": lambda n, t: n / t[0],
        "dof": 1,
    }
    return m.exponential_family(**functions | changes)


def gamma_prior(n, t):
    """The evidence under a gamma prior on the rate, of shape 2 and rate 3."""
    return 2 * math.log(3) + special.gammaln(2 + n) - (2 + n) * math.log(3 + t[0])


@kernel
def _costs(packed, states, what):
    out = np.empty(states.shape[1])
    costs_between(packed, states, 0, len(out), what, out, out.copy())
    return out


def both_costs(model, what=COST):
    """The cost of each prefix of the data, by NumPy and by compiled code."""
    form = float_form(model.calibrated(WAITS), WAITS)
    states = item_states(form).cumsum(axis=1)
    return costs_of(form, states, what), _costs(form.packed(what), states, what)


class Setting(NamedTuple):
    factor: float


def test_compiled_code_follows_each_helper_global_and_closure():
    module, table = ModuleType("users_module"), np.ones(2)
    scope = {"module": module, "SETTING": Setting(1.0), "TABLE": table}
    exec("def helper(x): return x\ndef ll(n, t, rate): return helper(n) * SETTING.factor", scope)
    module.other, shift = (lambda: 0.0), 0.0
    ll = scope["ll"]
    model = waiting(ll=lambda n, t, rate: ll(n, t, rate) + module.other() + table[1] + shift)

    def first_cost():
        plain, compiled = both_costs(model)
        assert compiled == pytest.approx(plain)
        return compiled[0]

    assert first_cost() == -2
    exec("def helper(x): return 2 * x", scope)
    assert first_cost() == -3
    scope["SETTING"] = Setting(2.0)
    assert first_cost() == -5
    module.other = lambda: 10.0
    assert first_cost() == -15
    table[1] = 2
    assert first_cost() == -16
    shift = 4.0
    assert first_cost() == -20


def test_a_family_that_is_built_anew_shares_its_machine_code():
    first, second = (float_form(waiting(), WAITS).blocks[0].formulas for _ in range(2))
    assert first.address(False) == second.address(False)


def test_an_object_whose_content_is_hidden_is_not_taken_for_another_of_its_name():
    def constant(level):
        return lambda n, t, rate: 1.0 * level.ONLY.value

    for value in 1, 2:
        level = IntEnum("Level", {"ONLY": value})
        model = waiting(ll=constant(level))
        assert both_costs(model)[1][0] == -value


def test_the_usual_functions_of_scipy_compile():
    def ll(n, t, rate):
        gammas = special.gamma(rate) + special.gammaln(n) + special.digamma(t).sum()
        bessels = special.i0(rate) + special.i1(rate) + special.i0e(rate) + special.i1e(rate)
        orders = special.iv(0, rate) + scipy.special.ive(1.5, rate)
        return gammas + bessels + orders + special.erf(rate) + special.betaln(n, rate)

    plain, compiled = both_costs(waiting(ll=ll))
    assert compiled == pytest.approx(plain, rel=1e-12)


@pytest.mark.parametrize("path", PATHS)
def test_an_index_past_the_end_is_an_index_error(path):
    table = np.zeros(3)
    model = waiting(ll=lambda n, t, rate: table[int(n) * 10**9 if 5 < n < 30 else 0])
    with forced(path), pytest.raises(IndexError):
        run(segment(WAITS, model))


@dataclass
class Unhashable:
    def __call__(self, n, t):
        return n / t[0]


def endless(n):
    return endless(n + 1)


@pytest.mark.parametrize("mle", [Unhashable(), lambda n, t: n / t[0] if n > 0 else endless(n)])
def test_what_will_not_compile_warns_and_gives_the_same_answer(mle):
    with forced("compiled"), pytest.warns(CompileWarning):
        found = run(segment(WAITS, waiting(mle=mle)))
    assert found.changes == run(segment(WAITS, waiting())).changes != ()


def known_sd(sd):
    return waiting(
        ll=lambda n, t, mean: (mean * t[0] - n * mean**2 / 2) * sd**-2, mle=lambda n, t: t[0] / n
    )


@pytest.mark.parametrize("evidence", [False, True])
def test_compiled_costs_that_differ_from_pythons_are_not_used(evidence):
    def address(sd):
        [block] = float_form(known_sd(sd), WAITS).blocks
        return replace(block.formulas, items=block.items).address(evidence)

    assert address(10.0) is not None
    for _ in range(2):
        with pytest.warns(CompileWarning, match="other values"):
            assert address(10) is None


def test_a_negative_power_of_an_integer_does_not_hide_a_change():
    xs = np.random.default_rng(0).normal(50 * (np.arange(5000) >= 2500), 10)
    with forced("compiled"), pytest.warns(CompileWarning, match="other values"):
        assert run(segment(xs, known_sd(10))).changes == (2500,)


def test_compiled_code_follows_a_default_argument():
    def ll(n, t, rate, factor=1.0):
        return n * factor

    model = waiting(ll=ll)
    assert both_costs(model)[1][0] == -1
    ll.__defaults__ = (3.0,)
    assert both_costs(model)[1][0] == -3


def test_functions_that_only_seem_to_broadcast_are_taken_one_state_at_a_time():
    model = waiting(ll=lambda n, t, rate: n * np.log(rate) - n, mle=lambda n, t: n / t.sum())
    form = float_form(model, WAITS)
    assert costs_of(form, item_states(form), COST) == pytest.approx(1 + np.log(WAITS))


def test_a_function_that_pools_the_counts_is_caught_at_the_shortest_state():
    model = waiting(ll=lambda n, t, rate: n * np.log(rate) - np.max(n), mle=lambda n, t: n / t[0])
    form, sizes = float_form(model, WAITS), np.array([9.0] * 10 + [1.0] + [9.0] * 10)
    means = np.linspace(1, 3, 21)
    costs = costs_of(form, np.array([sizes, sizes * means]), COST)
    assert costs == pytest.approx(sizes * (1 + np.log(means)))


def test_a_division_by_zero_is_no_cost_among_many_states_either():
    model = waiting(ll=lambda n, t, rate: 1 / (n - 5), mle=lambda n, t: 1.0)
    sizes = np.arange(1.0, 21)
    costs = costs_of(float_form(model, WAITS), np.array([sizes, sizes]), COST)
    assert np.flatnonzero(np.isnan(costs)).tolist() == [4]


def test_what_a_function_closes_over_is_not_kept_alive():
    class Settings:
        factor = 2.0

    def tried():
        settings = Settings()
        form = float_form(waiting(ll=lambda n, t, rate: n * settings.factor), WAITS)
        with pytest.warns(CompileWarning):
            assert form.packed() is None
        return weakref.ref(settings)

    gone = tried()
    gc.collect()
    assert gone() is None


def test_laplaces_approximation_is_near_the_integral():
    model, xs = waiting().calibrated(WAITS), WAITS[:15]
    prior = stats.gamma(2, scale=1 / (2 * WAITS.mean()))  # two items, and Jeffreys' 1 / rate
    area, _ = integrate.quad(
        lambda r: prior.pdf(r) * r**15 * math.exp(-r * xs.sum()), 0, 9, epsabs=0
    )
    assert model.log_evidence(model.ss(xs)) == pytest.approx(math.log(area), abs=0.04)
    assert model.posterior_mean(model.ss(xs)) == pytest.approx(17 / (xs.sum() + 2 * WAITS.mean()))


def test_a_given_evidence_is_used_with_the_base_measure():
    model, xs = waiting(log_evidence=gamma_prior, log_base=lambda x: -1.0), WAITS[:5]
    prior = stats.gamma(2, scale=1 / 3)
    area, _ = integrate.quad(
        lambda r: prior.pdf(r) * r**5 * math.exp(-r * xs.sum()), 0, 50, epsabs=0
    )
    for same in model, model.calibrated(WAITS):
        assert isinstance(same, Bayesian)
        assert same.log_evidence(same.ss(xs)) == pytest.approx(math.log(area) - 5)


@pytest.mark.parametrize("given", [None, gamma_prior])
def test_the_evidence_is_the_same_on_every_path(given):
    model = waiting(log_evidence=given).calibrated(WAITS)
    exact = [-model.log_evidence(model.ss(WAITS[: i + 1])) for i in range(len(WAITS))]
    for found in both_costs(model, EVIDENCE):
        assert found == pytest.approx(exact)


@pytest.mark.parametrize("criterion", [Mml(), Evidence()], ids=repr)
def test_every_criterion_finds_the_change_on_every_path(criterion):
    found = set()
    for path in PATHS:
        with forced(path):
            found.add(run(segment(WAITS, waiting(), criterion=criterion)).changes)
    [(change,)] = found
    assert abs(change - 40) <= 2


def test_a_model_can_sample_only_if_it_was_told_how():
    def draw(rate, size, rng):
        return rng.exponential(1 / rate, size)

    def lpr(rate, x):
        return math.log(rate) - rate * x

    for model in waiting(sample=draw), m.from_lpr(lpr, sample=draw):
        assert isinstance(model, Sampleable)
        assert np.mean(model.sample(4.0, 4000, np.random.default_rng(0))) == pytest.approx(
            0.25, 0.1
        )
    for model in waiting(), m.from_lpr(lpr):
        assert not isinstance(model, Sampleable)
        with pytest.raises(CapabilityError, match="sample="):
            model.sample(1.0, 1, RNG)


def test_a_statistic_of_another_width_is_refused():
    def powers(k):
        return waiting(features=lambda x: [x**i for i in range(1, k + 1)])

    for ours, theirs in (1, 2), (2, 1):
        model, other = powers(ours), powers(theirs)
        s = other.scale_ss(other.merge_ss(other.ss([1.0]), other.ss([2.0])), 2)
        for use in model.mle, lambda s, model=model: model.ll(s, 1.0), model.message_length:
            with pytest.raises(DataError, match="not a statistic"):
                use(s)
    s = powers(2).ss([1.0, 3.0])
    for same in s, pickle.loads(pickle.dumps(s)), run(storage.loads(storage.dumps(s), m.Sums)):
        assert same == s
        assert powers(2).mle(same) == 0.5


@pytest.mark.parametrize(
    "learn",
    [
        segment,
        lambda xs, model: grow_tree(np.arange(70.0)[:, None], xs, model),
        lambda xs, model: fit_mixture(xs, model, n_components=2),
    ],
)
def test_features_runs_once_an_item(learn):
    seen = []
    run(learn(WAITS, waiting(features=lambda x: seen.append(x) or (x,))))
    assert seen == WAITS.tolist()


def test_features_may_give_a_meaning_to_a_missing_value():
    censored = waiting(
        features=lambda row: (row[0], row[1] is not None),
        ll=lambda n, t, rate: t[1] * math.log(rate) - rate * t[0],
        mle=lambda n, t: t[1] / t[0],
    )
    assert censored.mle(censored.ss([(2, "relapse"), (8, None)])) == 0.1


@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_missing_value_that_the_model_cannot_read_is_named(gap):
    for features in lambda x: (x,), lambda x: (x * x,):
        with pytest.raises(ItemError, match=r"index 1.*missing"):
            waiting(features=features).ss([1.0, gap])
    model = m.from_lpr(lambda centre, x: -abs(x - centre), fit=lambda xs, _: xs[0], dof=1)
    with pytest.raises(DataError, match="missing"):
        model.mle(model.ss([1.0, gap]))
    with pytest.raises(ItemError, match=r"index 1.*missing"):
        model.lprs(0.0, [1.0, gap])


def test_lpr_may_give_a_meaning_to_a_missing_value():
    model = m.from_lpr(lambda p, x: math.log(1 - p if x[0] == x[0] else p))
    s = model.ss(np.array([[1.0], [np.nan], [np.nan]]))
    assert model.ll(s, 0.25) == pytest.approx(math.log(0.75 * 0.25**2))
    assert model.remove_ss(pickle.loads(pickle.dumps(s)), [(float("nan"),)] * 2) == model.ss(
        [(1.0,)]
    )


def test_scaling_a_multiset_scales_its_weights():
    model = m.from_lpr(lambda theta, x: 0.0)
    assert model.scale_ss(model.ss([1, 1, 2]), 0.3) == model.weighted_ss([1, 1, 2], [0.3] * 3)
    assert model.scale_ss(model.ss([1, 1, 2]), 0) == model.ss([])


def test_a_step_of_a_window_touches_only_the_items_that_enter_and_leave():
    hashes = []

    class Item:
        def __hash__(self):
            hashes.append(self)
            return id(self)

    model = m.from_lpr(lambda theta, x: 0.0)
    assert list(rolling([Item() for _ in range(301)], model, len, window=300)) == [300, 300]
    assert len(hashes) < 30 * 300
