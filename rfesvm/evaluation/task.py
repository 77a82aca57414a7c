"""How each kind of label is judged. Reading a stored result needs no scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass

from rfesvm.core.target import TaskName


@dataclass(frozen=True, kw_only=True)
class Task:
    """The metrics, the null model, the baselines and the figures of a task."""

    name: TaskName
    metric_labels: Mapping[str, str]  # in display order
    headline_metrics: tuple[str, ...]  # the first is the primary metric, and higher is better
    secondary_metric: str
    error_metrics: tuple[str, ...] = ()  # in the label's unit; lower is better
    null_model: str  # a key of `Estimate.baselines`
    null_label: str
    default_baselines: tuple[str, ...]
    figures: tuple[str, ...]

    @property
    def primary_metric(self) -> str:
        return self.headline_metrics[0]

    @property
    def primary_label(self) -> str:
        return self.metric_labels[self.primary_metric]


CLASSIFICATION = Task(
    name="classification",
    metric_labels={
        "balanced_accuracy": "balanced accuracy",
        "accuracy": "accuracy",
        "sensitivity": "sensitivity",
        "specificity": "specificity",
        "positive_predictive_value": "positive predictive value",
        "negative_predictive_value": "negative predictive value",
        "matthews_corrcoef": "MCC",
        "roc_auc": "AUC",
    },
    headline_metrics=("balanced_accuracy",),
    secondary_metric="roc_auc",
    null_model="majority",
    null_label="the majority class",
    default_baselines=("all_features", "lasso"),
    figures=("roc_curves", "confusion_matrix", "calibration", "precision_recall", "decision_curve"),
)

REGRESSION = Task(
    name="regression",
    metric_labels={
        "r2": "R²",
        "mean_absolute_error": "MAE",
        "root_mean_squared_error": "RMSE",
        "pearson_r": "Pearson's r",
    },
    headline_metrics=("r2", "mean_absolute_error"),
    secondary_metric="mean_absolute_error",
    error_metrics=("mean_absolute_error", "root_mean_squared_error"),
    null_model="mean",
    null_label="the training mean",
    default_baselines=("all_features", "lasso", "ridge"),
    figures=("predicted_observed", "residuals", "site_errors"),
)


def get_task(name: TaskName) -> Task:
    """Return the task called `name`."""
    return {task.name: task for task in (CLASSIFICATION, REGRESSION)}[name]
