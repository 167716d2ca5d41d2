import itertools
import math
import statistics
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import DataError, Model, ParameterError, inc_learn, rolling, scan_ss
from fmodel.models import Gaussian, MultivariateGaussian, Poisson, missing

GAUSSIAN = Gaussian()


def sample_variances(data, window):
    return list(rolling(data, GAUSSIAN, lambda s: s.variance(ddof=1), window=window))


@pytest.mark.parametrize("huge", [1e15, 1e200])
def test_a_huge_value_leaves_no_trace(huge):
    assert sample_variances([1, 2, huge, 1, 2, 3], 3)[-1] == 1


def test_a_constant_window_has_no_variance_at_all():
    assert sample_variances([1000] + [0] * 20, 10)[-1] == 0


def test_decaying_noise_is_as_if_computed_afresh():
    xs = (np.random.default_rng(0).normal(size=600) * np.logspace(8, 0, 600)).tolist()
    assert sample_variances(xs, 100) == [statistics.variance(xs[i : i + 100]) for i in range(501)]


def test_removing_too_much_is_an_error_and_empties_merge():
    with pytest.raises(DataError, match="only items that were added"):
        GAUSSIAN.remove_ss(GAUSSIAN.ss([1]), [1, 1])
    assert GAUSSIAN.merge_ss(GAUSSIAN.ss([]), GAUSSIAN.ss([])) == GAUSSIAN.ss([])


def counted():
    calls = Counter()

    def counting(name):
        def update(s, xs):
            calls.update((name, x) for x in xs)
            return getattr(GAUSSIAN, name)(s, xs)

        return update

    return calls, Model(GAUSSIAN.lpr, GAUSSIAN.ss, GAUSSIAN.ll, *map(counting, UPDATES))


UPDATES = "add_ss", "remove_ss"


def test_endless_streams_are_read_no_further_than_needed():
    calls, model = counted()
    thetas = rolling(itertools.count(), model, GAUSSIAN.mle, window=3)
    assert not calls
    assert [theta.mean for theta in itertools.islice(thetas, 4)] == [1, 2, 3, 4]
    assert calls == Counter(
        [("add_ss", x) for x in range(6)] + [("remove_ss", x) for x in range(3)]
    )

    calls, model = counted()
    thetas = inc_learn(([x] for x in itertools.count()), model, GAUSSIAN.mle)
    assert [theta.mean for theta in itertools.islice(thetas, 3)] == [0, 0.5, 1]
    assert calls == Counter(("add_ss", x) for x in range(3))


def test_a_scan_resumes_as_if_it_had_never_stopped():
    batches = np.random.default_rng(1).normal(size=(6, 4))
    whole = list(scan_ss(batches, GAUSSIAN))
    assert whole[-1] == GAUSSIAN.ss(batches.ravel())
    assert list(scan_ss(batches[3:], GAUSSIAN, start=whole[2])) == whole[3:]
    assert list(inc_learn(batches[5:], GAUSSIAN, GAUSSIAN.mle, start=whole[4])) == [
        GAUSSIAN.mle(whole[5])
    ]


def test_the_papers_add_ss_argument_replaces_the_models():
    def forgetful(s, xs):
        return GAUSSIAN.ss(xs)

    assert [t.mean for t in inc_learn([[1], [5]], GAUSSIAN, GAUSSIAN.mle, forgetful)] == [1, 5]


def test_a_falsy_start_is_still_a_start():
    model = replace(counted()[1], ss=lambda xs: 10, add_ss=lambda s, xs: s + len(xs))
    assert list(scan_ss([[1]], model, start=0)) == [1]


@pytest.mark.parametrize(
    "kind", [np.array, pd.DataFrame, lambda xs: pl.DataFrame(xs, orient="row")]
)
def test_a_window_slides_over_the_rows_of_a_table(kind):
    model, xs = MultivariateGaussian(2), [[0.0, 1.0], [2.0, 3.0], [4.0, 9.0]]
    assert list(rolling(kind(xs), model, lambda s: s.mean(1), window=2)) == [2, 6]


def test_a_reader_may_reuse_its_buffer():
    def read():
        row = np.zeros(2)
        for x in range(4):
            row[:] = x
            yield row

    means = rolling(read(), MultivariateGaussian(2), lambda s: s.mean(), window=2)
    assert list(means) == [0.5, 1.5, 2.5]


def test_errors_name_the_place_in_the_stream():
    with pytest.raises(DataError, match="index 4 is nan"):
        sample_variances([1, 2, 3, 4, math.nan], 2)
    with pytest.raises(DataError, match="index 0 of batch 1 is -1"):
        list(scan_ss([[1], [-1]], Poisson()))
    with pytest.raises(DataError, match=r"one item as \[x\]"):
        list(scan_ss([1.0, 2.0], GAUSSIAN))


@pytest.mark.parametrize("window", [0, -1, 2.5, None])
def test_a_bad_window_is_refused_at_the_call(window):
    with pytest.raises(ParameterError, match="window"):
        rolling([], GAUSSIAN, GAUSSIAN.mle, window=window)


def test_an_estimators_error_is_told_its_window():
    model = missing(GAUSSIAN)
    with pytest.raises(DataError, match=r"(?s)test s.n.*starts at index 1"):
        list(rolling([1, None, None], model, model.mle, window=2))
