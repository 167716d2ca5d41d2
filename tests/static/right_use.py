"""What a strictly typed project writes. Both checkers must accept it and infer these very types."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar, assert_type

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import strategies as st

import fmodel as fm
from fmodel import changepoint, hmm, mixture, models as m, pac, pu, storage, tree
from fmodel.laws import check_laws
from fmodel.models import estimators

X = TypeVar("X")
Theta = TypeVar("Theta")
S = TypeVar("S")


def fit(model: fm.Estimable[X, Theta, S], xs: fm.Batch[X]) -> Theta:
    return model.mle(model.ss(xs))


gaussian = m.Gaussian()
frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})

assert_type(fit(gaussian, [1, 2.5]), m.GaussianTheta)
assert_type(fit(gaussian, np.arange(3)), m.GaussianTheta)
assert_type(fit(gaussian, [np.int64(2)]), m.GaussianTheta)
assert_type(fit(gaussian, pd.Series([1.0])), m.GaussianTheta)
assert_type(fit(m.Poisson(), pl.Series([1])), float)
assert_type(fit(m.MultivariateGaussian(2), np.eye(2)), m.MultivariateGaussianTheta)
assert_type(fit(m.MultivariateGaussian(2), fm.rows(frame)), m.MultivariateGaussianTheta)
assert_type(fit(m.LinearRegression(1), [(1.0, 2.0)]), m.RegressionTheta)
assert_type(fit(m.Categorical([1, 2]), [1]), Mapping[int, float])
assert_type(gaussian.calibrated([1.0]), m.Gaussian)

families: list[fm.Family[float, m.GaussianTheta, m.Moments]] = [gaussian, m.missing(gaussian)]
estimator: fm.Estimator[m.GaussianTheta, m.Moments] = estimators.gaussian_unbiased
add: fm.AddSs[float, m.Moments] = gaussian.add_ss

assert_type(fm.scan_ss([[1.0]], gaussian), Iterator[m.Moments])
assert_type(fm.inc_learn([[1.0]], gaussian, estimator, add), Iterator[m.GaussianTheta])
assert_type(fm.rolling([1.0], gaussian, lambda s: s.sd(), window=1), Iterator[float])
posterior = partial(estimators.poisson_posterior, prior=m.GammaTheta(1, 1))
assert_type(fm.inc_learn([[1]], m.Poisson(), posterior), Iterator[m.GammaTheta])


def load(path: str) -> list[float]:
    return [float(path)]


pool = ThreadPoolExecutor()
assert_type(fm.run(fm.parallel_ss([[1.0]], gaussian, executor=pool)), m.Moments)
assert_type(fm.run(fm.parallel_ss(["1"], gaussian, executor=pool, load=load)), m.Moments)

labels: list[str] = ["a", "b"]
mixed = m.product(m.missing(gaussian), m.PoissonRate(), m.Categorical(labels))
assert_type(mixed.ss([(None, 1, 2.0, "a")]), tuple[m.Moments, m.PoissonRateSums, m.Tally[str]])
assert_type(fit(mixed, fm.rows(frame)), tuple[m.GaussianTheta, float, Mapping[str, float]])
assert_type(fit(m.missing(m.Poisson()), [1, None]), float)


def log(x: float) -> float:
    return math.log(x)


lognormal = m.transformed(gaussian, log, lambda x: -log(x))
assert_type(fit(lognormal, [1.0]), m.GaussianTheta)


def length(word: str) -> tuple[float]:
    return (len(word),)


def length_ll(n: float, t: fm.Floats, rate: float) -> float:
    return m.xlogy(float(t[0]), rate) - n * rate


def length_mle(n: float, t: fm.Floats) -> float:
    return float(t[0] / n)


lengths = m.exponential_family(features=length, ll=length_ll, mle=length_mle, dof=1)
assert_type(lengths, m.ExponentialFamily[str, float])
check_laws(lengths, st.text(), st.floats(1, 2))


def lpr(centre: float, x: int) -> float:
    return -abs(x - centre)


def first(values: Sequence[int], weights: fm.Floats) -> float:
    return values[0]


def average(values: fm.Floats, weights: fm.Floats) -> float:
    return float(values @ weights / weights.sum())


assert_type(fit(m.from_lpr(lpr, fit=average, dof=1), [1]), float)
assert_type(m.from_lpr(lpr).ss([1]), m.Multiset[int])
assert_type(fit(m.from_lpr(lpr, fit=first, dof=1), [1]), float)


class Place(NamedTuple):
    loc: float
    scale: float


def gumbel(theta: Place, x: fm.Floats) -> fm.Floats:
    z = (x - theta.loc) / theta.scale
    return -z - np.exp(-z) - math.log(theta.scale)


def pair_lpr(theta: tuple[float, float], x: float) -> float:
    return -abs(x - theta[0]) / theta[1] - math.log(2 * theta[1])


def waiting_ll(n: float, t: fm.Floats, rate: float) -> float:
    return n * math.log(rate) - rate * float(t[0])


def itself(x: float) -> tuple[float]:
    return (x,)


limits = Place(-math.inf, 0), Place(math.inf, math.inf)
extremes = m.from_lpr(gumbel, start=Place(0, 1), bounds=limits, vectorised=True, support="reals")
assert_type(fit(extremes, np.zeros(3)), Place)
assert_type(fit(m.from_lpr(lpr, start=0.0), [1]), float)
assert_type(fit(m.from_lpr(pair_lpr, start=(0.0, 1.0)), [1.0]), tuple[float, float])
assert_type(fit(m.exponential_family(features=itself, ll=waiting_ll, start=1.0), [1.0]), float)
assert_type(fit(m.StudentT(), [1.0]), m.StudentTTheta)
assert_type(fit(m.Weibull(), [(1.0, True)]), m.WeibullTheta)
assert_type(fit(m.LogisticRegression(1), np.zeros((3, 2))), m.GlmTheta)
assert_type(fit(m.zero_inflated(m.Gamma()), [1.0]).rest, m.GammaTheta)

bare = fm.Model[int, float, int](
    lpr=lpr,
    ss=len,
    ll=lambda s, theta: s * theta,
    add_ss=lambda s, xs: s + len(xs),
    remove_ss=lambda s, xs: s - len(xs),
)
model_type: fm.ModelType[int, float, int] = bare
assert_type(fm.with_mle(bare, lambda s: s / 2, dof=1), fm.Estimable[int, float, int])
merging: fm.Mergeable[int, int] = fm.with_merge(bare, lambda a, b: a + b)

# Every learner keeps the model's types.
xs = [1.0, 2.0]
found = fm.run(changepoint.segment(xs, gaussian, criterion=fm.Mml()))
assert_type(found, changepoint.Segmentation[m.GaussianTheta, m.Moments])
assert_type(fm.run(changepoint.binary_segment(xs, m.Poisson())).segments[0].theta, float)
assert_type(fm.run(changepoint.change_intervals(xs, gaussian, found))[0].low, int)
assert_type(fm.run(changepoint.auto_segment(pd.Series(xs))).changes, tuple[int, ...])
grown = fm.run(tree.grow_tree(frame, labels, m.Categorical(labels)))
assert_type(grown.predict(frame), list[Mapping[str, float]])
assert_type(grown.model.log_evidence(grown.leaves[0].ss), float)
forest = fm.run(tree.grow_forest(frame, xs, gaussian))
assert_type(forest.model.log_evidence(gaussian.ss(xs)), float)
fitted = fm.run(mixture.fit_mixture(xs, gaussian))
assert_type(fm.run(mixture.fit_mixture_kd(xs, gaussian, start=fitted)).components[0].sd, float)
chain_fit = fm.run(hmm.fit_hmm([1, 2], gaussian))
assert_type(fitted.family.log_evidence(fitted.statistics[0]), float)
assert_type(chain_fit.family.log_evidence(gaussian.ss(xs)), float)
assert_type(chain_fit.forecast([1.5], 3).mean, fm.Floats)
chain_fit.predict(np.arange(3.0))
chain_fit.filter([pd.Series([1.0]), pl.Series([1.0]), [2.5]])
fm.run(mixture.fit_mixture([1, 2], m.missing(gaussian))).predict([1.5, None])
plane_fit = fm.run(mixture.fit_mixture(fm.rows(frame), m.MultivariateGaussian(2)))
for table in frame, pl.DataFrame(), fm.rows(frame):
    plane_fit.predict(table)
plane_fit.lprs(np.eye(2))
plane_fit.responsibilities([(1, 2.5)])
plane_fit.log_predictive([{"a": 1.0, "b": 2.0}])
fm.run(hmm.fit_hmm(fm.rows(frame), m.model_for(frame))).predict([(1.0, None)])
assert_type(fm.run(storage.loads("", m.Moments)), m.Moments)
assert_type(fm.run(pu.learn_rules(*fm.run(pu.split_marked(frame, "a")))), pu.RuleSet)

mu, f = pac.Distribution.uniform(2), pac.Dnf([[1]])
learn = pac.sq_to_posq(pac.dnf_learner(2, 1), pac.dnf_weight(2, 1))
positive, unlabeled = pac.exact_positive_stat(f, mu), pac.exact_unlabeled_stat(mu)
assert_type(fm.run(learn(positive, unlabeled, epsilon=0.1)), pac.Dnf)


# Models nest, and keep their parts' types
@dataclass(frozen=True)
class Wind:
    speed: float
    heading: float


def speed(wind: Wind) -> float:
    return wind.speed


def heading(wind: Wind) -> float:
    return wind.heading


winds = [Wind(1.0, 0.5), Wind(2.0, 0.7)]
record = m.both(m.on(speed, m.Gamma()), m.on(heading, m.VonMises()))
assert_type(fit(record, winds), tuple[m.GammaTheta, m.VonMisesTheta])
assert_type(record.ss(winds), tuple[m.GammaSums, m.VonMisesSums])
assert_type(fit(m.missing(record), [*winds, None]), tuple[m.GammaTheta, m.VonMisesTheta])
unannotated: fm.Family[Wind, float, m.ExponentialSums] = m.on(lambda w: w.speed, m.Exponential())
by_lambdas = m.both(m.on(lambda w: w.speed, m.Gamma()), m.on(lambda w: w.heading, m.VonMises()))
assert_type(by_lambdas.mle(by_lambdas.ss(winds)), tuple[m.GammaTheta, m.VonMisesTheta])

weather: list[str] = ["sun", "rain", "sun"]
chain = m.missing(m.given(set(weather), m.Categorical(set(weather))))
assert_type(fit(chain, fm.lagged(weather, 1)), Mapping[str, Mapping[str, float]])
assert_type(fit(m.missing(m.LinearRegression(1)), fm.lagged([1.0, 2.0], 1)), m.RegressionTheta)
assert_type(fit(m.model_for(frame), fm.rows(frame)), Mapping[str, object])


class Aic:
    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        return dof + 1


criteria: list[fm.Criterion] = [fm.Bic(), fm.Mml(), fm.Evidence(), fm.Penalty(3), Aic()]
with_prior: fm.Bayesian[m.GaussianTheta, m.Moments] = gaussian
fades: fm.Scalable[tuple[m.GammaSums, m.VonMisesSums]] = record

counting = m.Poisson()
five = fm.Model(counting.lpr, counting.ss, counting.ll, counting.add_ss, counting.remove_ss)
one_way = fm.with_merge(fm.with_mle(five, counting.mle, dof=1), counting.merge_ss)
other_way = fm.with_mle(fm.with_merge(five, counting.merge_ss), counting.mle, dof=1)
assert_type(one_way.mle(one_way.merge_ss(one_way.ss([1]), one_way.ss([2]))), float)
assert_type(other_way.mle(other_way.merge_ss(other_way.ss([1]), other_way.ss([2]))), float)
assert_type(fit(m.both(*[gaussian] * 9), [1.0]), tuple[object, ...])


searched = fm.run(changepoint.segment([1.0, 2.0], gaussian))
assert_type(searched.model.log_evidence(searched.model.ss([1.0])), float)
two_cells = m.product(gaussian, m.Poisson())
two_cells.ss([(1.0, 2)])
two_cells.ss([[1.0, 2]])
two_cells.ss(np.zeros((3, 2)))
two_cells.ss(fm.rows(frame))
assert_type(fm.stack([1.0], gaussian).running().thetas()[0], m.GaussianTheta)
assert_type(m.predictive(gaussian, gaussian.ss([])).quantile(0.5), float)
