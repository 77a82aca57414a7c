"""The typed results of an evaluation. Nested records are plain, JSON-compatible dicts."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd

# The keys are attributes of `Performance` and keys of its `intervals`, in display order.
METRIC_LABELS = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "positive_predictive_value": "positive predictive value",
    "negative_predictive_value": "negative predictive value",
    "matthews_corrcoef": "MCC",
    "roc_auc": "AUC",
}


# The column of the predictions table that exists only when duplicate rows were found.
DUPLICATE_COLUMN = "duplicate_group"


class RocCurve(TypedDict):
    """The ROC curve of the class `name`."""

    name: str
    fpr: list[float]
    tpr: list[float]


class ProbabilityCurves(TypedDict):
    """The curves of the class `name` against the other classes."""

    name: str
    prevalence: float
    # Calibration plot: one entry per quantile bin of the predicted probability.
    mean_predicted: list[float]
    observed_fraction: list[float]
    observed_intervals: list[list[float]]
    bin_counts: list[int]
    # Precision-recall curve, by increasing recall.
    recall: list[float]
    precision: list[float]
    average_precision: float
    # Decision curve: one entry per threshold probability. Treating no sample has net benefit 0.
    thresholds: list[float]
    net_benefit: list[float]
    net_benefit_treat_all: list[float]


class ProbabilityScores(TypedDict):
    """The quality of predicted probabilities. A reference always predicts the prevalence."""

    brier_score: float
    reference_brier_score: float
    log_loss: float
    reference_log_loss: float
    calibration_slope: float | None  # None beyond two classes, or when it is not identifiable
    curves: list[ProbabilityCurves]  # the positive class; beyond two classes, every class
    method: str


class SubsetScores(TypedDict):
    """The metrics of one site, or of the subjects. An undefined metric is None."""

    n_samples: int  # at subject level, the number of subjects
    class_counts: dict[str, int]
    balanced_accuracy: float | None
    accuracy: float
    sensitivity: float | None
    specificity: float | None
    positive_predictive_value: float | None
    negative_predictive_value: float | None
    matthews_corrcoef: float | None
    roc_auc: float | None
    intervals: dict[str, list[float]]


class SiteEffect(TypedDict):
    """How much of the performance the site explains."""

    predicts_label: bool  # the class prevalence differs between sites, at p < 0.05
    p_value: float
    site_only_balanced_accuracy: float
    # With the classes weighted equally inside each site. None if no site has two classes.
    within_site_balanced_accuracy: float | None
    within_site_interval: list[float] | None
    within_site_chance: float | None
    description: str


class ConfoundEffect(TypedDict):
    """How much of the performance the confounds explain."""

    predicts_label: bool  # at p < 0.05
    p_value: float
    # Among samples with similar confounds. None if those never differ in class.
    matched_balanced_accuracy: float | None
    matched_interval: list[float] | None
    matched_chance: float | None
    description: str


class BaselineScores(TypedDict):
    """A model on the same outer folds. `majority` has only the required keys and `label`."""

    balanced_accuracy: float
    accuracy: float
    label: NotRequired[str]
    description: NotRequired[str]
    interval: NotRequired[list[float]]
    roc_auc: NotRequired[float | None]
    difference: NotRequired[float]  # the evaluated model's balanced accuracy minus the baseline's
    difference_interval: NotRequired[list[float]]
    outcome: NotRequired[Literal["better", "worse", "inconclusive"]]  # of the evaluated model
    size: NotRequired[float]  # the median number of features over the outer folds
    # The mean fraction of the evaluated model's subset that the baseline also uses.
    overlap: NotRequired[float | None]


class PermutationTest(TypedDict):
    """The first repeat's balanced accuracy against its distribution under permuted labels."""

    p_value: float
    observed: float
    null: list[float]


class Resampling(TypedDict):
    """What the outer resampling did, as opposed to what was requested."""

    scheme: Literal["kfold", "loo", "site", "splitter"]
    unit: Literal["sample", "group"]
    n_folds: int  # per repeat
    n_repeats: int
    n_duplicate_samples: int  # samples that have a duplicate or near-duplicate
    n_rebalanced_folds: int  # folds whose training set lacks a random unit of another class
    n_purged_folds: int  # folds whose training set lacks samples related to its test samples
    permuted_within_sites: bool
    description: str


class SizeCurve(TypedDict):
    """One outer fold's inner held-out score by subset size."""

    sizes: list[int]
    scores: list[float]


@dataclass(frozen=True, kw_only=True, eq=False)
class Performance:
    """The metrics of held-out predictions, with their 95% confidence intervals.

    A metric that the samples cannot define is None.

    Attributes
    ----------
    balanced_accuracy : float or None
        The mean of the classes' recalls.
    accuracy : float
        The fraction of correct predictions.
    sensitivity : float or None
        The recall of `positive_class`.
    specificity : float or None
        The recall of the other class.
    positive_predictive_value : float or None
        The precision of `positive_class`, at the prevalence in the data.
    negative_predictive_value : float or None
        The precision of the other class.
    matthews_corrcoef : float or None
        The Matthews correlation coefficient.
    roc_auc : float or None
        The area under the ROC curve; beyond two classes, the mean over the pairs of classes.
    intervals : dict of str to list of float
        The lower and the upper limit of each metric above, by its name.
    positive_class : str or None
        The positive class. None beyond two classes.
    confusion_matrix : list of list of int
        The counts, with a row for each true class and a column for each predicted class.
    roc_curves : list of dict
        The ``name``, ``fpr`` and ``tpr`` of the positive class or, beyond two, of each class.
    probabilities : dict or None
        The Brier score, the log loss, the calibration slope and the curves of the probabilities.
    by_site : dict of str to dict
        The metrics of each site, by its name.
    site_effect : dict or None
        Whether the site predicts the label, and the balanced accuracy within sites.
    by_subject : dict or None
        The metrics of one prediction per subject, if each subject has one class.
    interval_method : str
        How the intervals were computed.
    """

    balanced_accuracy: float | None
    accuracy: float
    sensitivity: float | None
    specificity: float | None
    positive_predictive_value: float | None = None
    negative_predictive_value: float | None = None
    matthews_corrcoef: float | None
    roc_auc: float | None
    intervals: dict[str, list[float]]
    positive_class: str | None = None
    confusion_matrix: list[list[int]]
    roc_curves: list[RocCurve]
    probabilities: ProbabilityScores | None = None
    by_site: dict[str, SubsetScores] = field(default_factory=dict)
    site_effect: SiteEffect | None = None
    by_subject: SubsetScores | None = None
    interval_method: str

    def get_scores(self) -> dict[str, dict[str, Any]]:
        """Map each metric that has an interval to its ``value`` and its ``interval``."""
        return {
            name: {"value": getattr(self, name), "interval": list(interval)}
            for name, interval in self.intervals.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return every field except the pandas objects, as JSON-compatible data."""
        names = [item.name for item in fields(self) if item.metadata.get("serialized", True)]
        return {name: deepcopy(getattr(self, name)) for name in names}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimate(Performance):
    """The nested estimate. It also has every attribute of `Performance`.

    Attributes
    ----------
    balanced_accuracy : float
        The mean of the classes' recalls over the outer predictions: the metric to report.
    matthews_corrcoef : float
        The Matthews correlation coefficient.
    interval : list of float
        The 95% confidence interval of `balanced_accuracy`.
    auc_method : str
        How the AUC was computed.
    baselines : dict of str to dict
        The scores of ``"majority"`` and of each baseline, with their paired differences.
    confound_effect : dict or None
        Whether the confounds predict the label, and the score among samples matched on them.
    features_beat_chance : bool
        Whether `interval` lies above chance, and there is no `caveat`.
    caveat : str or None
        Why the score is not credited to the features, if the site or a confound can explain it.
    verdict : str
        The comparison with chance and with the baselines, in words.
    selection_frequency : dict of str to float
        The fraction of the outer folds that chose each feature. Empty without a support mask.
    stability : float or None
        Nogueira's index: 1 for identical subsets, and about 0 for random ones.
    subset_sizes : list of int
        The number of features that each outer fold chose.
    size_curves : list of dict
        With ``size="cv"``, each outer fold's inner held-out ``scores`` by ``sizes``.
    scheme : {"kfold", "loo", "site", "splitter"}
        The kind of outer resampling.
    n_folds : int
        The number of outer folds per repeat.
    n_repeats : int
        The number of repeats.
    folds_digest : str
        A hash that is equal for equal outer splits.
    resampling : dict or None
        What the outer splits did, with a ``description``.
    permutation : dict or None
        The ``p_value``, and the ``observed`` and ``null`` scores. None without permutations.
    notes : list of str
        Sentences that qualify the estimate.
    predictions : DataFrame of shape (n_predictions, n_columns)
        The outer predictions, with their decision values and probabilities.
    mean_ranks : Series of shape (n_features,) or None
        Each feature's mean rank over the outer folds of an `RFESVM`.
    """

    balanced_accuracy: float
    matthews_corrcoef: float
    interval: list[float]
    auc_method: str = ""
    baselines: dict[str, BaselineScores]
    confound_effect: ConfoundEffect | None = None
    features_beat_chance: bool
    caveat: str | None = None
    verdict: str
    selection_frequency: dict[str, float]
    stability: float | None
    subset_sizes: list[int]
    size_curves: list[SizeCurve] = field(default_factory=list)
    scheme: str
    n_folds: int
    n_repeats: int
    folds_digest: str
    resampling: Resampling | None = None
    permutation: PermutationTest | None
    notes: list[str]
    predictions: pd.DataFrame = field(metadata={"serialized": False})
    mean_ranks: pd.Series | None = field(default=None, metadata={"serialized": False})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], predictions: pd.DataFrame | None = None) -> Self:
        """Invert `to_dict`. Fields that format 1 lacks are derived or take their defaults.

        Parameters
        ----------
        saved : mapping
            The ``estimate`` entry of a ``result.json``.
        predictions : DataFrame, default=None
            The outer predictions. None gives an empty table.

        Returns
        -------
        Estimate
            The estimate, without `mean_ranks`.
        """
        chance = saved["baselines"]["majority"]["balanced_accuracy"]
        derived: dict[str, Any] = {
            "intervals": {"balanced_accuracy": list(saved["interval"])},
            "features_beat_chance": saved["interval"][0] > chance,
            "predictions": pd.DataFrame() if predictions is None else predictions,
        }
        return cls(**derived | dict(saved))

    def get_calibration_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the outer folds' decision values and class codes, to calibrate a final model.

        Returns
        -------
        decisions : ndarray of shape (n_predictions, n_class_pairs)
            The held-out decision values.
        codes : ndarray of shape (n_predictions,)
            The index of each true label among the sorted classes.
        """
        codes = np.unique(self.predictions["label"].to_numpy(), return_inverse=True)[1]
        return self.predictions.filter(regex="^decision").to_numpy(dtype=float), codes

    def __repr__(self) -> str:
        low, high = self.interval
        caveat = f"; {self.caveat}" if self.caveat else ""
        return (
            f"<Nested estimate: balanced accuracy {self.balanced_accuracy:.3f}, "
            f"95% interval {low:.3f} to {high:.3f}{caveat}>"
        )
