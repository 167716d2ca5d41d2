"""Change points with no settings."""

from fmodel.changepoint._auto._auto import AutoSegmentation, auto_segment

__all__ = ["AutoSegmentation", "auto_segment"]
