"""The typed results of an evaluation. Nested records are plain, JSON-compatible dicts."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, TypedDict

import numpy as np
import pandas as pd

from rfesvm.core.target import TaskName
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import format_estimate
from rfesvm.notes import redact_text

# The column of the predictions table that exists only when duplicate rows were found.
DUPLICATE_COLUMN = "duplicate_group"

# The keys of these records are named after the task's metrics. `Performance` and `Estimate` list
# the other keys.
SubsetScores = dict[str, Any]
ModelScores = dict[str, Any]
Effect = dict[str, Any]

Outcome = Literal["better", "confounded", "inconclusive", "not_better"]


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


class PermutationTest(TypedDict):
    """The first repeat's primary metric against its distribution under permuted labels."""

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

    Each key of `scores` is also an attribute. For classes they are ``balanced_accuracy``,
    ``accuracy``, ``sensitivity``, ``specificity``, ``positive_predictive_value``,
    ``negative_predictive_value``, ``matthews_corrcoef`` and ``roc_auc``. For regression they are
    ``r2``, ``mean_absolute_error``, ``root_mean_squared_error`` and ``pearson_r``.

    Attributes
    ----------
    task : {"classification", "regression"}
        The kind of label.
    scores : dict of str to float or None
        Each metric by its name. One that the samples cannot define is None.
    intervals : dict of str to list of float
        The lower and the upper limit of each metric that is defined.
    interval_method : str
        How the intervals were computed.
    positive_class : str or None
        The positive one of two classes.
    confusion_matrix : list of list of int
        The counts, with a row for each true class and a column for each predicted class.
    roc_curves : list of dict
        The ``name``, ``fpr`` and ``tpr`` of the positive class or, beyond two, of each class.
    probabilities : dict or None
        The Brier score, the log loss, the calibration slope and the curves of the probabilities.
    by_site : dict of str to dict
        Each site's ``n_samples``, metrics, ``intervals`` and, for classes, ``class_counts``.
    site_effect : dict or None
        Whether the site ``predicts_label``, with its ``p_value``; the primary metric within sites;
        whether the site ``explains_score``; and a ``description``.
    by_subject : dict or None
        The same as for a site, of one prediction per subject, if each subject has one label.
    """

    task: TaskName = "classification"
    scores: dict[str, float | None]
    intervals: dict[str, list[float]]
    interval_method: str
    positive_class: str | None = None
    confusion_matrix: list[list[int]] = field(default_factory=list)
    roc_curves: list[RocCurve] = field(default_factory=list)
    probabilities: ProbabilityScores | None = None
    by_site: dict[str, SubsetScores] = field(default_factory=dict)
    site_effect: Effect | None = None
    by_subject: SubsetScores | None = None

    @property
    def primary_metric(self) -> str:
        """The metric to report: ``"balanced_accuracy"`` or ``"r2"``."""
        return get_task(self.task).primary_metric

    @property
    def score(self) -> Any:
        """The value of `primary_metric`. Only a cohort can leave it undefined, as None."""
        return self.scores[self.primary_metric]

    @property
    def interval(self) -> Any:
        """The 95% confidence interval of `score`."""
        return self.intervals.get(self.primary_metric)

    def get_scores(self) -> dict[str, dict[str, Any]]:
        """Map each metric that has an interval to its ``value`` and its ``interval``."""
        return {
            name: {"value": self.scores[name], "interval": list(interval)}
            for name, interval in self.intervals.items()
        }

    def redact(self) -> Self:
        """Return a copy for a remote server, with numbers in place of the sites' names."""
        sites = enumerate(self.by_site.values(), start=1)
        return replace(self, by_site={f"site {number}": scores for number, scores in sites})

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics and every field but the pandas objects, as JSON-compatible data."""
        names = [item.name for item in fields(self) if item.name not in _UNSERIALIZED_FIELDS]
        content = {name: getattr(self, name) for name in ["primary_metric", "interval", *names]}
        return deepcopy(self.scores | content)

    def __getattr__(self, name: str) -> Any:
        if name in (scores := vars(self).get("scores", {})):
            return scores[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


_UNSERIALIZED_FIELDS = ("scores", "predictions", "mean_ranks")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimate(Performance):
    """The nested estimate. It also has every attribute of `Performance`.

    `baselines`, `by_size` and `by_block` hold other models on the same outer folds. Each has its
    metrics, the ``interval`` of the primary one, and its ``size``. Its ``difference``, with
    ``difference_interval``, is `score` minus its own, and ``outcome`` says whether `score` is
    "better", "worse" or "inconclusive".

    Attributes
    ----------
    chance : float
        The primary metric of a model that ignores the features.
    auc_method : str
        How the AUC was computed.
    baselines : dict of str to dict
        The null model, ``"majority"`` or ``"mean"``, with metrics only, and each baseline.
    by_size : list of dict
        A selector's models with 1, 2, 4, ... and all features, by ascending ``size``.
    by_block : dict of str to dict
        The same procedure on each block of features alone.
    confound_effect : dict or None
        As `site_effect`, with the primary metric among samples matched on the confounds.
    features_beat_chance : bool
        Whether `interval` lies above `chance`, and there is no `caveat`.
    caveat : str or None
        Why the score is not credited to the features, if the site or a confound can explain it.
    verdict : str
        The comparison with chance and with the baselines, in one sentence.
    selection_frequency : dict of str to float
        The fraction of the outer folds that chose each feature. Empty without a support mask.
    noise_frequency : float or None
        The frequency that some feature of pure noise reaches on these folds. Only a higher one is
        support for a feature.
    stability : float or None
        The agreement of subsets from disjoint halves of the samples: 1 if equal, and 0 on noise.
    stability_method : str
        How `stability` was computed.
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
        The outer predictions; for classes, with their decision values and probabilities.
    mean_ranks : Series of shape (n_features,) or None
        Each feature's mean rank over the outer folds of a selector.
    """

    chance: float
    auc_method: str = ""
    baselines: dict[str, ModelScores]
    by_size: list[ModelScores] = field(default_factory=list)
    by_block: dict[str, ModelScores] = field(default_factory=dict)
    confound_effect: Effect | None = None
    features_beat_chance: bool
    caveat: str | None = None
    verdict: str
    selection_frequency: dict[str, float]
    noise_frequency: float | None = None
    stability: float | None
    stability_method: str = ""
    subset_sizes: list[int]
    size_curves: list[SizeCurve] = field(default_factory=list)
    scheme: str
    n_folds: int
    n_repeats: int
    folds_digest: str
    resampling: Resampling | None = None
    permutation: PermutationTest | None
    notes: list[str]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    mean_ranks: pd.Series | None = None

    @property
    def outcome(self) -> Outcome:
        """The comparison with chance: "better", "confounded", "inconclusive" or "not_better"."""
        return compare_with_chance(self.score, self.interval, self.chance, bool(self.caveat))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], predictions: pd.DataFrame | None = None) -> Self:
        """Invert `to_dict`. Fields that an earlier format lacks are derived or take their defaults.

        Parameters
        ----------
        saved : mapping
            The ``estimate`` entry of a ``result.json``. Unknown keys are ignored.
        predictions : DataFrame, default=None
            The outer predictions. None gives an empty table.

        Returns
        -------
        Estimate
            The estimate, without `mean_ranks`.
        """
        task = get_task(saved["task"] if "task" in saved else cls.task)
        primary_metric = task.primary_metric
        chance = saved["baselines"][task.null_model][primary_metric]
        derived: dict[str, Any] = {
            "scores": {name: saved.get(name) for name in task.metric_labels},
            "intervals": {primary_metric: list(saved["interval"])},
            "chance": chance,
            "features_beat_chance": saved["interval"][0] > chance,
            "predictions": pd.DataFrame() if predictions is None else predictions,
        }
        derived["scores"][primary_metric] = float(saved[primary_metric])
        stored = {item.name: saved[item.name] for item in fields(cls) if item.name in saved}
        return cls(**derived | stored)

    def redact(self) -> Self:
        """Return a copy for a remote server, without site names, private values or predictions."""
        notes = [redact_text(note) for note in self.notes]
        return replace(super().redact(), notes=notes, predictions=pd.DataFrame())

    def get_calibration_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the outer folds' decision values and class codes, to calibrate a classifier.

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
        score = f"{get_task(self.task).primary_label} {format_estimate(self.score, self.interval)}"
        return f"<Nested estimate: {score}{f'; {self.caveat}' if self.caveat else ''}>"


def compare_with_chance(
    score: float, interval: list[float], chance: float, is_confounded: bool
) -> Outcome:
    """Return the verdict on a primary metric, as a value."""
    if interval[0] > chance:
        return "confounded" if is_confounded else "better"
    return "inconclusive" if round(score - chance, 9) > 0 else "not_better"
