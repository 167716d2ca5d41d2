"""Reordered columns change no answer, and a renamed one is an error, wherever a table goes."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fmodel import DataError, fading, parallel_ss, rolling, rows, run, scan_ss, stack
from fmodel.changepoint import auto_segment, monitor, segment
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_classifier, fit_mixture, fit_mixture_shards, mixture_of
from fmodel.models import (
    Gaussian,
    LinearRegression,
    MultivariateGaussian,
    PoissonRegression,
    StudentT,
    both,
    given,
    missing,
    model_for,
    on,
    product,
)
from fmodel.pac import Distribution
from fmodel.pu import learn_rules
from fmodel.sklearn import MixtureModel, RuleClassifier, TreeClassifier, TreeRegressor
from fmodel.storage import dumps, loads
from fmodel.tree import grow_tree

G = Gaussian()
NAMES = ["age", "income", "ms"]
GROUP = np.arange(60) % 30 >= 15
CELLS = np.random.default_rng(0).normal([40, 5e4, 3], [5, 4e3, 1], (60, 3))
CELLS += np.outer(GROUP, [30, 3e4, 8])
A, B = (pd.DataFrame(half, columns=NAMES) for half in np.split(CELLS, 2))
Y = GROUP[:30]

MODELS = {
    "multivariate": MultivariateGaussian(3),
    "regression": LinearRegression(2),
    "product": product(G, G, G),
    "nested": missing(product(G, MultivariateGaussian(2))),
    "on": on(lambda row: row[0] - row[2], G, width=3),
    "model_for": model_for(A),
    "missing model_for": missing(model_for(A)),
    "both": both(model_for(A), model_for(A[NAMES[::-1]])),
    "model_for in a product": product(G, model_for(A[["ms", "income"]])),
}


def as_named_tuples(frame):
    return list(map(namedtuple("Row", frame.columns)._make, frame.to_numpy().tolist()))


HOLDERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "rows": rows,
    "structured": lambda frame: frame.to_records(index=False),
    "dicts": lambda frame: frame.to_dict("records"),
    "named tuples": as_named_tuples,
    "series": lambda frame: [row for _, row in frame.iterrows()],
}


def in_parallel(model):
    def summarise(later):
        with ThreadPoolExecutor(1) as pool:
            shards = [[], A, later, later]
            return run(parallel_ss(range(4), model, executor=pool, load=shards.__getitem__))

    return summarise


def faded_from(start, model):
    return lambda later: list(fading(later, model, lambda s: s, half_life=5, start=start))[-1]


def watched(watch):
    return lambda later: watch.step(later)


STREAMS = {
    "scan_ss": lambda m: lambda later: list(scan_ss([A, later], m)),
    "scan_ss from a start": lambda m: lambda later: list(scan_ss([later], m, start=m.ss(A))),
    "add_ss": lambda m: lambda later: m.add_ss(m.merge_ss(m.ss([]), m.ss(A)), later),
    "remove_ss": lambda m: lambda later: m.remove_ss(m.ss(pd.concat([A, B])), later),
    "parallel_ss": in_parallel,
    "fading from ss": lambda m: faded_from(m.ss(A), m),
    "fading from fading": lambda m: faded_from(faded_from(None, m)(A), m),
    "fading from rolling": lambda m: faded_from(next(rolling(A, m, lambda s: s, window=9)), m),
    "fading from a file": lambda m: faded_from(run(loads(dumps(m.ss(A)), object)), m),
    "monitor": lambda m: watched(run(monitor(m)).step(A[:5])[0]),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_follows_the_names_of_its_first_table(stream, model):
    answer = STREAMS[stream](MODELS[model])
    assert answer(B[["ms", "age", "income"]]) == answer(B)
    with pytest.raises(DataError, match="no column 'ms'"):
        answer(B.rename(columns={"ms": "MS"}))


@cache
def fitted(learner, model):
    family = MODELS[model]
    match learner:
        case "mixture":
            return run(fit_mixture(A, family, n_components=2, restarts=1)).responsibilities
        case "classifier":
            return run(fit_classifier(A, Y, family)).predict_proba
        case "hmm":
            return run(fit_hmm(A, family, n_states=2, restarts=1)).lprs
        case "targets":
            tree = run(grow_tree({"y": Y}, A, family, max_depth=1))
            return lambda later: tree.lprs({"y": Y}, later)
        case "features":
            return run(grow_tree(A, A["ms"], G)).predict_mean
        case "rules":
            return run(learn_rules(A[Y], A, prior=0.5, max_conditions=1)).predict_proba
        case "scan":
            return lambda later: family.lprs(family.mle([*scan_ss([A, later], family)][-1]), A)
        case "fading":
            resumed = faded_from(family.ss(A), family)
            return lambda later: family.lprs(family.mle(resumed(later)), A)


LEARNERS = ["mixture", "classifier", "hmm", "targets", "scan", "fading"]
CASES = [(learner, model) for learner in LEARNERS for model in ("nested", "missing model_for")]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("learner", "model"), [*CASES, ("features", "on"), ("rules", "on")])
def test_reordered_columns_change_no_answer_and_a_renamed_one_is_an_error(learner, model, holder):
    answer, hold = fitted(learner, model), HOLDERS[holder]
    expected = answer(B.to_numpy())
    for order in list(permutations(NAMES))[1::2]:
        np.testing.assert_allclose(answer(hold(B[list(order)])), expected)
    with pytest.raises(DataError, match="no column"):
        answer(hold(B.rename(columns=str.upper)))


def test_shards_and_quiet_data_fix_the_order_too():
    model, other = MODELS["multivariate"], B[NAMES[::-1]]
    watch = run(monitor(model, quiet=pd.concat([A, B] * 2), false_alarm_every=100))
    for own in watch, pickle.loads(pickle.dumps(watch)), run(loads(dumps(watch), object)):
        assert own.step(other) == watch.step(B)
    with ThreadPoolExecutor(1) as pool:
        mine, theirs = (
            run(fit_mixture_shards([A, later], model, executor=pool, n_components=2, restarts=1))
            for later in (B, other)
        )
    assert mine == theirs


@pytest.mark.parametrize("model", ["multivariate", "regression", "product", "nested"])
def test_statistics_and_stacks_of_reordered_columns_are_not_merged(model):
    model, other = MODELS[model], B[NAMES[::-1]]
    with pytest.raises(DataError, match="same columns in the same order"):
        model.merge_ss(model.ss(A), model.ss(other))
    with pytest.raises(DataError, match="same columns in the same order"):
        stack(A, model) + stack(other, model)
    pooled = model.merge_ss(model.ss(A), model.ss(B.add_prefix("later ")))
    assert pooled == model.ss(CELLS)


def test_a_given_label_is_found_by_name():
    model, table = given([0, 1], G), pd.DataFrame({"shift": [0, 1, 1], "faults": [1, 0, 0]})
    assert list(scan_ss([table, table[["faults", "shift"]]], model))[-1] == model.ss(
        [(0, 1), (1, 0), (1, 0)] * 2
    )


@pytest.mark.parametrize("family", [MultivariateGaussian(2), product(G, G)])
@pytest.mark.parametrize("labels", [[0, 1], [2, 1, 0]])
def test_given_adds_and_removes_rows_by_the_names_of_their_columns(family, labels):
    model, table = given(labels, family), A.assign(ms=Y)[["ms", "age", "income"]]
    swapped, twice = table[["ms", "income", "age"]], model.ss(pd.concat([table, table]))
    assert model.add_ss(model.ss(table), swapped) == twice
    assert model.add_ss(model.add_ss(model.ss([]), table), swapped) == twice
    assert model.remove_ss(twice, swapped) == model.ss(table)


def test_a_statistic_that_is_given_its_names_stays_as_faded_as_it_was():
    model, table = product(G, G), pd.DataFrame({"a": A["age"], "b": A["age"]})
    faded = model.scale_ss(model.ss(table), 0.1)
    for first, second in model.add_ss(faded, table[:1]), model.merge_ss(faded, model.ss(table)):
        assert first.sd(ddof=1) == second.sd(ddof=1)


def test_a_mixture_that_is_a_family_matches_columns_and_weights_too():
    model = mixture_of(MultivariateGaussian(3), 2)
    assert model.add_ss(model.ss(A), B[NAMES[::-1]]) == model.ss(pd.concat([A, B]))
    with pytest.raises(DataError, match="different orders"):
        model.weighted_ss(A[::-1], A["age"].abs())


def test_a_stream_of_records_follows_the_names_of_the_first():
    records = [*as_named_tuples(A[:3]), *as_named_tuples(A[3:][NAMES[::-1]])]
    model = MODELS["multivariate"]
    assert list(rolling(iter(records), model, model.mle, window=9)) == list(
        rolling(A, model, model.mle, window=9)
    )


def test_names_that_are_numbers_or_no_identifiers():
    def lprs(table, later):
        model = model_for(table)
        return model.lprs(model.mle(model.ss(table)), later).tolist()

    spaced = A.rename(columns={"ms": "resp ms"})
    assert lprs(spaced, list(spaced.itertuples(index=False))) == lprs(A, A)
    with pytest.raises(DataError, match="no column 'resp ms'"):
        lprs(spaced, list(spaced.itertuples()))
    numbered = A.set_axis([0, 1, 2], axis=1)
    assert lprs(numbered, numbered[[2, 0, 1]].to_dict("records")) == lprs(A, A) == lprs(A, numbered)
    with pytest.raises(DataError, match="no column '2020'"):
        lprs(A.set_axis([2020, 2021, 2022], axis=1), A.set_axis([2021, 2022, 2023], axis=1))
    assert lprs(A, [{"ms": 3.0}]) == lprs(A, [(None, None, 3.0)])


def test_an_adaptor_reads_an_array_by_position_and_records_by_name():
    table = pd.DataFrame({"x1": A["ms"], "x0": np.arange(30) % 2})
    tree = TreeClassifier().fit(table, Y)
    with pytest.warns(UserWarning, match="feature names"):
        assert tree.score(table.to_numpy(), Y) == 1
    with pytest.warns(UserWarning, match="feature names"):
        assert tree.score(HOLDERS["series"](table[["x0", "x1"]]), Y) == 1
    numbered = table.set_axis([0, 1], axis=1)
    assert TreeClassifier().fit(numbered, Y).score(numbered[[1, 0]], Y) == 1
    with pytest.raises(DataError, match="no column '0'"):
        MixtureModel(1).fit(numbered).predict(table.set_axis([1, 2], axis=1))


MS, COLUMN = A["ms"], pd.Series(np.arange(30))
PAIRS = {
    "labels": lambda own: run(fit_classifier(MS, own % 2, G)),
    "a classifier's weights": lambda own: run(fit_classifier(MS, Y, G, weights=own)),
    "a mixture's weights": lambda own: run(fit_mixture(MS, G, weights=own, n_components=1)),
    "targets": lambda own: run(grow_tree(A, own, G)),
    "a tree's weights": lambda own: run(grow_tree(A.to_numpy(), MS, G, weights=own)),
    "scored targets": lambda own: run(grow_tree(A, MS, G)).log_predictive(A, own),
    "columns": lambda own: run(grow_tree({"ms": MS, "own": own}, Y, G)),
    "index": lambda own: run(segment(MS, G, index=own)),
    "dates": lambda own: run(auto_segment(MS, index=own)),
    "rolling": lambda own: list(rolling(MS, G, G.mle, window=3, times=own)),
    "fading": lambda own: list(fading(MS, G, G.mle, half_life=3, times=own)),
    "windows": lambda own: stack(MS, G).windows(3, times=own),
    "faded": lambda own: stack(MS, G).faded(3, times=own),
    "keys": lambda own: stack(MS, G).grouped(own),
    "stacks": lambda own: stack(MS, G) + stack(own, G),
    "weighted_ss": lambda own: G.weighted_ss(MS, own),
    "a density's calibration": lambda own: StudentT().calibrated_on(MS, own),
    "a mixture's calibration": lambda own: mixture_of(G, 2).calibrated_on(MS, own),
    "a distribution's weights": lambda own: Distribution(A > 0, own),
    "a product's weights": lambda own: MODELS["product"].weighted_ss(A, own),
    "TreeClassifier": lambda own: TreeClassifier().fit(A, own % 2),
    "TreeRegressor": lambda own: TreeRegressor().fit(A, MS.to_numpy(), sample_weight=own),
    "RuleClassifier": lambda own: RuleClassifier().fit(A, own % 2),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_pandas_indexes_in_different_orders_are_refused(pair):
    with pytest.raises(DataError, match="same labels in different orders"):
        PAIRS[pair](COLUMN[::-1])


def test_indexes_of_other_labels_go_by_position():
    assert G.weighted_ss(MS, COLUMN.set_axis(range(5, 35))) == G.weighted_ss(MS, range(30))
    backwards = stack(MS, G)[::-1].grouped(COLUMN[::-1] // 15)
    assert backwards.thetas()[0].mean == pytest.approx(MS[:15].mean())


def test_a_statistic_that_holds_the_rows_themselves_remembers_their_columns():
    model, table = PoissonRegression(1), pd.DataFrame({"dose": [1, 2, 3], "cases": [7, 8, 9]})
    s, turned = pickle.loads(pickle.dumps(model.ss(table))), table[["cases", "dose"]]
    assert model.add_ss(model.scale_ss(s, 1.0), turned) == model.add_ss(s, table.to_numpy())
    assert model.remove_ss(s, turned).n == 0
    with pytest.raises(DataError, match="same order"):
        model.merge_ss(s, model.ss(turned))
