"""The posterior predictive density of many items at once."""

import numpy as np

from fmodel._engine._float_form import EVIDENCE
from fmodel._engine._stack import float_form
from fmodel._engine._states import costs_of, item_states, merged
from fmodel.core import Batch, Floats, ItemError, ModelType, S, Theta, X, bayesian
from fmodel.core._batches import as_items

_CELLS = 2**20  # of the states that are held at a time


def log_predictive(model: ModelType[X, Theta, S], s: S, xs: Batch[X]) -> Floats:
    """For each item, ``log_evidence(add_ss(s, [x])) - log_evidence(s)``."""
    log_evidence, items = bayesian(model).log_evidence, as_items(xs)
    found, start, step = np.empty(len(items)), 0, 256
    while start < len(items):
        some = items[start : start + step]
        try:
            form = float_form(model, some)
            if form is None or not (form.has(EVIDENCE) and form.resumable):
                model.ss(some)  # so that a bad item is named by its place
                after = [log_evidence(model.add_ss(s, some[i : i + 1])) for i in range(len(some))]
                found[start : start + step] = np.subtract(after, log_evidence(s))
            else:
                state = form.state(s)[:, None]
                costs = costs_of(form, merged(form, state, item_states(form)), EVIDENCE)
                gain = costs_of(form, state, EVIDENCE) - costs
                found[start : start + step] = gain + form.log_bases()
        except ItemError as error:
            raise error.at(start + error.index) from None
        start, step = start + step, step if form is None else max(_CELLS // form.width, 1)
    return found
