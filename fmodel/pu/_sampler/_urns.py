"""Compiled: the prior on literals, as Pólya urns, so that rules resemble each other."""

import math

from fmodel._engine.kernels import helper
from fmodel.core import Floats, Ints
from fmodel.pu._sampler._random import below, pick, uniform
from fmodel.pu._sampler._state import Status, Urns

_NEGLIGIBLE = 30.0  # nats below the best literal, past which odds are taken as 0


@helper
def use_literal(urns: Urns, literal: int, times: float) -> None:
    """Put a literal's balls into the urns, or take them out."""
    form = urns.forms[urns.form_of[literal]]
    urns.columns[form.column] += times
    urns.uses[form.tag] += times
    urns.uses[form.domain] += times


@helper
def draw_literal(status: Status, urns: Urns) -> int:
    """A literal from the urns, or -1 for one of the sets of values that the search leaves out."""
    column = pick(status, urns.columns)
    left = uniform(status)
    for f in range(urns.first_form[column], urns.first_form[column + 1]):
        form = urns.forms[f]
        left -= (form.weight + urns.uses[form.tag]) / urns.uses[form.domain]
        if left < 0:
            return form.first + below(status, form.stop - form.first)
    return -1


@helper
def weigh_literals(urns: Urns, spans: Ints, gains: Floats, beta: float, odds: Floats) -> float:
    """Set ``odds`` in proportion to prior × likelihood. Returns the log of those products' sum."""
    top, total, balls = -math.inf, 0.0, 0.0
    for i in range(len(odds)):
        gain = gains[spans[i, 1]] - gains[spans[i, 0]] + gains[spans[i, 3]] - gains[spans[i, 2]]
        odds[i] = gain = beta * gain
        top = gain if gain > top else top
    for x in urns.columns:
        balls += x
    last, likelihood = math.inf, 0.0
    for form in urns.forms:
        share = urns.columns[form.column] * (form.weight + urns.uses[form.tag])
        share /= urns.uses[form.domain] * (form.stop - form.first)
        for i in range(form.first, form.stop):
            if odds[i] != last:
                last = odds[i]
                likelihood = math.exp(last - top) if last > top - _NEGLIGIBLE else 0.0
            odds[i] = share * likelihood
            total += share * likelihood
    return top + math.log(total / balls)
