"""From held-out predictions to every metric with its interval, overall, by site and by subject."""

from typing import Any

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Indices
from rfesvm.core.target import ClassTarget, ContinuousTarget, Target, TaskName
from rfesvm.errors import InputError
from rfesvm.evaluation.results import Performance, SubsetScores
from rfesvm.evaluation.scoring.classification import ClassPredictions
from rfesvm.evaluation.scoring.confounding import assess_site_effect
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.evaluation.scoring.regression import ContinuousPredictions


def encode_labels(labels: Any, task: TaskName) -> Target:
    """Return the target that predictions are scored against. An outcome keeps its unit."""
    if task == ClassTarget.task:
        return ClassTarget.from_labels(np.asarray(labels))
    values = np.asarray(pd.to_numeric(np.asarray(labels), errors="coerce"), dtype=float)
    if n_invalid := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"Regression needs a finite number as each label; {n_invalid} are not.")
    return ContinuousTarget(values, 0.0, 1.0)


def build_predictions(target: Target, **fields: Any) -> Predictions[Any]:
    """Return the predictions of `target`'s task. By default one model predicted each row once."""
    rows = np.arange(len(target.y))
    defaults = {"rows": rows, "units": rows, "folds": 0 * rows, "repeats": 0 * rows}
    if "predicted" not in fields:
        defaults["predicted"] = target.decode_decisions(fields["decisions"])
    kind: Any = ClassPredictions if isinstance(target, ClassTarget) else ContinuousPredictions
    predictions: Predictions[Any] = kind(target, **defaults | fields)
    return predictions


def compute_performance(
    predictions: Predictions[Any],
    subjects: Indices | None = None,
    sites: np.ndarray | None = None,
    probability_method: str = "",
) -> Performance:
    """Score `predictions`. `subjects` and `sites` are indexed by row."""
    overall = score_subset(predictions)
    by_subject = None if subjects is None else predictions.average_by_subject(subjects)
    by_site, site_effect = {}, None
    if sites is not None:
        site_codes, site_names = pd.factorize(sites, sort=True)
        by_site = {
            str(site_names[code]): score_subset(
                predictions.select(site_codes[predictions.rows] == code)
            )
            for code in np.unique(site_codes[predictions.rows])
            if code >= 0
        }
        site_effect = assess_site_effect(predictions, site_codes)
    clauses = predictions.describe_intervals()
    if (fraction := predictions.training_fraction) is not None:
        clauses.append(
            "the favorable limits were extended because the outer folds trained on only "
            f"{fraction:.0%} of the samples"
        )
    if predictions.held_out_sites is not None:
        clauses.append("each interval was extended to Student's from a jackknife over the sites")
    return Performance(
        task=predictions.task.name,
        scores={name: overall[name] for name in predictions.task.metric_labels},
        intervals=overall["intervals"],
        interval_method="; ".join(clauses),
        by_site=by_site,
        site_effect=site_effect,
        by_subject=None if by_subject is None else score_subset(by_subject),
        **predictions.compute_curves(probability_method),
    )


def score_subset(predictions: Predictions[Any]) -> SubsetScores:
    """Return the metrics of `predictions`, with None for those that it cannot define."""
    estimates, names = predictions.estimate_metrics(), predictions.task.metric_labels
    return {
        "n_samples": len(predictions.first_entries),
        **predictions.count_classes(),
        **{name: estimates[name][0] if name in estimates else None for name in names},
        "intervals": {name: list(estimates[name][1]) for name in names if name in estimates},
    }
