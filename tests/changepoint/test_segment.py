"""Known answers, bad input and limits, for ``segment`` and ``binary_segment`` alike."""

import math
import os
import signal
import threading
from dataclasses import dataclass

import numpy as np
import pytest

from fmodel import (
    Bic,
    CapabilityError,
    CompileWarning,
    DataError,
    LimitError,
    Mml,
    Penalty,
    models as m,
    run,
    with_mle,
)
from fmodel.changepoint import _limits, binary_segment, segment
from fmodel.datasets import nile
from tests.changepoint.series import Uncompiled, X, failure, with_changes
from tests.models.registry import CASES
from tests.paths import forced

both = pytest.mark.parametrize("search", [segment, binary_segment])


@both
@pytest.mark.parametrize("xs", [X, X * 0.01, X * 100, X + 1e9, X * 1e-200, X * 1e200])
@pytest.mark.parametrize("criterion", [Bic(), Mml()])
def test_units_and_offsets_change_nothing(search, xs, criterion):
    assert run(search(xs, m.Gaussian(), criterion=criterion)).changes == (22,)


@both
@pytest.mark.parametrize("jump", [1e9, 1e13])
def test_a_huge_change_hides_no_small_one(search, jump):
    assert run(search(np.r_[X, X + jump], m.GaussianMean(0.5))).changes == (22, 40, 62)


def test_a_segment_whose_cost_overflows_is_merely_bad():
    assert run(segment(np.r_[X, [1e200] * 40, X], m.GaussianMean(0.5))).changes == (22, 40, 80, 102)
    found = segment(np.r_[X, 1e200], m.GaussianMean(0.5), changes=0)
    assert "infinite cost" in failure(found)


def test_pruning_respects_min_size():
    for model in (m.GaussianMean(1), Uncompiled(m.GaussianMean(1))):
        assert (
            run(segment([0, 1, 0, 0, 1], model, criterion=Penalty(0.05), min_size=2)).changes == ()
        )


@both
def test_three_points_can_be_split(search):
    assert run(search([1, 2, 4], m.GaussianMean(1), changes=1)).changes == (2,)


@both
@pytest.mark.parametrize("seed", range(5))
def test_ties_are_not_changes(search, seed):
    xs = np.round(np.random.default_rng(seed).normal(size=300))
    assert run(search(xs, m.Gaussian())).changes == ()
    assert run(search(np.full(300, seed), m.Gaussian())).changes == ()


@both
def test_exposure_is_not_a_change(search):
    rng = np.random.default_rng(0)
    exposure = np.repeat(rng.uniform(1, 50, 50), 10)
    counts = rng.poisson(2 * exposure)
    assert run(search(np.column_stack([counts, exposure]), m.PoissonRate())).changes == ()
    assert len(run(search(counts, m.Poisson())).changes) > 20


@both
@pytest.mark.parametrize("criterion", [Bic(), Mml()])
def test_the_nile_changes_after_1898(search, criterion):
    found = run(search(nile().flow, m.Gaussian(), criterion=criterion, index=nile().years))
    assert (found.changes, found.labels) == ((28,), (1899,))


def test_bic_is_the_stated_penalty_and_does_not_count_gaps():
    xs = [None, *X[:22], None, None, *X[22:], None]
    found = run(segment(xs, m.missing(m.Gaussian())))
    fit = 40 * (math.log(0.5 * math.sqrt(math.tau)) + 0.5)
    assert (found.changes, found.size) == ((25,), 44)
    assert found.cost == pytest.approx(fit + 3 * math.log(40))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_binary_segmentation_is_greedy_on_either_path(case):
    xs = with_changes(case, np.random.default_rng(0), 40)

    def cost(search, model, changes):
        found = search(xs, model, criterion=Penalty(2), changes=changes, min_size=6)
        return run(found).cost

    assert cost(binary_segment, case.model, 1) == pytest.approx(cost(segment, case.model, 1))
    greedy = cost(binary_segment, case.model, None)
    assert greedy == pytest.approx(cost(binary_segment, Uncompiled(case.model), None))
    assert greedy >= cost(segment, case.model, None) - 1e-9


def test_binary_segmentation_makes_the_best_cuts_first_and_says_when_it_is_stuck():
    xs = np.repeat([0, 1, 20, 25], 5)
    found = [run(binary_segment(xs, m.GaussianMean(1), changes=k)).changes for k in range(4)]
    assert found == [(), (10,), (10, 15), (5, 10, 15)]
    stuck = binary_segment([0, 0, 0, 9, 9, 9], m.GaussianMean(1), changes=2, min_size=2)
    assert "use segment" in failure(stuck)


@both
@pytest.mark.parametrize("wrap", [lambda model: model, Uncompiled], ids=["compiled", "plain"])
@pytest.mark.parametrize(
    ("xs", "options", "words"),
    [
        (np.where(np.arange(40) == 7, np.nan, X), {}, ["index 7", "missing"]),
        ([1, 2, math.inf], {}, ["index 2", "inf"]),
        ([1, "2", 3], {}, ["index 1", "'2'"]),
        (np.ones((5, 2)), {}, ["shape (5, 2)"]),
        ([], {}, ["empty"]),
        (3.0, {}, ["batch"]),
        ([1], {}, ["min_size is 2", "only 1"]),
        (X, {"min_size": 0}, ["min_size", "0"]),
        (X, {"min_size": 2.5}, ["min_size", "2.5"]),
        (X, {"min_size": 41}, ["min_size is 41", "40"]),
        (X, {"changes": -1}, ["changes", "-1"]),
        (X, {"changes": 20}, ["changes is 20", "at most 19"]),
        (X, {"criterion": 3.0}, ["Penalty(nats)"]),
        (X, {"index": range(39)}, ["39 labels for 40"]),
        (X, {"index": np.ones((40, 2))}, ["one column"]),
    ],
)
def test_bad_input_is_named(search, wrap, xs, options, words):
    error = search(xs, wrap(m.Gaussian()), **options).failure()
    assert isinstance(error, DataError)
    assert all(word in str(error) for word in words), error


@both
def test_places_in_errors_count_gaps(search):
    model = m.missing(m.Poisson())
    assert "index 3" in failure(search([None, 1, None, 2.5], model))
    assert "all 2 items" in failure(search([None, None], model))


@both
def test_a_model_that_lacks_something_is_a_failure(search):
    bare = m.from_lpr(lambda centre, x: -abs(x - centre))
    lifted = with_mle(bare, lambda s: sorted(s)[len(s) // 2], dof=1)
    assert run(search(X, lifted)).changes == (22,)
    for found in (search(X, bare), search(X, m.Gaussian), search(X, lifted, criterion=Mml())):
        assert isinstance(found.failure(), CapabilityError)


UNFLOORED = m.exponential_family(
    features=lambda x: (x * x,),
    ll=lambda n, t, variance: -n / 2 * (np.log(variance) + 1),
    mle=lambda n, t: t[0] / n,
    dof=1,
)


@both
@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("model", [UNFLOORED, Uncompiled(UNFLOORED)], ids=["compiled", "plain"])
def test_an_unbounded_likelihood_is_an_error_only_on_a_segment_that_is_allowed(search, model):
    xs = [1.0, 2.0] * 40 + [0.0]
    assert "from index 80 to 80 has the cost -inf" in failure(search(xs, model))
    assert run(search(xs, model, min_size=2)).changes == ()


def test_a_bug_in_a_compiled_function_propagates():
    def mle(n, t):
        if n == 10:
            raise KeyError("a bug")
        return t[0] / n

    model = m.exponential_family(features=lambda x: (x,), ll=_quadratic, mle=mle, dof=1)
    for search in (segment, binary_segment):
        with pytest.raises(KeyError, match="a bug"):
            search(X, model)


def _quadratic(n, t, mean):
    return mean * t[0] - n * mean * mean / 2


def test_functions_that_will_not_compile_warn_and_give_the_same_answer():
    @dataclass
    class Mean:
        value: float

    model = m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, mean: _quadratic(n, t, mean.value),
        mle=lambda n, t: Mean(t[0] / n),
        dof=1,
    )
    with pytest.warns(CompileWarning, match="Mean") as caught, forced("compiled"):
        found = [run(search(X, model)).changes for search in (segment, binary_segment, segment)]
    assert (found, len(caught)) == ([(22,)] * 3, 3)


def test_too_large_a_table_is_refused_before_any_work():
    calls = []
    found = segment(
        np.zeros(10**6), m.Poisson(), changes=10**4, progress=lambda *a: calls.append(a)
    )
    assert isinstance(found.failure(), LimitError)
    assert "37.3 GiB" in failure(found)
    assert not calls


def test_too_many_candidates_are_refused(monkeypatch):
    monkeypatch.setattr(_limits, "MOST_BYTES", 600_000)
    xs = np.random.default_rng(0).normal(size=30_000)
    assert "candidates needs" in failure(segment(xs, m.Gaussian()))


@both
@pytest.mark.parametrize("changes", [None, 2])
@pytest.mark.parametrize(("model", "n"), [(m.Poisson(), 30_000), (Uncompiled(m.Poisson()), 30)])
def test_progress_rises_to_its_total(search, changes, model, n):
    calls = []
    xs = np.repeat([1, 20, 3], n // 3)
    run(search(xs, model, changes=changes, progress=lambda *pair: calls.append(pair)))
    done, totals = zip(*calls, strict=True)
    assert len(set(done)) > 2
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
def test_ctrl_c_stops_the_compiled_search():
    calls, timer = [], threading.Timer(0.01, signal.raise_signal, [signal.SIGINT])

    def progress(done, total):
        if not calls:
            timer.start()
        calls.append(done / total)

    xs = np.random.default_rng(0).normal(size=10**6)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        segment(xs, m.Gaussian(), changes=50, progress=progress)
    signal.signal(signal.SIGINT, handler)
    assert calls[-1] < 0.5
