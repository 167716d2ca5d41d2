"""The posterior over segmentations, against the enumeration of them all."""

import math
import pickle
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

from fmodel import CapabilityError, LimitError, ParameterError, models as m, run
from fmodel.changepoint import change_posterior
from tests.changepoint.series import with_changes
from tests.models.registry import CASES
from tests.paths import forced
from tests.wrappers import wrapped


def enumerated(xs, model, rate):
    """The log-probability of the series together with each tuple of changes."""
    n = len(xs)
    spans = combinations(range(n + 1), 2)
    evidence = {(a, b): model.log_evidence(model.ss(xs[a:b])) for a, b in spans}
    return {
        cuts: sum(evidence[span] for span in pairwise([0, *cuts, n]))
        + k * math.log(rate)
        + (n - 1 - k) * math.log1p(-rate)
        for k in range(n)
        for cuts in combinations(range(1, n), k)
    }


def assert_exact(found, xs):
    joint = enumerated(xs, found.model, found.rate)
    total = np.logaddexp.reduce(list(joint.values()))
    chances = [sum(math.exp(p - total) for c, p in joint.items() if t in c) for t in range(len(xs))]
    assert found.log_evidence == pytest.approx(total, rel=1e-8)
    assert found.probabilities == pytest.approx(chances, abs=1e-7)


@pytest.mark.parametrize("case", [c for c in CASES if c.name != "missing"], ids=lambda c: c.name)
def test_it_is_the_enumeration(case):
    xs = with_changes(case, np.random.default_rng(0), 9, parts=2)
    assert_exact(run(change_posterior(xs, case.model, rate=0.2)), xs)


COUNTS = [1, 0, 2, 1, 4, 5, 9, 12, 8, 3]


@pytest.mark.parametrize("path", ["numpy", "compiled"])
@pytest.mark.parametrize("rate", [None, 0.9])
def test_every_path_is_the_enumeration(path, rate):
    with forced(path):
        assert_exact(run(change_posterior(COUNTS, m.Poisson(), rate=rate)), COUNTS)


def test_a_class_with_no_stack_is_too():
    assert_exact(run(change_posterior(COUNTS, wrapped(m.Poisson(), ("stack",)))), COUNTS)


def test_draws_follow_the_posterior():
    found = run(change_posterior(COUNTS, m.Poisson(), rate=0.2))
    joint, draws = enumerated(COUNTS, found.model, 0.2), Counter(found.sample(4000))
    for cuts, p in joint.items():
        assert draws[cuts] / 4000 == pytest.approx(math.exp(p - found.log_evidence), abs=0.02)
    assert found.sample(5, seed=3) == found.sample(5, seed=3)


def test_dropping_starts_loses_nothing_and_the_rate_is_fitted(monkeypatch):
    xs = np.random.default_rng(0).poisson(np.repeat([3, 30, 5, 60] * 2, 40))
    found = run(change_posterior(xs, m.Poisson()))
    assert found.rate * len(xs) == pytest.approx(7.5, abs=1)
    assert found._firsts[-1] > 200
    with forced("compiled"):
        compiled = run(change_posterior(xs, found.model, rate=found.rate))
    monkeypatch.setattr("fmodel.changepoint._posterior._NEGLIGIBLE", math.inf)
    for other in compiled, run(change_posterior(xs, found.model, rate=found.rate)):
        assert other.probabilities == pytest.approx(found.probabilities, abs=1e-9)


def test_missing_items_start_no_segment():
    gappy = run(change_posterior([None, 1, 0, None, 9, 8], m.missing(m.Poisson()), rate=0.1))
    whole = run(change_posterior([1, 0, 9, 8], m.Poisson(), rate=0.1))
    assert gappy.probabilities[[1, 2, 4, 5]] == pytest.approx(whole.probabilities)
    assert gappy.probabilities[[0, 3]].tolist() == [0, 0]
    assert Counter(gappy.sample(50)).most_common(1)[0][0] == (4,)


def test_one_item_has_no_change():
    assert run(change_posterior([3], m.Poisson())).probabilities.tolist() == [0]


def test_bad_input_is_named(monkeypatch):
    with pytest.raises(ParameterError, match="rate must be strictly between 0 and 1"):
        run(change_posterior(COUNTS, m.Poisson(), rate=1))
    with pytest.raises(CapabilityError, match="log_evidence"):
        run(change_posterior(COUNTS, wrapped(m.Poisson(), ("log_evidence",))))
    monkeypatch.setattr("fmodel.changepoint._posterior.MOST_PAIRS", 100)
    with pytest.raises(LimitError, match="few clear changes"):
        run(change_posterior([1] * 30, m.Poisson()))


def test_a_large_step_hides_no_small_one():
    xs = np.random.default_rng(0).normal(np.repeat([0, 5, 100], 100))
    assert run(change_posterior(xs, m.Gaussian())).probabilities[[100, 200]].min() > 0.9


def test_a_posterior_can_be_pickled_and_still_draws():
    found = run(change_posterior([1, 0, 2, 1, 0, 14, 9, 12, 8, 11], m.Poisson()))
    assert pickle.loads(pickle.dumps(found)).sample(20) == found.sample(20)
