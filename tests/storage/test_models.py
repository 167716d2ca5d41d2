"""Models come back equal and calibrated. A user's code and classes come from the caller."""

import datetime as dt
import enum
import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from fmodel import Family, models as m, run, with_mle
from fmodel.changepoint import Segmentation, monitor, segment
from fmodel.mixture import Mixture, fit_mixture
from fmodel.storage import StorageError, dumps, loads
from fmodel.tree import Tree, grow_tree
from tests.models.registry import CASES

XS = np.random.default_rng(0).lognormal(np.repeat([0, 3], 30), 0.3).tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_model_comes_back_equal_with_its_calibration(case):
    xs = case.draw(np.random.default_rng(0), 30)
    calibrated = getattr(case.model, "calibrated", lambda xs: case.model)(xs)
    for model in (case.model, calibrated):
        text = dumps(model)
        loaded = run(loads(text, type(model), model=case.model if "Supplied" in text else None))
        assert loaded == model
        assert loaded.ss(xs) == model.ss(xs)
    if hasattr(calibrated, "message_length"):
        s = calibrated.ss(xs)
        assert loaded.message_length(s) == calibrated.message_length(s)


def log_normal():
    """Its lambdas are new at each call, as they would be in another process."""
    return m.missing(m.transformed(m.Gaussian(), lambda x: math.log(x), lambda x: -math.log(x)))


def test_a_model_built_again_gives_its_functions_and_gets_the_stored_calibration():
    mixture = run(fit_mixture(XS, log_normal(), n_components=2))
    loaded = run(loads(dumps(mixture), Mixture, model=log_normal()))
    assert (loaded.responsibilities(XS) == mixture.responsibilities(XS)).all()
    s = mixture.family.ss(XS)
    assert loaded.family.message_length(s) == mixture.family.message_length(s)


@pytest.mark.parametrize(
    ("model", "message"),
    [(None, "no code is stored"), (m.on(abs, m.Gaussian()), "model= has no such part")],
)
def test_a_model_that_is_needed_is_asked_for(model, message):
    with pytest.raises(StorageError, match=f"{message}.*model="):
        run(loads(dumps(log_normal()), Family, model=model))


class Spread(NamedTuple):
    low: float
    high: float


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass(frozen=True)
class Report:
    spread: Spread
    colour: Colour
    notes: list = field(default_factory=list)
    twice: float = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", 2 * self.spread.high)


def test_a_users_record_loads_only_when_its_type_is_passed():
    report = Report(Spread(1, 2.5), Colour.RED, ["a"])
    assert run(loads(dumps(report), Report)) == report
    assert run(loads(dumps((report,)), tuple[Report])) == (report,)
    assert run(loads(dumps((report,)), tuple, types=[Report]))[0].spread.high == 2.5
    with pytest.raises(StorageError, match=r"your class 'Spread'.*types="):
        run(loads(dumps(report), object))


def test_a_text_cannot_name_a_class_that_was_not_passed():
    text = dumps(Spread(1, 2))
    for name in ("Popen", "subprocess.Popen", "Gaussian"):
        with pytest.raises(StorageError, match="pass that class"):
            run(loads(text.replace("Spread", name), Spread, types=[m.Gaussian]))


def test_a_mutable_class_is_refused():
    @dataclass
    class Mutable:
        x: int

    with pytest.raises(StorageError, match="cannot store the Mutable"):
        dumps(Mutable(1))


def test_a_tree_with_a_users_theta_and_estimate_comes_back_equal():
    def lpr(theta, x):
        inside = theta.low <= x <= theta.high
        return -math.log(theta.high - theta.low + 1) if inside else -math.inf

    model = with_mle(m.from_lpr(lpr), lambda s: Spread(min(s), max(s)), dof=2)
    tree = run(grow_tree({"t": range(60)}, XS, model))
    loaded = run(loads(dumps(tree), Tree, model=model, types=[Spread]))
    assert loaded == tree
    assert loaded.predict({"t": [0, 59]}) == tree.predict({"t": [0, 59]})


def test_a_model_that_is_a_users_object_is_taken_whole_from_the_caller():
    class Counts:
        dof = 1
        lpr, ss, ll = (staticmethod(getattr(m.Poisson(), name)) for name in ("lpr", "ss", "ll"))
        add_ss, remove_ss, mle = m.Poisson().add_ss, m.Poisson().remove_ss, m.Poisson().mle

    found = run(segment([0, 1, 0, 9, 11, 10], model := Counts()))
    assert run(loads(dumps(found), Segmentation, model=model)) == found


@pytest.mark.parametrize("combine", [m.missing, lambda own: m.both(own, m.Gaussian())])
def test_a_monitor_finds_the_functions_of_its_models_parts(combine):
    model = combine(with_mle(m.Gaussian(), m.Gaussian().mle, dof=2))
    xs = np.random.default_rng(0).normal(np.repeat([0, 5], [150, 30]))
    watch, _ = run(monitor(model, quiet=xs[:100])).step(xs[100:140])
    loaded = run(loads(dumps(watch), type(watch), model=model))
    assert loaded == watch
    assert loaded.step(xs[140:])[1] == watch.step(xs[140:])[1] != ()


DAYS = pd.date_range("2023-10-28 21:00", periods=8, freq="h", tz="Europe/Paris", name="when")
INDEXES = {
    "none": None,
    "range": range(1990, 2006, 2),
    "text": list("abcdefgh"),
    "floats": np.arange(8) / 4,
    "NumPy days": np.arange(8).astype("M8[D]"),
    "NumPy nanoseconds": (2**60 + np.arange(8)).astype("M8[ns]"),
    "NumPy text": np.array(list("abcdefgh")),
    "dates": [dt.date(2024, 1, 1 + i) for i in range(8)],
    "zoned datetimes": [x.to_pydatetime().astimezone(ZoneInfo("Europe/Paris")) for x in DAYS],
    "decimals": [Decimal(i) / 10 for i in range(8)],
    "durations": [dt.timedelta(i) for i in range(8)],
    "pandas range": pd.RangeIndex(5, 13),
    "pandas zoned": DAYS,
    "pandas offset": DAYS.tz_convert(dt.timezone(dt.timedelta(hours=-3))),
    "pandas Series": pd.Series(DAYS.tz_localize(None)),
    "pandas nanoseconds": list(pd.to_datetime(np.arange(8))),
    "pandas periods": pd.period_range("2020Q1", periods=8, freq="Q"),
    "pandas durations": pd.to_timedelta(np.arange(8), "h"),
    "pandas intervals": pd.interval_range(0, 8),
    "pandas levels": pd.MultiIndex.from_product([[1, 2], list("abcd")], names=["n", "letter"]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_a_segmentation_keeps_its_index(name):
    found = run(segment([0, 1, 0, 1, 0, 30, 31, 29], m.Poisson(), index=INDEXES[name]))
    loaded = run(loads(dumps(found), Segmentation))
    assert loaded == found
    assert list(map(str, loaded.index)) == list(map(str, found.index))
    assert (loaded.to_table(), str(loaded)) == (found.to_table(), str(found))


class Total(NamedTuple):
    n: int


class Rate(NamedTuple):
    per_day: float


class Counter:
    def ss(self, xs) -> Total:
        return Total(len(xs))

    def mle(self, s) -> "Rate":
        return Rate(1.0)


def rate_of(n, t) -> Rate:
    return Rate(float(n / t[0]))


def test_the_classes_that_a_model_returns_need_not_be_listed():
    value = Total(3), Rate(0.5)
    assert run(loads(dumps(value), tuple, model=Counter())) == value
    family = m.exponential_family(
        features=lambda x: (x,), ll=lambda n, t, r: 0.0, mle=rate_of, dof=1
    )
    assert run(loads(dumps(Rate(0.5)), object, model=m.missing(family))) == Rate(0.5)
    assert "pass that class" in str(loads(dumps(value), tuple, model=family).failure())
