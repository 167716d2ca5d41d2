"""The tour: ``python -m fmodel`` learns from real data with both halves of the library."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import TextIOWrapper
from itertools import chain

import numpy as np

from fmodel import datasets, inc_learn, pac, parallel_ss, rows, run
from fmodel._warm_up import jobs
from fmodel.changepoint import change_intervals, segment
from fmodel.mixture import fit_mixture
from fmodel.models import Categorical, Gaussian, Moments, MultivariateGaussian, missing
from fmodel.pu import MonomialCounter, learn_dnf
from fmodel.storage import dumps, loads
from fmodel.tree import grow_tree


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
    tree = run(grow_tree(sizes, species, Categorical(set(species)), max_depth=2))
    yield "  with their species, a tree:"
    for number, leaf in enumerate(tree.leaves):
        share, name = max((share, str(name)) for name, share in leaf.theta.items())
        ways = (str(way).removesuffix(" or missing") for way in tree.path(number))
        yield f"    {name} ({share:.0%}) if {' and '.join(ways)}"


def _compile() -> Iterator[str]:
    from fmodel._engine.kernels import writable_cache_folder

    if (folder := writable_cache_folder()) is None:
        sys.exit("no cache folder can be written; set NUMBA_CACHE_DIR to one that can")
    logging.getLogger("fmodel").setLevel("ERROR")  # the notice that compiling has begun
    for name, job in jobs():
        yield f"compiling {name}"
        job()
    yield f"the machine code is in {folder}"


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m fmodel", description="A tour of fmodel.")
    parser.add_argument(
        "--compile",
        action="store_true",
        help="in place of the tour, fill the cache of machine code, so that no later call waits",
    )
    compiles = parser.parse_args(arguments).compile
    if isinstance(sys.stdout, TextIOWrapper):  # the console may lack the sign for "and"
        sys.stdout.reconfigure(errors="replace")
    for line in _compile() if compiles else chain(_nile(), _tic_tac_toe(), _penguins()):
        print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
