"""Moved to `training_data`."""

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget
from rfesvm.selection import training_data
from rfesvm.selection.training_data import sort_by_f_score

__all__ = ["compute_f_scores", "sort_by_f_score"]


def compute_f_scores(columns: Floats, starts: Indices, y: Indices) -> Floats:
    return training_data.compute_f_scores(columns, starts, ClassTarget.from_labels(np.asarray(y)))
