"""Change points: where a series is best cut into segments, for any model type."""

from fmodel.changepoint._partition import optimal_partition
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._segment import segment

__all__ = ["Segment", "Segmentation", "optimal_partition", "segment"]
