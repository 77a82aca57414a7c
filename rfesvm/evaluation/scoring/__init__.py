"""Metrics, curves and confidence intervals of held-out predictions."""
