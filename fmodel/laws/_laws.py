"""The laws. Each draws what it needs, and yields a complaint if the model breaks it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import UNFIT, stack
from fmodel.core import (
    CapabilityError,
    Criterion,
    DataError,
    Evidence,
    Mml,
    calibrate,
    describe,
    prepared,
    probabilities_of,
)
from fmodel.core._batches import each
from fmodel.laws._compare import Complaints, Subject, Xs, same
from fmodel.laws._distribution import dof_counts_parameters, draws_follow_lpr, sums_to_one

_INTEGRATION_ERROR = 1e-3  # nats, for an evidence that has no closed form
_STACK_ERROR = 1e-4  # relative; a float form works in doubles, on data that may be wild


def _ll_sums(on: Subject, xs: Xs, theta: object) -> Complaints:
    lprs = [on.model.lpr(theta, x) for x in xs]
    total = -math.inf if -math.inf in lprs else sum(lprs)
    ll = on.model.ll(on.model.ss(xs), theta)
    yield from on.close("ll(ss(xs), theta)", ll, "the sum of lpr", total, sum(map(abs, lprs)))


def _add_agrees(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    s = on.model.ss(xs)
    added = on.model.add_ss(s, ys)
    yield from on.same("add_ss(ss(xs), ys)", added, "ss(xs + ys)", on.model.ss(xs + ys))
    yield from on.same("add_ss changed its argument to s", s, "ss(xs)", on.model.ss(xs))


def _remove_undoes(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    ss, add_ss, remove_ss = on.model.ss, on.model.add_ss, on.model.remove_ss
    s = add_ss(ss(xs), ys)
    yield from on.same("remove_ss(add_ss(ss(xs), ys), ys)", remove_ss(s, ys), "ss(xs)", ss(xs))
    yield from on.same("remove_ss changed its argument to s", s, "it was", add_ss(ss(xs), ys))


def _merge_agrees(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    ss = on.model.ss
    merged, added = on.model.merge_ss(ss(xs), ss(ys)), on.model.add_ss(ss(xs), ys)
    yield from on.same("merge_ss(ss(xs), ss(ys))", merged, "add_ss(ss(xs), ys)", added)


def _merge_associates(on: Subject, xs: Xs, ys: Xs, zs: Xs) -> Complaints:
    merge, (a, b, c) = on.model.merge_ss, map(on.model.ss, (xs, ys, zs))
    yield from on.same("(xs ys) zs", merge(merge(a, b), c), "xs (ys zs)", merge(a, merge(b, c)))


def _mle_is_best(on: Subject, xs: Xs, ys: Xs, theta: object) -> Complaints:
    """The rivals are a drawn theta, and the estimate from more data, which lies close by."""
    model, s = on.model, on.model.ss(xs)
    distinct = {repr(x + 0 if isinstance(x, float) else x) for x in xs}  # -0.0 is 0.0
    if same(s, model.ss([]), 0) or len(distinct) < min(getattr(model, "dof", 0), 2):
        return  # one value fixes no spread, and may have no mle
    try:
        best, nearby = model.mle(s), model.mle(model.ss(xs + ys))
    except DataError:  # some data has no mle, such as a singular design
        return
    for rival in (theta, nearby):
        at = f"ll at {rival!r}", model.ll(s, rival)
        yield from on.at_most(*at, f"ll at the mle, {best!r},", model.ll(s, best))


def _weights_repeat(on: Subject, weighted: list[tuple[object, int]]) -> Complaints:
    s = on.model.weighted_ss([x for x, _ in weighted], [float(count) for _, count in weighted])
    repeats = on.model.ss([x for x, count in weighted for _ in range(count)])
    yield from on.same("weighted_ss", s, "ss of the repeats", repeats)


def _lprs_agree(on: Subject, xs: Xs, theta: object) -> Complaints:
    lprs = on.model.lprs(theta, xs)
    yield from on.same("the shape of lprs", np.shape(lprs), "the batch's", (len(xs),))
    for x, lpr in zip(xs, lprs, strict=True):
        yield from on.close(f"lprs at {x!r}", float(lpr), "lpr", on.model.lpr(theta, x))


def _samples_are_possible(on: Subject, theta: object) -> Complaints:
    try:
        first, again = (
            list(each(on.model.sample(theta, 5, np.random.default_rng(0)))) for _ in range(2)
        )
    except CapabilityError:  # a combinator over a part that cannot sample
        return
    yield from on.same("the number of draws", len(first), "size", 5)
    yield from on.same("a sample", first, "another from the same seed", again)
    for x in first:
        if not on.model.lpr(theta, x) > -math.inf:
            yield f"the draw {x!r} has no probability"


def _message_covers_data(on: Subject, xs: Xs) -> Complaints:
    model = calibrate(on.model, xs)
    s = model.ss(xs)
    try:
        if same(s, model.ss([]), 0) or not hasattr(model, "mle"):
            return
        cost, length = -model.ll(s, model.mle(s)), model.message_length(s)
    except (CapabilityError, ArithmeticError, ValueError):  # some data has no mle
        return
    yield from on.at_most("-ll at the mle", cost, "message_length", length)


def _calibration_keeps_ll(on: Subject, xs: Xs, ys: Xs, theta: object) -> Complaints:
    calibrated, model = on.model.calibrated(xs + ys), on.model
    after, before = calibrated.ll(calibrated.ss(xs), theta), model.ll(model.ss(xs), theta)
    yield from on.close("the calibrated ll", after, "ll", before)


def _skipped_change_nothing(on: Subject, xs: Xs) -> Complaints:
    kept = [x for x, present in zip(xs, on.model.present(xs), strict=True) if present]
    yield from on.same("ss(xs)", on.model.ss(xs), "ss of those present", on.model.ss(kept))


def _scaling_repeats(on: Subject, xs: Xs) -> Complaints:
    for times in (0, 1, 3):
        scaled = on.model.scale_ss(on.model.ss(xs), float(times))
        repeats = on.model.ss(xs * times)
        yield from on.same(f"scale_ss(ss(xs), {times})", scaled, f"ss(xs * {times})", repeats)


def _scaling_multiplies_ll(on: Subject, xs: Xs, theta: object) -> Complaints:
    s, size = on.model.ss(xs), sum(abs(on.model.lpr(theta, x)) for x in xs)
    scaled, ll = on.model.ll(on.model.scale_ss(s, 0.3), theta), on.model.ll(s, theta)
    yield from on.close("ll(scale_ss(ss(xs), 0.3), theta)", scaled, "0.3 * ll", 0.3 * ll, size)


def _with_prior(on: Subject, xs: Xs) -> Any:
    """The model calibrated on the items, or None if they are too few to fix a prior."""
    if same(on.model.ss(xs), on.model.ss([]), 0):
        return None
    try:
        model = calibrate(on.model, xs)
        model.log_evidence(model.ss(xs))
    except (CapabilityError, ArithmeticError, ValueError):  # only missing values, or only ties
        return None
    return model


def _no_data_is_certain(on: Subject, xs: Xs) -> Complaints:
    if (model := _with_prior(on, xs)) is not None:
        yield from on.close("log_evidence(ss([]))", model.log_evidence(model.ss([])), "ln 1", 0.0)


def _evidence_is_an_average(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    """The predictive density of ``ys`` averages their likelihood. Searches prune with this."""
    model = _with_prior(on, xs + ys)
    if model is None or not hasattr(model, "mle"):
        return
    try:
        best = model.ll(model.ss(ys), model.mle(model.ss(ys)))
    except (ArithmeticError, ValueError):  # some data has no mle
        return
    after, before = model.log_evidence(model.ss(xs + ys)), model.log_evidence(model.ss(xs))
    most = before + best + _INTEGRATION_ERROR
    yield from on.at_most(
        "log_evidence of xs + ys", after, "that of xs, plus the best ll of ys", most
    )


def _posterior_rules_nothing_out(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    if (model := _with_prior(on, xs + ys)) is None:
        return
    try:
        theta = model.posterior_mean(model.ss(xs))
    except CapabilityError:
        return
    for y in ys:
        if not model.lpr(theta, y) > -math.inf:
            yield f"the posterior mean of xs, {theta!r}, gives {y!r} no probability"


def _centring_keeps_ll(on: Subject, xs: Xs, ys: Xs, theta: object) -> Complaints:
    if (model := _with_prior(on, xs + ys)) is None:
        return
    try:
        centred = model.centred_on(model.ss(xs))
    except CapabilityError:
        return
    s = model.ss(ys)
    yield from on.same("the centred model's ss(ys)", centred.ss(ys), "ss(ys)", s)
    yield from on.close("the centred model's ll", centred.ll(s, theta), "ll", model.ll(s, theta))


def _stack_agrees(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    """Floats are held to the exact statistic only as far as rounding allows."""
    if not (items := xs + ys) or (model := _calibrated(on, items)) is None:
        return
    entry, s = stack(items, model).running()[-1:], model.ss(items)
    try:
        best = model.ll(s, theta := model.mle(s))
    except UNFIT:
        return
    criteria: dict[str, tuple[Criterion | None, Callable[[], float]]] = {
        "-ll at the mle": (None, lambda: -best)
    }
    if hasattr(model, "log_evidence"):
        criteria["-log_evidence"] = Evidence(), lambda: -model.log_evidence(s)
    if hasattr(model, "message_length"):
        criteria["message_length"] = Mml(), lambda: model.message_length(s)
    size, rough = sum(abs(model.lpr(theta, x)) for x in items), Subject(model, _STACK_ERROR)
    for name, (criterion, exact) in criteria.items():
        with suppress(CapabilityError):  # a part saw no items, and so has no prior
            if math.isfinite(cost := exact()):
                found = float(entry.costs(criterion)[0])
                yield from rough.close("the stack's cost", found, name, cost, size + len(items))
    if math.isfinite(best):
        own = model.ll(s, entry.thetas()[0])
        yield from rough.close(
            "ll at the stack's theta", own, "at the mle", best, size + len(items)
        )


def _calibrated(on: Subject, xs: Xs) -> Any:
    with suppress(*UNFIT):
        return calibrate(on.model, xs)
    return None


def _description_holds(on: Subject, xs: Xs, theta: object) -> Complaints:
    said = describe(on.model)
    numbers = said.numbers(theta)
    again = said.numbers(said.with_numbers(theta, list(numbers.values())))
    for name, number in numbers.items():
        yield from on.close(f"{name} after with_numbers", again.get(name, math.nan), name, number)
    if said.labels:
        total = float(probabilities_of(on.model, [theta]).sum())
        yield from Subject(on.model, 1e-6).close("the labels' probability", total, "all", 1.0)


def _parts_add_up(on: Subject, xs: Xs, theta: object) -> Complaints:
    model, s = on.model, on.model.ss(xs)
    statistics = [
        part.ss(own.items) for part, own in zip(model.parts, model.shares(xs), strict=True)
    ]
    yield from on.same("join_ss of the parts'", model.join_ss(statistics), "ss(xs)", s)
    yield from on.same("split_ss(ss(xs))", list(model.split_ss(s)), "the parts'", statistics)
    triples = zip(model.parts, statistics, model.split_theta(theta), strict=True)
    lls = [part.ll(own, t) for part, own, t in triples]
    total, size = -math.inf if -math.inf in lls else sum(lls), sum(map(abs, lls))
    yield from on.close("the sum of the parts' ll", total, "ll", model.ll(s, theta), size)
    again = model.with_parts(model.parts).ll(s, model.join_theta(model.split_theta(theta)))
    yield from on.close("ll after with_parts and join_theta", again, "ll", total, size)


def _calibration_weighs(on: Subject, xs: Xs, ys: Xs) -> Complaints:
    """An item of no weight has no say, and weights of 1 are no weights."""
    if (plain := _calibrated(on, xs)) is None or same(s := plain.ss(xs), plain.ss([]), 0):
        return
    weighed = on.model.calibrated_on(xs + ys, [1.0] * len(xs) + [0.0] * len(ys))
    with suppress(CapabilityError, *UNFIT):
        ours, theirs = (model.ll(s, model.mle(s)) for model in (weighed, plain))
        yield from on.close("the best ll after calibrated_on", ours, "after calibrated", theirs)
        ours, theirs = (
            model.log_evidence(s) if hasattr(model, "log_evidence") else 0.0
            for model in (weighed, plain)
        )
        yield from on.close("log_evidence after calibrated_on", ours, "after calibrated", theirs)


def _preparing_keeps_items(on: Subject, xs: Xs) -> Complaints:
    items = prepared(on.model, xs)
    yield from on.same(
        "ss(prepared(xs)[1:])", on.model.ss(items[1:]), "ss(xs[1:])", on.model.ss(xs[1:])
    )


class Law(NamedTuple):
    name: str
    needs: str
    """The member that a model must have for the law to apply."""
    check: Callable[..., Complaints]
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
    Law("samples follow lpr", "sample", draws_follow_lpr, slow=True),
    Law("the probabilities sum to 1", "description", sums_to_one, slow=True),
    Law("dof counts the free parameters", "mle", dof_counts_parameters),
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
    Law("the parts add up to the whole", "shares", _parts_add_up),
    Law("calibration heeds weights", "calibrated_on", _calibration_weighs),
    Law("preparing a batch changes no item", "prepared", _preparing_keeps_items),
)
