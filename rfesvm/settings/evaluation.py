"""The `evaluation.` settings, which are also the keyword arguments of `nested_estimate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rfesvm.settings.declaration import Constraint, declare_setting, require_choice, require_integer

BASELINE_NAMES = ("all_features", "lasso", "ridge", "anova", "extra_trees", "covariates")

_SPLITTER = Constraint(
    lambda value: hasattr(value, "split") and hasattr(value, "get_n_splits"),
    "in Python a scikit-learn splitter",
)
_BASELINES = Constraint(
    lambda value: (
        value is None
        or (isinstance(value, list | tuple) and all(name in BASELINE_NAMES for name in value))
    ),
    f"a list of names from {', '.join(BASELINE_NAMES)}",
)


@dataclass(frozen=True)
class EvaluationSettings:
    """The outer resampling of the nested estimate."""

    folds: Any = declare_setting(
        10,
        require_integer(2) | require_choice("loo", "site") | _SPLITTER,
        "Number of stratified outer folds; loo holds out each sample or group, site each site.",
    )
    repeats: int = declare_setting(
        1, require_integer(1), "Number of passes over the data, each with different outer folds."
    )
    permutations: int = declare_setting(
        0,
        require_integer(0),
        "Number of reruns on permuted labels. The smallest p-value is 1 / (permutations + 1).",
    )
    baselines: Sequence[str] | None = declare_setting(
        None,
        _BASELINES,
        f"Models to compare on the same outer folds, from {', '.join(BASELINE_NAMES)}. "
        "The default is the first two, and for regression the first three.",
        syntax="text_list",
    )
