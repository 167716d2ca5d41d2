"""Making the share of a batch that one part sees, and finding it again in a prepared batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fmodel.core import Bools, Share, X
from fmodel.core._batches import Items, Prepared, as_items, take


def share_of(items: Items[X], kept: Bools, column: str | None = None) -> Share:
    if kept.all():
        return Share(items, None, column)
    positions = np.flatnonzero(kept)
    return Share(take(items, positions), positions, column)


def recalled(some: Prepared[X]) -> list[Share]:
    """The shares of some items of a prepared batch, from those of the whole."""
    shares: Sequence[Share] = some.reading
    return [_within(share, some) for share in shares]


def _within(share: Share, some: Prepared[Any]) -> Share:
    items, where = as_items(share.items), some.where
    if share.positions is None:
        own = items[where] if isinstance(where, slice) else take(items, where)
        return Share(own, None, share.column)
    wanted = np.arange(where.start, where.stop, where.step) if isinstance(where, slice) else where
    places = share.positions.searchsorted(wanted)
    held = np.flatnonzero(share.positions.searchsorted(wanted, "right") > places)
    return Share(take(items, places[held]), held, share.column)
