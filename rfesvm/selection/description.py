"""Records of what a fit did, in JSON types."""

from dataclasses import dataclass
from typing import Literal

from rfesvm.formatting import format_count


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
    chosen_by : {"score", "prior"}, default=None
        "prior" if the scores and the cost of each feature alone would have chosen another size.
        None in the runs of earlier releases.
    """

    sizes: list[int]
    scores: list[float]
    standard_errors: list[float]
    smoothed_scores: list[float]
    chosen_size: int
    metric: str
    chosen_by: Literal["score", "prior"] | None = None

    def describe_choice(self) -> str:
        """Return one sentence on what chose the size."""
        size = format_count(self.chosen_size, "feature")
        return {
            "score": f"This curve chose {size}, at a small cost for each doubling of the size.",
            "prior": "This curve alone would choose fewer features, but it is uncertain, and a "
            f"prior against short lists raised the size to {size}.",
            None: f"This curve and a prior on the size chose {size}.",
        }[self.chosen_by]
