"""Alarms on a live stream. Read ``_plain`` first: ``_fast`` only finds its alarms sooner."""

from fmodel.changepoint._monitor._monitor import Monitor, monitor
from fmodel.changepoint._monitor._plain import Alarm

__all__ = ["Alarm", "Monitor", "monitor"]
