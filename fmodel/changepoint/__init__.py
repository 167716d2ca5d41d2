"""Change points: where a series is best cut into segments, for any model type."""

from fmodel.changepoint._auto import AutoSegmentation, auto_segment
from fmodel.changepoint._binary import binary_segment
from fmodel.changepoint._intervals import ChangeInterval, change_intervals
from fmodel.changepoint._monitor import Alarm, Monitor, monitor
from fmodel.changepoint._partition import optimal_partition
from fmodel.changepoint._penalty_path import PathStep, penalty_path
from fmodel.changepoint._posterior import ChangePosterior, change_posterior
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._segment import segment

__all__ = [
    "Alarm",
    "AutoSegmentation",
    "ChangeInterval",
    "ChangePosterior",
    "Monitor",
    "PathStep",
    "Segment",
    "Segmentation",
    "auto_segment",
    "binary_segment",
    "change_intervals",
    "change_posterior",
    "monitor",
    "optimal_partition",
    "penalty_path",
    "segment",
]
