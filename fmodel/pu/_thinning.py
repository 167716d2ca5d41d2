"""What a rule set keeps of the posterior and of the table, so that it stays small when stored."""

from collections.abc import Collection
from functools import cache

import numpy as np

from fmodel._table import Schema
from fmodel.pu._ensemble import Ensemble
from fmodel.pu._posterior import Posterior
from fmodel.pu._tuning import ENSEMBLE_BYTES, ENSEMBLE_LISTS, LEVEL_BYTES

_STORED_EXTRA = 30  # bytes that a stored condition may take beyond its repr


def ensemble_of(found: Posterior, factor: float) -> Ensemble:
    """Evenly spaced draws, as many as fit."""
    condition = cache(found.catalogue.condition)

    def sample(size: int) -> Ensemble:
        chosen = np.searchsorted(found.weights.cumsum(), (np.arange(size) + 0.5) / size)
        draws = [found.draws[i] for i in chosen]
        used = sorted({literal for draw in draws for body in draw.coded.bodies for literal in body})
        number = {literal: i for i, literal in enumerate(used)}
        lists = tuple(
            tuple(
                (tuple(number[literal] for literal in body), float(f"{rate:.3g}"))
                for body, rate in zip([*draw.coded.bodies, ()], draw.rates, strict=True)
            )
            for draw in draws
        )
        return Ensemble(tuple(map(condition, used)), lists, factor)

    ensemble = sample(ENSEMBLE_LISTS)
    while len(ensemble.lists) > 1 and _stored_size(ensemble) > ENSEMBLE_BYTES:
        ensemble = sample(2 * len(ensemble.lists) // 3)
    return ensemble


def _stored_size(ensemble: Ensemble) -> int:
    conditions = sum(_STORED_EXTRA + _bytes(condition) for condition in ensemble.conditions)
    return conditions + _bytes(ensemble.lists)


def schema_for(schema: Schema, in_rules: Collection[str], in_lists: Collection[str]) -> Schema:
    """Keep the levels, which serve to warn of unseen ones, of as many used columns as fit."""
    used = (f for f in schema.features if f.name in in_rules or f.name in in_lists)
    kept, left = set(), LEVEL_BYTES
    for feature in sorted(used, key=lambda f: (f.name not in in_rules, len(f.levels))):
        if len(feature.levels) < left and (size := _bytes(feature.levels)) <= left:
            kept.add(feature.name)
            left -= size
    return schema.keeping(kept)


def _bytes(value: object) -> int:
    """About the length of a value as JSON, which spells out what is not ASCII."""
    text = repr(value)
    return len(text) + 4 * (len(text.encode(errors="replace")) - len(text))
