"""Learners that fold over data: incrementally, through a window, or in parallel."""

from fmodel.stream._parallel import parallel_ss, require_several as require_several
from fmodel.stream._scans import inc_learn, rolling, scan_ss

__all__ = ["inc_learn", "parallel_ss", "rolling", "scan_ss"]
