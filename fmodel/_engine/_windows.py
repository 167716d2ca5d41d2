"""Windows and fading over all the entries of a stack at once, by merges alone.

The entries are cut into runs such that a window is the end of one run and the start of the next. So
it is the merge of a backward scan and a forward scan, and it never holds an entry that has left it.
"""

import numpy as np

from fmodel._engine._layouts import Entries, Layout
from fmodel._engine._states import CACHED
from fmodel.core import Floats, Ints, S, Theta


def counted_windows(layout: Layout[Theta, S], entries: Entries, window: int) -> Entries:
    """The merge of each ``window`` consecutive entries."""
    width, count = len(entries), max(entries.shape[1] - window + 1, 0)
    found = np.empty((width, count), entries.dtype)
    step = window * max(CACHED // (width * window), 4)
    for start in range(0, count, step):
        size = min(step, count - start)
        length = (size + 2 * window - 2) // window * window
        some = entries[:, start : start + length]
        padding = layout.nothing.repeat(length - some.shape[1], axis=1)
        runs = np.concatenate([some, padding], axis=1).reshape(width, -1, window)
        heads, tails = layout.scanned(runs), layout.scanned(runs[..., ::-1])[..., ::-1]
        heads[..., -1] = layout.nothing  # a window that is one whole run is its tail alone
        found[:, start : start + size] = layout.merged(
            tails.reshape(width, -1)[:, :size], heads.reshape(width, -1)[:, window - 1 :][:, :size]
        )
    return found


def ragged_windows(layout: Layout[Theta, S], entries: Entries, firsts: Ints) -> Entries:
    """The merge of the entries from ``firsts[i]`` to ``i``, for each i. The firsts ascend."""
    size = len(firsts)
    following, cuts = np.bincount(firsts, minlength=size).cumsum(), [0]
    while cuts[-1] < size:  # a run ends where the windows no longer reach its first entry
        cuts.append(following.item(cuts[-1]))
    starts, lengths = np.array(cuts[:-1], np.int64), np.diff(cuts)
    heads = _scanned_runs(layout, entries, starts, lengths, 1)
    tails = _scanned_runs(layout, entries, starts + lengths - 1, lengths, -1).take(firsts, axis=1)
    tails[:, firsts == starts.repeat(lengths)] = layout.nothing
    return layout.merged(tails, heads)


def _scanned_runs(
    layout: Layout[Theta, S], entries: Entries, starts: Ints, lengths: Ints, direction: int
) -> Entries:
    """Runs of much the same length are scanned together, each padded to the longest."""
    size, classes = entries.shape[1], np.frexp(lengths)[1]
    found = np.empty((len(entries), size + 1), entries.dtype)  # the last column takes the padding
    for alike in (np.flatnonzero(classes == own) for own in np.unique(classes)):
        steps = np.arange(lengths[alike].max())
        for some in np.array_split(alike, min(len(alike), 1 + len(alike) * len(steps) // CACHED)):
            places = starts[some, None] + direction * steps
            scans = layout.scanned(entries.take(places, axis=1, mode="clip"))
            found[:, np.where(steps < lengths[some, None], places, size)] = scans
    return found[:, :size]


def faded(layout: Layout[Theta, S], entries: Entries, decays: Floats) -> Entries:
    """Entry i is merged with all before it, scaled by ``decays[i]``: a scan of scans of pairs."""
    if (count := entries.shape[1]) <= 1:
        return entries

    def after(earlier: Entries, later: slice) -> Entries:
        return layout.merged(
            layout.scaled(earlier, decays[later]), entries[:, later], steadily=True
        )

    found, odd, even = entries.copy(), slice(1, None, 2), slice(2, None, 2)
    pairs = after(entries[:, : count - 1 : 2], odd)
    found[:, odd] = faded(layout, pairs, decays[: count - 1 : 2] * decays[odd])
    found[:, even] = after(found[:, 1 : count - 1 : 2], even)
    return found
