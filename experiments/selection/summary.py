"""Tables of the selection benchmark. `scores` has one row per method, data set and split."""

import pandas as pd
from numpy.typing import ArrayLike

from experiments.selection.methods import DEFAULT, LASSO
from experiments.studies.tables import format_mean_and_error

Rows = list[dict[str, object]]


def format_difference(differences: ArrayLike) -> str:
    """Format the mean of paired differences with its standard error."""
    return format_mean_and_error(differences, sign="+z").replace("-", "−")


def _average_splits(scores: pd.DataFrame, column: str, statistic: str = "mean") -> pd.DataFrame:
    return scores.pivot_table(column, "dataset", "method", statistic, sort=False)


def summarize_methods(scores: pd.DataFrame) -> Rows:
    """One row per method, paired with LASSO over the data sets."""
    sizes = _average_splits(scores, "size", "median").median()
    rows: Rows = [{"Method": method} for method in sizes.index]
    for heading, column in (("AUC", "auc"), ("Balanced accuracy", "balanced_accuracy")):
        means = _average_splits(scores, column)
        for row, method in zip(rows, sizes.index, strict=True):
            row[heading] = f"{means[method].mean():.3f}"
            difference = format_difference(means[method] - means[LASSO])
            row[f"{heading} − LASSO's"] = "" if method == LASSO else difference
    return [row | {"Median size": f"{size:,.0f}"} for row, size in zip(rows, sizes, strict=True)]


def summarize_datasets(scores: pd.DataFrame) -> Rows:
    """One row per data set with each method's AUC, from rfesvm's largest loss to LASSO."""
    means = _average_splits(scores, "auc")
    means = means.loc[(means[DEFAULT] - means[LASSO]).sort_values().index]
    return [{"Data": name, **row.map("{:.3f}".format)} for name, row in means.iterrows()]


def summarize_designs(scores: pd.DataFrame) -> Rows:
    """One row per generated design, paired with LASSO over the seeds."""
    rows: Rows = []
    for name, design in scores.groupby("dataset", sort=False):
        auc = design.pivot_table("auc", "split", "method", sort=False)
        default = design[design["method"] == DEFAULT]
        rows.append(
            {
                "Design": name,
                **auc.mean().map("{:.3f}".format),
                "rfesvm − LASSO": format_difference(auc[DEFAULT] - auc[LASSO]),
                "Median size": f"{default['size'].median():.0f}",
                "Informative": f"{default['informative_fraction'].mean():.0%}",
            }
        )
    return rows
