"""Tables of the selection benchmark. `scores` has one row per method, data set and split."""

import pandas as pd
from numpy.typing import ArrayLike

from experiments.selection.methods import DEFAULT, LASSO
from experiments.studies.tables import format_mean_and_error

Rows = list[dict[str, object]]
METRIC_HEADINGS = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy", "r2": "R²"}


def format_difference(differences: ArrayLike) -> str:
    """Format the mean of paired differences with its standard error."""
    return format_mean_and_error(differences, sign="+z").replace("-", "−")


def _average_splits(scores: pd.DataFrame, column: str, statistic: str = "mean") -> pd.DataFrame:
    return scores.pivot_table(column, "dataset", "method", statistic, sort=False)


def summarize_methods(scores: pd.DataFrame) -> Rows:
    """One row per method, with its first metric's paired difference from the second method."""
    sizes = _average_splits(scores, "size", "median").median()
    means = {
        heading: _average_splits(scores, column)
        for column, heading in METRIC_HEADINGS.items()
        if column in scores
    }
    primary, reference = next(iter(means.values())), sizes.index[1]
    return [
        {
            "Method": method,
            **{heading: f"{table[method].mean():.3f}" for heading, table in means.items()},
            "Difference": (method != reference)
            * format_difference(primary[method] - primary[reference]),
            "Median size": f"{size:,.0f}",
        }
        for method, size in sizes.items()
    ]


def summarize_datasets(scores: pd.DataFrame) -> Rows:
    """One row per data set with each method's first metric, from rfesvm's largest loss."""
    means = _average_splits(scores, next(name for name in METRIC_HEADINGS if name in scores))
    means = means.loc[(means[DEFAULT] - means.iloc[:, 1]).sort_values().index]
    return [{"Data": name, **row.map("{:.3f}".format)} for name, row in means.iterrows()]


def summarize_designs(scores: pd.DataFrame) -> Rows:
    """One row per generated design, averaged over the seeds."""
    rows: Rows = []
    for name, design in scores.groupby("dataset", sort=False):
        auc = design.pivot_table("auc", "split", "method", sort=False)
        default = design[design["method"] == DEFAULT]
        rows.append(
            {
                "Design": name,
                **auc.filter([DEFAULT, LASSO, "RFECV"]).mean().map("{:.3f}".format),
                "Median size": f"{default['size'].median():.0f}",
                "Informative": f"{default['informative_fraction'].mean():.0%}",
            }
        )
    return rows
