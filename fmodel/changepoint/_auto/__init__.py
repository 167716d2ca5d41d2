"""Change points with no settings. ``_account`` has the method in outline."""

from fmodel.changepoint._auto._auto import auto_segment
from fmodel.changepoint._auto._result import AutoSegmentation

__all__ = ["AutoSegmentation", "auto_segment"]
