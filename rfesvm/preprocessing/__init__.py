"""Imputation, encoding, scaling, harmonization and confound removal."""

from rfesvm.preprocessing.positive_class import get_default_positive_class, is_control_class

__all__ = ["get_default_positive_class", "is_control_class"]
