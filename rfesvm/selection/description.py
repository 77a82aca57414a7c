"""Records of what a fit did, in JSON types. This module imports only the standard library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchDescription:
    """The procedure that selected the features.

    Parameters
    ----------
    strategy : str
        The strategy's name.
    metric : str
        The display name of the metric that the search maximized.
    cross_validation : str
        A noun phrase for the cross-validation that scored each subset.
    sentences : list of str
        The methods text. "[@key]" cites a reference.
    inner_folds : int, default=None
        With ``size="cv"``, the number of inner folds.
    inner_metric : str, default=None
        With ``size="cv"``, the display name of the metric that chose the size.
    """

    strategy: str
    metric: str
    cross_validation: str
    sentences: list[str]
    inner_folds: int | None = None
    inner_metric: str | None = None


@dataclass(frozen=True)
class SizeCurve:
    """The inner cross-validation's held-out score at each subset size.

    Parameters
    ----------
    sizes : list of int
        The sizes that were compared, in ascending order.
    scores, standard_errors : list of float
        The score of the pooled held-out predictions, and its standard error.
    smoothed_scores : list of float
        The scores after smoothing over the sizes.
    chosen_size : int
        The size of the selected subset.
    metric : str
        The metric's display name.
    """

    sizes: list[int]
    scores: list[float]
    standard_errors: list[float]
    smoothed_scores: list[float]
    chosen_size: int
    metric: str


def format_feature_count(count: int) -> str:
    return f"{count:,} feature{'' if count == 1 else 's'}"
