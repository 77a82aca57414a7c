"""Read data files: a file into a table, and a table into features, a label and groups."""

from rfesvm.data.cohort import Cohort, load_cohort
from rfesvm.data.dataset import Dataset
from rfesvm.data.load import load_dataset
from rfesvm.data.read import read_table

__all__ = ["Cohort", "Dataset", "load_cohort", "load_dataset", "read_table"]
