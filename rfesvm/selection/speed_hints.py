"""Moved to `strategy`."""

from rfesvm.selection.strategy import list_speed_hints

__all__ = ["list_speed_hints"]
