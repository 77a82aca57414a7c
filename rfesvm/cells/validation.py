"""Former location of these names."""

from rfesvm.cells.columns import MIN_ROWS, check_new_columns

__all__ = ["MIN_ROWS", "check_new_columns"]
