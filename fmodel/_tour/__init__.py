"""The tour: the best of the library on one screen, at sizes that compile nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from fmodel import Penalty, datasets, inc_learn, pac, parallel_ss, rows, run
from fmodel.changepoint import auto_segment, change_intervals, monitor, segment
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.models import (
    Categorical,
    Gaussian,
    Moments,
    MultivariateGaussian,
    Poisson,
    missing,
    model_for,
    predictive,
)
from fmodel.pu import MonomialCounter, learn_dnf
from fmodel.storage import dumps, loads
from fmodel.tree import grow_forest, grow_tree


def _nile() -> Iterator[str]:
    nile, model = datasets.nile(), Gaussian()
    quarters = np.split(nile.flow, 4)
    means = ", ".join(f"{theta.mean:.0f}" for theta in inc_learn(quarters, model, model.mle))
    yield "The Nile's flow, 1871-1970"
    yield f"  its mean, learned 25 years at a time: {means}"
    with ThreadPoolExecutor() as pool:
        saved = dumps(run(parallel_ss(quarters, model, executor=pool)))
    exact = run(loads(saved, Moments)) == model.ss(nile.flow)
    yield f"  learned in parallel, saved and loaded, the statistic is the same: {exact}"
    found = run(segment(nile.flow, model))
    intervals = run(change_intervals(nile.flow, model, found))
    for before, after, interval in zip(found.segments, found.segments[1:], intervals, strict=False):
        year, low, high = (nile.years[start - 1] for start in (after.start, *interval))
        shift = f"{before.theta.mean:.0f} to {after.theta.mean:.0f}"
        yield f"  it changed after {year} (95%: {low} to {high}), from {shift}"
    least, most = predictive(found.model, found.segments[-1].ss).interval(0.9)
    yield f"  next year's flow will be from {least:.0f} to {most:.0f}, nine times in ten"


def _shop() -> Iterator[str]:
    day, rng = np.arange(280), np.random.default_rng(0)
    sales = 100 + 0.1 * day - 15 * (day % 7 >= 5) - 12 * (day >= 180) + rng.normal(0, 2, 280)
    found = run(auto_segment(sales))
    yield "\nA made-up shop"
    (period,), (change,) = found.periods, found.changes
    yield f"  its sales have a season of {period:.0f} days, and drop on day {change}"

    calls = rng.poisson(np.repeat([3, 9, 3, 9, 3], [90, 30, 70, 20, 90]))
    first = next(run(monitor(Poisson())).alarms([count] for count in calls))
    yield f"  its calls rise in hour {first.change}, and a live alarm sounds in hour {first.at}"
    rates = " and ".join(
        f"{rate:.1f}" for rate in run(fit_hmm(calls, Poisson(), max_states=3)).states
    )
    yield f"  a hidden Markov model finds the regimes that recur: {rates} calls an hour"


def _tic_tac_toe() -> Iterator[str]:
    game = datasets.tic_tac_toe()
    boards = pac.Distribution(game.points)
    oracles = pac.exact_positive_stat(lambda _: game.wins, boards), pac.exact_unlabeled_stat(boards)
    weight = pac.dnf_weight(9, 3)
    learn = pac.sq_to_posq(pac.dnf_learner(9, 3), weight)
    lines = [line.formula(game.names) for line in run(learn(*oracles, epsilon=0.01)).monomials]
    yield '\nTic-tac-toe: "x has won", from statistics of wins and of all boards alone'
    yield from ("  " + "   ".join(lines[i : i + 4]) for i in range(0, len(lines), 4))
    share = run(weight(*oracles, 0.01))
    yield f"  share of wins: estimated {share:.3f}, true {game.wins.mean():.3f}"
    rng = np.random.default_rng(0)
    seen = rng.integers(len(game.points), size=50_000)
    table = np.column_stack([game.points[seen], game.wins[seen] & (rng.random(len(seen)) < 0.5)])
    rules = run(learn_dnf(MonomialCounter(9, 3, one_table=True).ss(table)))
    found = f"{len(rules.monomials)} rules, error {np.mean(rules(game.points) != game.wins):.0%}"
    yield f"  from a table of {len(table):,} boards with half the wins marked: {found}"


def _penguins() -> Iterator[str]:
    penguins = datasets.penguins()
    sizes, species = rows(penguins, ["bill_length_mm", "flipper_length_mm"]), penguins["species"]
    mixture = run(fit_mixture(sizes, missing(MultivariateGaussian(2))))
    shares = ", ".join(f"{weight:.0%}" for weight in mixture.weights)
    yield "\nPalmer's penguins, by the lengths of bill and flipper"
    yield f"  without their species they form {len(mixture.weights)} clusters: {shares}"
    tree = run(
        grow_tree(sizes, species, Categorical(set(species)), max_depth=2, criterion=Penalty(20))
    )
    ways = " and ".join(str(way).removesuffix(" or missing") for way in tree.path(0))
    share, name = max((share, str(name)) for name, share in tree.leaves[0].theta.items())
    yield f"  a tree: {name} ({share:.0%}) if {ways}"

    table = rows(penguins, [name for name in penguins.names if name != "species"])
    known = np.random.default_rng(0).random(len(table)) < 0.5
    bayes = run(fit_classifier(table[known], species[known], model_for(table)))
    forest = run(grow_forest(table[known], species[known], Categorical(set(species)), n_trees=30))
    guesses = {
        "naive Bayes": bayes.predict(new := table[~known]),
        "a forest": forest.predict_label(new),
    }
    for learner, labels in guesses.items():
        right = np.mean(np.array(labels) == species[~known])
        yield f"  {learner} on all columns, text and empty cells too, gets {right:.0%} of new birds"


def tour() -> Iterator[str]:
    return chain(_nile(), _shop(), _tic_tac_toe(), _penguins())
