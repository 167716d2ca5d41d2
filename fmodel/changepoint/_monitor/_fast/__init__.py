"""The plain algorithm's alarms, found sooner.

Floating point serves only as a *screen*: it passes over the items that are far from an alarm. The
exact statistic decides on the others, and is what a monitor keeps. So the alarms are the same
whichever screen a batch's size selects: plain floats for a few items, NumPy, or a kernel.
"""

from fmodel.changepoint._monitor._fast._arrays import best_score as best_score
from fmodel.changepoint._monitor._fast._batches import read as read
from fmodel.changepoint._monitor._fast._singles import (
    MOST_PENDING as MOST_PENDING,
    Sketch as Sketch,
    few_numbers as few_numbers,
    settled as settled,
    sketch_of as sketch_of,
    sketched as sketched,
)
