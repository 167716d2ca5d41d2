"""One value of each type that version 2 added, and a use of it whose answer must not change.

``python -m tests.storage.results`` writes format.txt, and to v3 each value that v2 lacks.
It never rewrites a file of v2: every later release must load those as they are.
"""

import datetime as dt
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fmodel import changepoint, hmm, mixture, models as m, pu, run, tree, with_mle
from fmodel.storage import dumps
from fmodel.storage._plain import PLAIN
from fmodel.storage._records import RECORDS
from tests.models.registry import RAYLEIGH

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)
SIDE = np.repeat([0, 1], 20)
XS = (RNG.normal(8 * SIDE + 4, 1).round(1)).tolist()
COUNTS = RNG.poisson(2 + 20 * SIDE).tolist()
LABELS = ["ab"[side] for side in SIDE]
PAIRS = list(zip(XS, map(float, COUNTS), strict=True))
SEEN = [(x, 1.0) for x in XS]
WANDER = np.random.default_rng(1).standard_t(3, 350).cumsum().round(1)
TABLE = pd.DataFrame(
    {
        "size": pd.Categorical(["S", "M"] * 10 + ["L", None] * 10, list("SML"), ordered=True),
        "x": [None, *XS[1:]],
        "flag": [i % 3 == 0 for i in range(40)],
    }
)


class Span(NamedTuple):
    low: float
    high: float


class Colour(Enum):
    RED = 1


@dataclass(frozen=True)
class Stored:
    make: Callable
    use: Callable  # the value -> numbers or text
    model: object = None


def fitted(model, xs, *, coded=True):
    """A calibrated model with a statistic and a theta of it."""

    def make():
        own = model.calibrated(xs) if hasattr(model, "calibrated") else model
        return own, own.ss(xs), own.mle(own.ss(xs))

    def use(value):
        own, s, theta = value
        prices = [own.message_length(s), own.log_evidence(s)] if coded else []
        return [own.ll(s, theta), own.lpr(theta, xs[1]), *prices]

    return Stored(make, use, model)


def laplace(centre, x):
    return -abs(x - centre) - math.log(2)


AMOUNTS = [(0.0,)] * 10 + [(math.exp(x),) for x in np.random.default_rng(0).normal(0, 2, 60)]
LOG_NORMAL = m.transformed(m.Gaussian(), math.log, lambda x: -math.log(x))
SCALARS = m.both(m.Gamma(), m.Exponential(), m.GaussianMean(2), m.GaussianVariance(), m.VonMises())
BLANKS = [(x, None) for x in XS]
TRIALS = [(c, 40) for c in COUNTS]
ZONED = dt.datetime(2023, 10, 29, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
ODD_VALUES = (
    *(dt.time(9), dt.timedelta(1), Decimal("1.5"), b"\0", frozenset([1]), [ZONED], range(3)),
    *(np.datetime64(1, "ns"), pd.Timestamp(1), pd.Period("2020Q1"), pd.Interval(0, 1), Colour.RED),
)

STORED = {
    "scalar_families": fitted(SCALARS, XS),
    "count_families": fitted(m.both(m.Poisson(), m.Geometric(), m.NegativeBinomial()), COUNTS),
    "row_families": fitted(m.both(m.Binomial(), m.Multinomial(2), m.PoissonRate()), TRIALS),
    "gaussian_rows": fitted(m.both(m.MultivariateGaussian(2), m.LinearRegression(1)), PAIRS),
    "given": fitted(
        m.given("ab", m.product(m.Gaussian(), m.Poisson())),
        [(y, *p) for y, p in zip(LABELS, PAIRS, strict=True)],
    ),
    "users_functions": fitted(
        m.both(RAYLEIGH, LOG_NORMAL, m.on(abs, m.Gaussian())), XS, coded=False
    ),
    "with_mle": fitted(with_mle(m.from_lpr(laplace), lambda s: min(s), dof=1), XS[:4], coded=False),
    "from_lpr": fitted(m.from_lpr(laplace, fit=lambda xs, w: xs[0], dof=1), XS[:4], coded=False),
    "mixture_of": fitted(mixture.mixture_of(m.Poisson(), 2), COUNTS[16:24], coded=False),
    "zero_inflated": fitted(m.zero_inflated(m.Gamma()), [0.0, *XS, 0.0]),
    "zero_inflated_counts": fitted(m.zero_inflated(m.Poisson()), [0, 0, *COUNTS[:9]], coded=False),
    "student_t": fitted(m.StudentT(), XS[:20], coded=False),
    "weibull": fitted(m.Weibull(), [(x, i % 3 > 0) for i, x in enumerate(XS[::4])], coded=False),
    "regressions": fitted(
        m.both(m.LogisticRegression(1), m.PoissonRegression(1)),
        [(x, c % 2) for x, c in zip(XS[::4], COUNTS[::4], strict=True)],
        coded=False,
    ),
    "from_start": fitted(
        m.from_lpr(laplace, start=0.0, bounds=(-9, 9), support="reals"), XS[:5], coded=False
    ),
    "model_for_amounts": fitted(m.model_for(AMOUNTS), AMOUNTS),
    "forest": Stored(
        lambda: run(tree.grow_forest(TABLE, XS, m.Gaussian(), n_trees=6)),
        lambda f: [*f.predict_mean(TABLE[18:22]), *f.log_predictive(TABLE[:2], XS[:2])],
    ),
    "tree_with_a_blank": Stored(
        lambda: run(tree.grow_tree(TABLE, BLANKS, m.product(*[m.missing(m.Gaussian())] * 2))),
        lambda t: [*t.log_predictive(TABLE[:2], BLANKS[:2])],
    ),
    "tree": Stored(
        lambda: run(tree.grow_tree(TABLE[["size"]], LABELS, m.Categorical("ab"))),
        lambda t: [
            *t.predict_proba(TABLE[18:22]).flat,
            *t.log_predictive(TABLE[:2], ["a", "b"]),
            t.to_sql(),
        ],
    ),
    "mixture": Stored(
        lambda: run(mixture.fit_mixture(TABLE, m.model_for(TABLE), n_components=2)),
        lambda x: [*x.responsibilities(TABLE[:2]).flat, *x.log_predictive(TABLE[:2])],
    ),
    "classifier": Stored(
        lambda: run(mixture.fit_classifier(XS, LABELS, m.Gaussian())),
        lambda c: [*c.predict_proba([7.0, 9.0]).flat, *map(str, c.predict([0.0, 20.0]))],
    ),
    "hmm": Stored(
        lambda: run(hmm.fit_hmm(COUNTS, m.Poisson(), n_states=2)),
        lambda h: [*h.predict([1, 30]), *h.responsibilities([1, 9]).flat],
    ),
    "segmentation": Stored(
        lambda: run(
            changepoint.segment(
                COUNTS[17:23], m.Poisson(), index=pd.date_range("2024", periods=6, tz="Asia/Tokyo")
            )
        ),
        lambda s: [*s.changes, *map(str, s.labels), *(row["theta"] for row in s.to_table())],
    ),
    "penalty_path": Stored(
        lambda: run(changepoint.penalty_path(COUNTS[17:23], m.Poisson(), low=2, high=99))[0],
        lambda step: [step.low, step.high, *step.segmentation.changes],
    ),
    "auto_segmentation": Stored(
        lambda: run(changepoint.auto_segment(XS[10:30])),
        lambda s: [*s.changes, *(row["level"] for row in s.to_table())],
    ),
    "monitor": Stored(
        lambda: run(changepoint.monitor(m.Poisson())).step(COUNTS[:19])[0],
        lambda watch: [x for a in watch.step(COUNTS[19:])[1] for x in (a.at, a.change, a.before)],
    ),
    "monitor_of_rows": Stored(
        lambda: run(changepoint.monitor(m.product(m.Gaussian(), m.Poisson()))).step(PAIRS[:12])[0],
        lambda watch: [x for a in watch.step(PAIRS[12:])[1] for x in (a.at, a.change, a.gain)],
    ),
    "monitor_of_innovations": Stored(
        lambda: run(changepoint.monitor(m.Gaussian(), quiet=WANDER[:300])).step(WANDER[300:330])[0],
        lambda watch: [x for a in watch.step(WANDER[330:] + 99)[1] for x in (a.at, a.after.mean)],
    ),
    "monitor_of_lifetimes": Stored(
        lambda: run(changepoint.monitor(m.Weibull())).step(SEEN[:19])[0],
        lambda watch: [x for a in watch.step(SEEN[19:] * 3)[1] for x in (a.at, a.change)],
    ),
    "alarm": Stored(
        lambda: run(changepoint.monitor(m.Poisson())).step(COUNTS)[1][0],
        lambda alarm: [alarm.at, alarm.change, alarm.before, alarm.after],
    ),
    "rule_set": Stored(
        lambda: run(pu.learn_rules(TABLE[20:][["size"]], TABLE[["size"]])),
        lambda r: [*r.score(TABLE[18:22]), *r.predict_proba(TABLE[18:22]), r.to_sql()],
    ),
    "prior": Stored(
        lambda: pu.Prior(0.3, 0.5, ("a note",), 0.1), lambda p: [p.estimate, p.upper, p.lower]
    ),
    "evaluation": Stored(
        lambda: run(pu.evaluate(list, [1, 1, 0], [0, 1] * 4, prior=pu.Prior(0.3, 0.5, (), 0.1))),
        lambda e: [e.precision, *e.precision_interval, len(e.notes)],
    ),
    "plain_values": Stored(
        lambda: Span(1.0, ODD_VALUES), lambda span: [span.low, *map(str, span.high[5])]
    ),
}
TYPES = (Span, Colour)


def format_lines():
    """Each stored name with its fields. One that a file may leave out is in brackets."""
    return [
        " ".join([f"{name}:", *(f"[{key}]" if key in own.optional else key for key in own.fields)])
        for name, own in sorted({**PLAIN, **RECORDS}.items())
    ]


def answers(stored, value):
    return [x if isinstance(x, str) else float(x) for x in stored.use(value)]


if __name__ == "__main__":
    (HERE / "format.txt").write_text("\n".join(format_lines()) + "\n")
    for name, stored in STORED.items():
        if not (HERE / "v2" / f"{name}.json").exists():
            (HERE / "v3").mkdir(exist_ok=True)
            (HERE / "v3" / f"{name}.json").write_text(dumps(value := stored.make()) + "\n")
            (HERE / "v3" / f"{name}.answers").write_text(json.dumps(answers(stored, value)) + "\n")
