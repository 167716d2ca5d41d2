"""Learners that fold over data: incrementally, through a window, with fading, or in parallel."""

from fmodel.stream._parallel import parallel_ss, require_several as require_several
from fmodel.stream._scans import fading, inc_learn, rolling, scan_ss

__all__ = ["fading", "inc_learn", "parallel_ss", "rolling", "scan_ss"]
