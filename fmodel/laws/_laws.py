"""The laws. Each draws what it needs, and raises ``BrokenError`` if the model breaks it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fmodel._engine import UNFIT, Law as Distribution, law_at, of_counts, of_reals, stack, tolerant
from fmodel.core import (
    CapabilityError,
    DataError,
    Evidence,
    Floats,
    LimitError,
    Mml,
    calibrate,
    composite,
    counted,
    describe,
    lprs_of,
    prepared,
    present,
    probabilities_of,
    width_of,
)
from fmodel.core._batches import each, reals
from fmodel.laws._compare import Subject, assume, assuming_no, fail_if, same

Xs: TypeAlias = list[object]

_INTEGRATION_ERROR = 1e-3  # nats, for an evidence that has no closed form
_STACK_ERROR = 1e-4  # relative; a float form works in doubles, on data that may be wild
_FAR_OUT = 30.0  # nats
_DRAWS = 4000
_CHANCE_GAIN = 25.0
_CHANCE_GAP = 0.05
"""The draws of a right sampler pass these, in nats beyond ``dof`` and in the distribution function,
less often than once in 1e8 times."""
_QUADRATURE_ERROR = 0.05  # for a density that jumps inside a panel
_REPEATS = 100  # of some items, so that one more moves their mle almost in a straight line


def _calibrated(on: Subject, xs: Xs) -> Any:
    """The model calibrated on the items, which must not all be skipped."""
    assume(not same(on.model.ss(xs), on.model.ss([]), 0))
    with assuming_no(*UNFIT):
        return calibrate(on.model, xs)


def _with_prior(on: Subject, xs: Xs) -> Any:
    """The same, if the items fix a prior. Ties alone do not, nor does a part with no values."""
    with assuming_no(CapabilityError, *UNFIT):
        model = _calibrated(on, xs)
        model.log_evidence(model.ss(xs))
    return model


def _best_ll(model: Any, xs: Xs) -> float:
    assume(hasattr(model, "mle"))
    with assuming_no(*UNFIT):  # some data has no mle
        return float(model.ll(s := model.ss(xs), model.mle(s)))


def _sum_of(terms: list[float]) -> tuple[float, float]:
    """The sum of log-probabilities, and the size to which its rounding is relative."""
    return -math.inf if -math.inf in terms else sum(terms), sum(map(abs, terms))


def _ll_sums(on: Subject, xs: Xs, theta: object) -> None:
    ll, lprs = on.model.ll(on.model.ss(xs), theta), [on.model.lpr(theta, x) for x in xs]
    on.close("ll(ss(xs), theta)", ll, "the sum of lpr", *_sum_of(lprs))


def _add_agrees(on: Subject, xs: Xs, ys: Xs) -> None:
    s = on.model.ss(xs)
    added = on.model.add_ss(s, ys)
    on.same("add_ss(ss(xs), ys)", added, "ss(xs + ys)", on.model.ss(xs + ys))
    on.same("add_ss changed its argument to s", s, "ss(xs)", on.model.ss(xs))


def _remove_undoes(on: Subject, xs: Xs, ys: Xs) -> None:
    ss, add_ss, remove_ss = on.model.ss, on.model.add_ss, on.model.remove_ss
    s = add_ss(ss(xs), ys)
    on.same("remove_ss(add_ss(ss(xs), ys), ys)", remove_ss(s, ys), "ss(xs)", ss(xs))
    on.same("remove_ss changed its argument to s", s, "it was", add_ss(ss(xs), ys))


def _merge_agrees(on: Subject, xs: Xs, ys: Xs) -> None:
    ss = on.model.ss
    merged, added = on.model.merge_ss(ss(xs), ss(ys)), on.model.add_ss(ss(xs), ys)
    on.same("merge_ss(ss(xs), ss(ys))", merged, "add_ss(ss(xs), ys)", added)


def _merge_associates(on: Subject, xs: Xs, ys: Xs, zs: Xs) -> None:
    merge, (a, b, c) = on.model.merge_ss, map(on.model.ss, (xs, ys, zs))
    on.same("(xs ys) zs", merge(merge(a, b), c), "xs (ys zs)", merge(a, merge(b, c)))


def _mle_is_best(on: Subject, xs: Xs, ys: Xs, theta: object) -> None:
    """The rivals are a drawn theta, and the estimate from more data, which lies close by."""
    model, s = on.model, on.model.ss(xs)
    distinct = {repr(x + 0 if isinstance(x, float) else x) for x in xs}  # -0.0 is 0.0
    assume(not same(s, model.ss([]), 0))
    assume(len(distinct) >= min(getattr(model, "dof", 0), 2))  # one value fixes no spread
    with assuming_no(DataError):  # some data has no mle, such as a singular design
        best, nearby = model.mle(s), model.mle(model.ss(xs + ys))
    for rival in (theta, nearby):
        at = f"ll at {rival!r}", model.ll(s, rival)
        on.at_most(*at, f"ll at the mle, {best!r},", model.ll(s, best))


def _weights_repeat(on: Subject, weighted: list[tuple[object, int]]) -> None:
    s = on.model.weighted_ss([x for x, _ in weighted], [float(count) for _, count in weighted])
    repeats = on.model.ss([x for x, count in weighted for _ in range(count)])
    on.same("weighted_ss", s, "ss of the repeats", repeats)


def _lprs_agree(on: Subject, xs: Xs, theta: object) -> None:
    lprs = on.model.lprs(theta, xs)
    on.same("the shape of lprs", np.shape(lprs), "the batch's", (len(xs),))
    for x, lpr in zip(xs, lprs, strict=True):
        on.close(f"lprs at {x!r}", float(lpr), "lpr", on.model.lpr(theta, x))


def _samples_are_possible(on: Subject, theta: object) -> None:
    with assuming_no(CapabilityError):  # a combinator over a part that cannot sample
        first = list(each(on.model.sample(theta, 5, np.random.default_rng(0))))
    again = list(each(on.model.sample(theta, 5, np.random.default_rng(0))))
    on.same("the number of draws", len(first), "size", 5)
    on.same("a sample", first, "another from the same seed", again)
    for x in first:
        fail_if(not on.model.lpr(theta, x) > -math.inf, f"the draw {x!r} has no probability")


def _message_covers_data(on: Subject, xs: Xs) -> None:
    model = _calibrated(on, xs)
    with assuming_no(CapabilityError, *UNFIT):
        length = model.message_length(model.ss(xs))
        on.at_most("-ll at the mle", -_best_ll(model, xs), "message_length", length)


def _calibration_keeps_ll(on: Subject, xs: Xs, ys: Xs, theta: object) -> None:
    calibrated, model = on.model.calibrated(xs + ys), on.model
    after, before = calibrated.ll(calibrated.ss(xs), theta), model.ll(model.ss(xs), theta)
    on.close("the calibrated ll", after, "ll", before)


def _skipped_change_nothing(on: Subject, xs: Xs) -> None:
    kept = [x for x, present in zip(xs, on.model.present(xs), strict=True) if present]
    on.same("ss(xs)", on.model.ss(xs), "ss of those present", on.model.ss(kept))


def _scaling_repeats(on: Subject, xs: Xs) -> None:
    for times in (0, 1, 3):
        scaled = on.model.scale_ss(on.model.ss(xs), float(times))
        repeats = on.model.ss(xs * times)
        on.same(f"scale_ss(ss(xs), {times})", scaled, f"ss(xs * {times})", repeats)


def _scaling_multiplies_ll(on: Subject, xs: Xs, theta: object) -> None:
    s, size = on.model.ss(xs), sum(abs(on.model.lpr(theta, x)) for x in xs)
    scaled, ll = on.model.ll(on.model.scale_ss(s, 0.3), theta), on.model.ll(s, theta)
    on.close("ll(scale_ss(ss(xs), 0.3), theta)", scaled, "0.3 * ll", 0.3 * ll, size)


def _no_data_is_certain(on: Subject, xs: Xs) -> None:
    model = _with_prior(on, xs)
    on.close("log_evidence(ss([]))", model.log_evidence(model.ss([])), "ln 1", 0.0)


def _evidence_is_an_average(on: Subject, xs: Xs, ys: Xs) -> None:
    """The predictive density of ``ys`` averages their likelihood. Searches prune with this."""
    model = _with_prior(on, xs + ys)
    most = _best_ll(model, ys) + model.log_evidence(model.ss(xs)) + _INTEGRATION_ERROR
    both = model.log_evidence(model.ss(xs + ys))
    on.at_most("log_evidence of xs + ys", both, "that of xs, plus the best ll of ys", most)


def _posterior_rules_nothing_out(on: Subject, xs: Xs, ys: Xs) -> None:
    model = _with_prior(on, xs + ys)
    with assuming_no(CapabilityError, DataError):  # doubles may be unable to hold the estimate
        theta = model.posterior_mean(model.ss(xs))
    for y in ys:
        complaint = f"the posterior mean of xs, {theta!r}, gives {y!r} no probability"
        fail_if(not model.lpr(theta, y) > -math.inf, complaint)


def _centring_keeps_ll(on: Subject, xs: Xs, ys: Xs, theta: object) -> None:
    model = _with_prior(on, xs + ys)
    with assuming_no(CapabilityError):
        centred = model.centred_on(model.ss(xs))
    s = model.ss(ys)
    on.same("the centred model's ss(ys)", centred.ss(ys), "ss(ys)", s)
    on.close("the centred model's ll", centred.ll(s, theta), "ll", model.ll(s, theta))


def _stack_agrees(on: Subject, xs: Xs, ys: Xs) -> None:
    """Floats are held to the exact statistic only as far as rounding allows."""
    model = _calibrated(on, items := xs + ys)
    entry, s = stack(items, model).running()[-1:], model.ss(items)
    best, theta, rough = _best_ll(model, items), model.mle(s), Subject(model, _STACK_ERROR)
    size = sum(abs(model.lpr(theta, x)) for x in items) + len(items)
    if math.isfinite(best):
        rough.close("the stack's cost", float(entry.costs()[0]), "-ll at the mle", -best, size)
        own = model.ll(s, entry.thetas()[0])
        rough.close("ll at the stack's theta", own, "at the mle", best, size)
    for name, sign, criterion in ("log_evidence", -1, Evidence()), ("message_length", 1, Mml()):
        with suppress(CapabilityError):  # a part saw no items, and so has no prior
            if hasattr(model, name) and math.isfinite(exact := getattr(model, name)(s)):
                own = sign * float(entry.costs(criterion)[0])
                rough.close(f"the stack's {name}", own, "the statistic's", exact, size)


def _description_holds(on: Subject, xs: Xs, theta: object) -> None:
    said = describe(on.model)
    numbers = said.numbers(theta)
    again = said.numbers(said.with_numbers(theta, list(numbers.values())))
    for name, number in numbers.items():
        on.close(f"{name} after with_numbers", again.get(name, math.nan), name, number)
    if said.labels:
        total = float(probabilities_of(on.model, [theta]).sum())
        Subject(on.model, 1e-6).close("the labels' probability", total, "all", 1.0)


def _distribution_is_lpr(on: Subject, xs: Xs, theta: object) -> None:
    """Forecasts and forests take the described distribution for the model's own."""
    assume(describe(on.model).distribution and not width_of(on.model))
    kept = list(compress(xs, present(on.model, xs)))
    lprs = lprs_of(on.model, theta, kept)
    described = law_at(on.model, [theta]).lprs(np.zeros(len(kept), np.int64), kept)
    _agree("the described log-density", described, lprs, kept)


def _bell_is_lpr(on: Subject, xs: Xs, theta: object) -> None:
    with assuming_no(DataError):  # a theta with no spread has no bell
        peak, centre, axes = on.model.bell(theta)
    distances = (np.array(xs).reshape(-1, len(centre)) - centre) @ axes.T
    _agree("the bell", peak - (distances**2).sum(axis=1) / 2, lprs_of(on.model, theta, xs), xs)


def _agree(name: str, found: Floats, lprs: Floats, xs: Xs) -> None:
    """Other formulas lose digits far out in a tail, and may have no number for a spike."""
    for x, own, lpr in zip(xs, found.tolist(), lprs.tolist(), strict=True):
        if abs(lpr) < _FAR_OUT and not math.isnan(own):
            Subject(None, _STACK_ERROR).close(f"{name} at {x!r}", own, "lpr", lpr)


def _parts_add_up(on: Subject, xs: Xs, theta: object) -> None:
    model, s = on.model, on.model.ss(xs)
    statistics = [
        part.ss(own.items) for part, own in zip(model.parts, model.shares(xs), strict=True)
    ]
    on.same("join_ss of the parts'", model.join_ss(statistics), "ss(xs)", s)
    on.same("split_ss(ss(xs))", list(model.split_ss(s)), "the parts'", statistics)
    triples = zip(model.parts, statistics, model.split_theta(theta), strict=True)
    total, size = _sum_of([part.ll(own, t) for part, own, t in triples])
    on.close("the sum of the parts' ll", total, "ll", model.ll(s, theta), size)
    again = model.with_parts(model.parts).ll(s, model.join_theta(model.split_theta(theta)))
    on.close("ll after with_parts and join_theta", again, "ll", total, size)


def _calibration_weighs(on: Subject, xs: Xs, ys: Xs) -> None:
    """An item of no weight has no say, and weights of 1 are no weights."""
    plain = _calibrated(on, xs)
    weighed, s = on.model.calibrated_on(xs + ys, [1.0] * len(xs) + [0.0] * len(ys)), plain.ss(xs)
    with assuming_no(CapabilityError, *UNFIT):
        ours, theirs = (model.ll(s, model.mle(s)) for model in (weighed, plain))
        on.close("the best ll after calibrated_on", ours, "after calibrated", theirs)
        assume(hasattr(plain, "log_evidence"))
        ours, theirs = weighed.log_evidence(s), plain.log_evidence(s)
        on.close("log_evidence after calibrated_on", ours, "after calibrated", theirs)


def _preparing_keeps_items(on: Subject, xs: Xs) -> None:
    ss, items = on.model.ss, prepared(on.model, xs)
    on.same("ss(prepared(xs)[1:])", ss(items[1:]), "ss(xs[1:])", ss(xs[1:]))


def _sums_to_one(on: Subject, theta: object) -> None:
    """Counts may start from 1, with an ``lpr`` that was never meant for 0."""
    assume((support := describe(on.model).support) not in (None, "labels"))
    law, total = _summed(on.model, theta, support)
    error = 1e-4 if support == "counts" else _QUADRATURE_ERROR
    above_0 = total * (1 - law.cdf(np.zeros(1, np.int64), np.zeros(1))[0])
    wrong = abs(total - 1) > error and (support != "counts" or abs(above_0 - 1) > error)
    fail_if(wrong, f"exp(lpr) adds up to {total:.4g} over the {support}; give lpr every term")


def _draws_follow_lpr(on: Subject, theta: object) -> None:
    """Draws from another theta gain too much from a fit; those of another shape miss the cdf."""
    model, support = on.model, describe(on.model).support
    with suppress(CapabilityError, *UNFIT):  # the draws may have no mle, or be no numbers
        draws = model.sample(theta, _DRAWS, np.random.default_rng(0))
        lprs = lprs_of(model, theta, draws)
        if hasattr(model, "mle") and lprs.max() < 60:  # else doubles cannot resolve the density
            best = model.mle(s := model.ss(draws))
            gain = model.ll(s, best) - model.ll(s, theta)
            fail_if(gain > model.dof + _CHANCE_GAIN, f"the draws are far likelier at {best!r}")
        values, counts = np.unique(reals(draws), return_counts=True)
        assume(support not in ("labels", "angles"))
        law, total = _summed(model, theta, support or ("reals" if (values % 1).any() else "counts"))
        assume((error := abs(total - 1)) < _QUADRATURE_ERROR)
        shares, cdf = counts.cumsum() / _DRAWS, law.cdf(counts * 0, values)
        i = abs(shares - cdf).argmax()
        complaint = f"{shares[i]:.0%} of the draws are {values[i]} or less, not {cdf[i]:.0%}"
        fail_if(abs(shares[i] - cdf[i]) > _CHANCE_GAP + error, complaint)


def _summed(model: Any, theta: object, support: str | None) -> tuple[Distribution, float]:
    """The law of one number and its total, provided that doubles can resolve it.

    A combinator is left out, since it may give the likelihood of a function of its item.
    """
    said, edge = describe(model), math.pi if support == "angles" else math.inf
    assume(not (width_of(model) or composite(model)))

    def lprs(xs: Floats) -> Floats:
        return np.where(abs(xs) < edge, lprs_of(model, theta, xs), -math.inf)

    landmarks = [-math.pi, math.pi] * (support == "angles") + _numbers(model, theta)
    with assuming_no(LimitError):
        if support == "counts":
            return of_counts(tolerant(lprs), landmarks)
        law, total = of_reals(tolerant(lprs), landmarks, said.atoms)
        ends = law.quantile(np.zeros(4, np.int64), np.array([0.002, 0.004, 0.996, 0.998]))
    assume((np.diff(ends) > 1e-13 * abs(ends[1:]) + 1e-25).all() and abs(ends).max() < 1e25)
    return law, total


def _dof_counts_parameters(on: Subject, xs: Xs, ys: Xs, theta: object) -> None:
    """It is at most the count of theta's numbers, and at least that of the ways the mle moves."""
    assume(count := len(_numbers(on.model, theta)))
    model, dof, items = on.model, on.model.dof, xs + ys
    if not isinstance(theta, Mapping):  # which may leave out some keys
        fail_if(count < dof, f"dof is {dof}, but theta has only {counted(count, 'number')}")
    labels = len(describe(model).labels)
    fail_if(0 < labels <= dof, f"dof is {dof}, but {labels} labels have fewer free probabilities")
    assume(count > dof and len(items) > dof + 1)
    with assuming_no(*UNFIT):  # some data has no mle
        s = model.ss(items * _REPEATS)
        centre = np.array(_numbers(model, model.mle(s)))
        moves = [_numbers(model, model.mle(model.add_ss(s, [x]))) for x in items] - centre
        sizes = abs(moves).max(axis=0)
        moving = sizes > 1e-7 * abs(centre).max()
        lengths = np.linalg.svd(moves[:, moving] / sizes[moving], compute_uv=False)
    ways = int((lengths > lengths.max(initial=0) / 10).sum())
    fail_if(ways > dof, f"dof is {dof}, but the mle moves in {ways} independent ways")


def _numbers(model: Any, theta: object) -> list[float]:
    with suppress(TypeError, ValueError):  # theta is not made of numbers
        return list(describe(model).numbers(theta).values())
    return []


class Law(NamedTuple):
    name: str
    needs: str
    """The member that a model must have for the law to apply."""
    check: Callable[..., None]
    """Its parameters after the first are drawn, each by its name."""
    slow: bool = False
    """Whether it is tried on only a few examples, and its failure is not shrunk."""


LAWS = (
    Law("ll is the sum of lpr", "ll", _ll_sums),
    Law("add agrees with ss", "add_ss", _add_agrees),
    Law("remove undoes add", "remove_ss", _remove_undoes),
    Law("merge is associative", "merge_ss", _merge_associates),
    Law("merge agrees with add", "merge_ss", _merge_agrees),
    Law("no theta beats the mle", "mle", _mle_is_best),
    Law("whole-number weights equal repeats", "weighted_ss", _weights_repeat),
    Law("lprs agrees with lpr", "lprs", _lprs_agree),
    Law("samples are possible and reproducible", "sample", _samples_are_possible),
    Law("samples follow lpr", "sample", _draws_follow_lpr, slow=True),
    Law("the probabilities sum to 1", "description", _sums_to_one, slow=True),
    Law("dof counts the free parameters", "mle", _dof_counts_parameters),
    Law("a message is no shorter than its data", "message_length", _message_covers_data),
    Law("calibration leaves ll unchanged", "calibrated", _calibration_keeps_ll),
    Law("a skipped item changes nothing", "present", _skipped_change_nothing),
    Law("scaling by a whole number repeats the items", "scale_ss", _scaling_repeats),
    Law("scaling multiplies ll", "scale_ss", _scaling_multiplies_ll),
    Law("no data has an evidence of 1", "log_evidence", _no_data_is_certain),
    Law("no item is likelier than at its own mle", "log_evidence", _evidence_is_an_average),
    Law("the posterior mean rules nothing out", "posterior_mean", _posterior_rules_nothing_out),
    Law("centring changes the prior alone", "centred_on", _centring_keeps_ll),
    Law("a stack agrees with the statistic", "stack", _stack_agrees),
    Law("a description fits the model", "description", _description_holds),
    Law("the described distribution is that of lpr", "description", _distribution_is_lpr),
    Law("the bell is lpr", "bell", _bell_is_lpr),
    Law("the parts add up to the whole", "shares", _parts_add_up),
    Law("calibration heeds weights", "calibrated_on", _calibration_weighs),
    Law("preparing a batch changes no item", "prepared", _preparing_keeps_items),
)
