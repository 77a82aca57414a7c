"""The params, summary metrics and tags of a run, under the same keys for every run."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rfesvm.settings.credentials import hide_credentials
from rfesvm.settings.keys import flatten_settings, format_setting_value

if TYPE_CHECKING:
    from rfesvm.evaluation.results import BaselineScores, Estimate
    from rfesvm.results import RunResult

# MLflow truncates a longer tag, which would make its JSON invalid.
MAX_TAG_LENGTH = 8000
_MAX_KEY_LENGTH = 250


def build_params(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings under their command-line keys: `kernel`, `kernel.gamma`, `C`."""
    flat = flatten_settings(hide_credentials(dict(settings)))
    return {_sanitize_key(key): format_setting_value(value) for key, value in flat.items()}


def build_summary_metrics(result: "RunResult") -> dict[str, float]:
    """Return the figures that MLflow's tables and charts compare."""
    metrics = {
        "search_score": result.search_score,
        "n_selected": len(result.selected_features),
        "seconds": result.seconds,
        **(_build_estimate_metrics(result.estimate) if result.estimate else {}),
    }
    return {key: float(value) for key, value in metrics.items() if value is not None}


def build_summary_tags(result: "RunResult") -> dict[str, str]:
    """Return the subset, as many names as fit in a tag, and what qualifies the estimate."""
    names = result.selected_features
    count = bisect_right(
        range(1, len(names) + 1), MAX_TAG_LENGTH, key=lambda n: len(format_json(names[:n]))
    )
    tags = {
        "selected_features": format_json(names[:count]),
        "selected_features_omitted": len(names) - count or None,
        "positive_class": result.positive_class,
    }
    if estimate := result.estimate:
        tags["estimate"] = format_estimate(estimate.balanced_accuracy, estimate.interval)
        tags["caveat"] = estimate.caveat
    return {key: str(value) for key, value in tags.items() if value is not None}


def format_estimate(value: float, interval: Sequence[float]) -> str:
    """Return the headline as text for the runs table, which does not round metrics."""
    return f"{value:.3f} ({interval[0]:.2f} to {interval[1]:.2f})"


def format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _sanitize_key(key: str) -> str:
    """One invalid key makes MLflow reject the whole batch, and users and plugins name some keys."""
    parts = (re.sub(r"[^\w-]", "_", part) or "_" for part in key.split("."))
    return ".".join(parts)[:_MAX_KEY_LENGTH]


def _build_estimate_metrics(estimate: "Estimate") -> dict[str, float | None]:
    from rfesvm.evaluation.results import METRIC_LABELS

    metrics = {f"estimate_{name}": getattr(estimate, name) for name in METRIC_LABELS}
    for name, interval in estimate.intervals.items():
        prefix = "estimate_interval" if name == "balanced_accuracy" else f"estimate_{name}"
        metrics[f"{prefix}_low"], metrics[f"{prefix}_high"] = interval
    for name, baseline in estimate.baselines.items():
        metrics |= _build_baseline_metrics(f"baseline_{name}", baseline)
    if probabilities := estimate.probabilities:
        metrics["estimate_brier_score"] = probabilities["brier_score"]
        metrics["estimate_log_loss"] = probabilities["log_loss"]
        metrics["estimate_calibration_slope"] = probabilities["calibration_slope"]
    if estimate.by_subject:
        metrics["subject_balanced_accuracy"] = estimate.by_subject["balanced_accuracy"]
    if site_effect := estimate.site_effect:
        metrics["site_only_balanced_accuracy"] = site_effect["site_only_balanced_accuracy"]
        metrics["within_site_balanced_accuracy"] = site_effect["within_site_balanced_accuracy"]
    if confound_effect := estimate.confound_effect:
        metrics["matched_balanced_accuracy"] = confound_effect["matched_balanced_accuracy"]
    if estimate.permutation:
        metrics["permutation_p_value"] = estimate.permutation["p_value"]
    return metrics | {"stability": estimate.stability}


def _build_baseline_metrics(prefix: str, baseline: "BaselineScores") -> dict[str, float | None]:
    metrics = {
        prefix: baseline["balanced_accuracy"],
        f"{prefix}_roc_auc": baseline.get("roc_auc"),
        f"{prefix}_difference": baseline.get("difference"),
        f"{prefix}_size": baseline.get("size"),
        f"{prefix}_overlap": baseline.get("overlap"),
    }
    intervals = {
        prefix: baseline.get("interval"),
        f"{prefix}_difference": baseline.get("difference_interval"),
    }
    for key, interval in intervals.items():
        if interval:
            metrics[f"{key}_low"], metrics[f"{key}_high"] = interval
    return metrics
