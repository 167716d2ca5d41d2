"""Alarms on a live stream. Read ``_plain`` first: the screens only find its alarms sooner."""

from fmodel.changepoint._monitor._monitor import Monitor, monitor
from fmodel.changepoint._monitor._plain import Alarm

__all__ = ["Alarm", "Monitor", "monitor"]
