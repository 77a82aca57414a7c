"""The metrics that a search can maximize."""
