import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from fmodel import inc_learn, models as m, run
from fmodel.pu import RuleSet, learn_rules
from fmodel.storage import StorageError, dumps, loads
from tests.models.registry import CASES
from tests.storage.values import VALUES

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("name", VALUES)
def test_files_of_version_1_load_whole(name):
    text, value = (V1 / f"{name}.json").read_text(), VALUES[name]
    assert run(loads(text, type(value))) == value
    assert json.loads(dumps(value)) == json.loads(text)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_learning_resumes_from_a_saved_statistic(case):
    rng, model = np.random.default_rng(0), case.model
    first, second = case.draw(rng, 20), case.draw(rng, 20)
    s = model.ss(first)
    (theta,) = inc_learn([second], model, model.mle, start=run(loads(dumps(s), type(s))))
    assert theta == model.mle(model.ss(first + second)) == run(loads(dumps(theta), type(theta)))


@given(st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.floats(0, 1e308))))
def test_any_moments_come_back_equal(pairs):
    s = m.Gaussian().weighted_ss([x for x, _ in pairs], [weight for _, weight in pairs])
    assert run(loads(dumps(s), m.Moments)) == s


def test_equal_statistics_are_the_same_text():
    model = m.Gaussian()
    assert dumps(model.remove_ss(model.ss([1, 2, 1e-300]), [1e-300])) == dumps(model.ss([2, 1]))


def test_learned_rules_predict_the_same_after_loading():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=400), "town": rng.choice(["a'b", "c", None], 400)})
    rules = run(learn_rules(table[(table.x > 0) & (table.town == "c")], table))
    loaded = run(loads(dumps(rules), RuleSet))
    assert loaded == rules
    assert loaded.rules
    assert (loaded.predict(table) == rules.predict(table)).all()


def test_kinds_may_be_spelled_out():
    assert run(loads(dumps(VALUES["product"]), tuple[m.Moments, m.BernoulliSums]))
    assert run(loads(dumps({"a": 1.0}).encode(), Mapping[str, float])) == {"a": 1.0}
    assert type(run(loads("\ufeff" + dumps({"a": 1.0}), dict))) is dict


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("poisson", m.Moments, "holds a PoissonSums, not a Moments"),
        ("bernoulli", m.GeometricSums, "holds a BernoulliSums"),
        ("bernoulli", m.Sums, "holds a BernoulliSums"),
        ("product", tuple[m.Moments, m.PoissonSums], r"holds a tuple\[Moments, BernoulliSums\]"),
    ],
)
def test_the_wrong_kind_is_refused(name, kind, message):
    with pytest.raises(StorageError, match=message):
        run(loads(dumps(VALUES[name]), kind))


def edited(**changes):
    document = json.loads(dumps(m.Gaussian().ss([1, 3])))
    return json.dumps({**document, "value": {**document["value"], **changes}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edited()[:-9], "cut short"),
        ("", "cut short"),
        (b"\xff\x00\xfe", "not JSON"),
        (Path("s.json"), "read the file"),
        ("[" * 10**6, "nested more than"),
        (edited(scale=json.loads("[" * 100 + "]" * 100)), "nested more than"),
        ("{}", "not written by fmodel"),
        (edited().replace('"version": 1', '"version": 4'), "newer version 4.*upgrade"),
        (edited().replace('"version": 1', '"version": "1"'), "version must be"),
        (edited().replace('"scale": 0', '"scale": 0, "scale": 1'), "same key twice"),
        (edited().replace('"scale": 0', '"scale": NaN'), "NaN"),
        (edited(type="os.system"), "unknown type 'os.system'"),
        (edited(extra=1), "needs the fields"),
        (edited(scale="0"), "value.scale must be of type int, not str"),
        (edited(scale=10**15), "scale is impossible"),
        (edited(numerators=[2, 4.5, 10]), "value.numerators must be"),
        (edited(numerators=[2, 4]), "too many or too few"),
        (edited(numerators=[2, 4, 1]), "no data could have"),
        (edited(numerators=[2, 4, {"type": "int", "text": "0x" + "f" * 10**6}]), "hexadecimal"),
    ],
    ids=range(19),
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(StorageError, match=message):
        run(loads(text, m.Moments))


def places(data):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from places(data[key])


@pytest.mark.parametrize("name", VALUES)
def test_damage_anywhere_gives_a_value_or_a_failure_and_never_a_crash(name):
    document, failures = json.loads(dumps(VALUES[name])), 0
    for holder, key in list(places(document)):
        original = holder[key]
        for holder[key] in [None, True, -1, 0, 10**400, 0.5, "x", [], [[1]], {}]:
            outcome = loads(json.dumps(document), type(VALUES[name]))
            failures += isinstance(outcome.swap().value_or(None), StorageError)
        holder[key] = original
    assert failures >= 30


@pytest.mark.parametrize(
    "value",
    [max, float("nan"), [1], m.Categorical([max]).ss([]), 2**16000, (1, -(2**16000))],
    ids=range(6),
)
def test_what_cannot_be_stored_is_named(value):
    with pytest.raises(StorageError, match="cannot store"):
        dumps(value)


def test_the_largest_integer_that_is_stored_loads():
    assert run(loads(dumps(2**16000 - 1), int)) == 2**16000 - 1


def test_what_would_not_load_is_not_written():
    with pytest.raises(StorageError, match=r"would not load.*no data could have"):
        dumps(m.Moments((2, 4, 1)))


def test_arrays_and_timestamps_come_back_equal():
    assert run(loads(dumps(np.eye(2)), np.ndarray)).tolist() == [[1, 0], [0, 1]]
    when = pd.Timestamp("2023-07-20", tz="Europe/Berlin")
    assert run(loads(dumps((when,)), tuple)) == (when,)
