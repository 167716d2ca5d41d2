"""The plain algorithm's alarms, found sooner.

Floating point serves only as a *screen*: it passes over the items that are far from an alarm. The
exact statistic decides on the others, and is what a monitor keeps. So the alarms are the same
whichever screen a batch's size selects: plain floats for a few items, NumPy, or a kernel.
"""

from fmodel.changepoint._monitor._fast._arrays import best_score
from fmodel.changepoint._monitor._fast._batches import read
from fmodel.changepoint._monitor._fast._singles import (
    MOST_PENDING,
    Sketch,
    few_numbers,
    settled,
    sketch_of,
    sketched,
)

__all__ = [
    "MOST_PENDING",
    "Sketch",
    "best_score",
    "few_numbers",
    "read",
    "settled",
    "sketch_of",
    "sketched",
]
