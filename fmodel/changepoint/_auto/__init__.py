"""Change points with no settings.

Each value is weighted by the local noise, and spikes are set aside (``_noise``). Searches propose
levels and lines at many penalties (``_lines``), and BIC with autoregressive noise chooses among
them (``_criterion``). A season is a function of the calendar or of a period (``_time``). It is
fitted along with the changes, and kept if the criterion gains (``_seasons``). If a random walk fits
better, only its very large steps are tested, and straight lines describe the rest (``_wandering``).
"""

from fmodel.changepoint._auto._auto import auto_segment
from fmodel.changepoint._auto._result import AutoSegmentation

__all__ = ["AutoSegmentation", "auto_segment"]
