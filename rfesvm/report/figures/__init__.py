"""The figures of the reports. Each function returns a `Plot`, or None if it has nothing to show."""
