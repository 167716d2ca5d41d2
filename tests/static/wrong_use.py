"""Mistakes that must not type-check. Both checkers must reject the marked lines, and no others."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import strategies as st

import fmodel as fm
from fmodel import changepoint, hmm, mixture, models as m, pac, tree
from fmodel.laws import check_laws


def lpr(centre: float, x: int) -> float:
    return -abs(x - centre)


gaussian, poisson, pool = m.Gaussian(), m.Poisson(), ThreadPoolExecutor()
words: list[str] = ["a"]
gappy: list[float | None] = [1.0, None]
plain = m.from_lpr(lpr)
bare = fm.Model(poisson.lpr, poisson.ss, poisson.ll, poisson.add_ss, poisson.remove_ss)

# A mismatched estimator, statistic or theta
fm.inc_learn([[1.0]], gaussian, poisson.mle)  # wrong
fm.rolling([1], poisson, m.Bernoulli().mle, window=2)  # wrong
fm.scan_ss([[1.0]], gaussian, start=poisson.ss([]))  # wrong
gaussian.ll(gaussian.ss([]), 1.0)  # wrong
m.from_lpr(lpr, start=(0.0, 1.0))  # wrong
m.product(gaussian, poisson).lpr((1.0, m.GaussianTheta(0, 1)), (1, 1))  # wrong

# The wrong element type
gaussian.ss(words)  # wrong
gaussian.ss(gappy)  # wrong
m.missing(gaussian).ss(words)  # wrong
m.Categorical(words).ss([1])  # wrong
m.MultivariateGaussian(2).ss([1.0, 2.0])  # wrong
fm.inc_learn([words], gaussian, gaussian.mle)  # wrong
check_laws(poisson, st.text(), st.floats())  # wrong
hmm.fit_hmm(words, gaussian)  # wrong
fm.run(hmm.fit_hmm([1.0], gaussian)).predict(["a"])  # wrong
fm.run(hmm.fit_hmm([1.0], gaussian)).forecast(words, 1)  # wrong
fm.run(mixture.fit_mixture([1.0], gaussian)).predict(["a"])  # wrong
fm.run(mixture.fit_mixture([1.0], gaussian)).lprs(gappy)  # wrong

# A missing capability
plain.mle(plain.ss([]))  # wrong
m.missing(plain)  # wrong
m.product(gaussian, plain)  # wrong
fm.parallel_ss([[1]], bare, executor=pool)  # wrong
changepoint.segment([1], bare)  # wrong
tree.grow_tree([[1]], [1], plain)  # wrong
mixture.fit_mixture([1], fm.with_mle(bare, poisson.mle, dof=1))  # wrong
changepoint.segment(words, gaussian)  # wrong


# Parts that do not fit together
def initial(word: str) -> str:
    return word[0]


m.on(initial, gaussian)  # wrong
m.on(initial, m.Categorical(words)).ss([1.0])  # wrong
m.both(m.on(initial, m.Categorical(words)), m.on(initial, plain))  # wrong
m.given(words, plain)  # wrong
changepoint.segment([1], poisson, criterion="bic")  # wrong

# The wrong kind of oracle
positive = pac.exact_positive_stat(pac.Dnf([[1]]), pac.Distribution.uniform(2))
pac.dnf_weight(2, 1)(positive, positive, 0.1)  # wrong
pac.dnf_learner(2, 1)(positive, 0.1)  # wrong


# A row of the wrong length
pair = m.product(gaussian, poisson)
pair.ss([(1.0, 2, 3)])  # wrong
changepoint.segment([(1.0,)], pair)  # wrong
