"""Validate the labels, and the parameters whose meaning depends on the data."""

from collections.abc import Hashable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, ContinuousTarget, Target, TaskName
from rfesvm.errors import InputError
from rfesvm.formatting import format_count
from rfesvm.preprocessing import get_default_positive_class
from rfesvm.settings.declaration import POSITIVE_NUMBER, is_integer
from rfesvm.settings.search import convert_to_list

MIN_REGRESSION_SAMPLES = 4


def build_training_target(
    y: np.ndarray, groups: Any, task: TaskName
) -> tuple[Target, Indices | None]:
    """Return the encoded labels and each row's group code, if both can be cross-validated."""
    if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise InputError("Some labels are missing (NaN) or infinite. Remove those rows.")
    if groups is not None:
        groups = pd.factorize(_validate_row_labels("groups", groups, len(y)), sort=True)[0]
    build_target = _build_class_target if task == ClassTarget.task else _build_continuous_target
    return build_target(y, groups), groups


def _build_class_target(y: np.ndarray, groups: Indices | None) -> ClassTarget:
    try:
        target = ClassTarget.from_labels(y)
    except TypeError:
        raise InputError("Unknown label type: the labels mix strings and numbers.") from None
    class_counts, labels = np.bincount(target.y), target.classes.tolist()
    if len(labels) == 1:
        raise InputError(f"There is only one class, {labels[0]!r}; at least two are required.")
    if class_counts.min() == 1:
        if len(labels) > len(y) / 2 and y.dtype.kind in "fiu":
            raise InputError(
                f"Unknown label type: {len(labels)} distinct values in {len(y)} samples are a "
                "continuous outcome. Use RFESVR, or task=regression."
            )
        hint = " For a continuous outcome, use RFESVR or task=regression."
        raise InputError(
            f"The class {labels[class_counts.argmin()]!r} has only 1 sample, so it cannot be in "
            "both a training and a test set. Remove it, or merge it with another class."
            + (hint if y.dtype.kind in "fiu" else "")
        )
    if (group_counts := target.count_units(groups)).min() == 1:
        raise InputError(
            f"All samples of the class {labels[group_counts.argmin()]!r} are in one group, so it "
            "cannot be in both a training and a test set."
        )
    return target


def _build_continuous_target(y: np.ndarray, groups: Indices | None) -> ContinuousTarget:
    try:
        values = y.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Regression requires numeric labels: {error}.") from None
    if not np.isfinite(values).all():
        raise InputError("Some labels are missing (NaN) or infinite. Remove those rows.")
    if len(y) < MIN_REGRESSION_SAMPLES:
        n_samples = format_count(len(y), "sample")
        raise InputError(f"Regression requires {MIN_REGRESSION_SAMPLES} samples; got {n_samples}.")
    if np.ptp(values) == 0:
        raise InputError("All labels are equal, so there is nothing to predict.")
    if groups is not None and np.ptp(groups) == 0:
        raise InputError("All samples are in one group, so none can be held out.")
    return ContinuousTarget.from_labels(values)


def find_positive_class(positive: Any, classes: np.ndarray) -> int | None:
    """Return the code of the class `positive` or of the default one; None beyond two classes."""
    if len(classes) == 2:
        label = get_default_positive_class(classes.tolist()) if positive is None else positive
        return find_class("positive", label, classes)
    if positive is not None:
        raise InputError(f"positive requires two classes; got {len(classes)}.")
    return None


def validate_sites(harmonization: str, sites: Any, n_samples: int) -> np.ndarray | None:
    """Return the sites to harmonize, or None without harmonization."""
    if harmonization == "none":
        return None
    if sites is None:
        raise InputError(
            f"harmonization={harmonization} requires each sample's site: set data.sites, or in "
            "Python pass sites."
        )
    return _validate_row_labels("sites", sites, n_samples)


def _validate_row_labels(name: str, values: Any, n_samples: int) -> np.ndarray:
    """Return `groups` or `sites` as an array with one value for each sample."""
    array = np.asarray(values)
    if array.shape != (n_samples,) or pd.isna(array).any():
        raise InputError(f"{name} must have one value for each of the {n_samples} samples.")
    return array


def resolve_size_range(size: Any, n_features: int, n_kept: int) -> tuple[int, int]:
    """Return the smallest and the largest subset size that may be chosen."""
    if isinstance(size, str):
        return max(n_kept, 1), n_features
    bounds = convert_to_list(size)
    if bounds[0] > n_features:
        raise InputError(
            f"size asks for {bounds[0]} features, but there are only {n_features} to choose from."
        )
    if bounds[-1] < n_kept:
        raise InputError(f"size allows {bounds[-1]} features, but keep names {n_kept}.")
    return max(int(bounds[0]), n_kept), min(int(bounds[-1]), n_features)


def find_class(parameter: str, label: Any, classes: np.ndarray) -> int:
    """Return the code of the class `label`, which may be its command-line spelling."""
    labels = classes.tolist()
    if label in labels:
        return labels.index(label)
    spellings = [str(known).casefold() for known in labels]
    if spellings.count(spelling := str(label).strip().casefold()) == 1:
        return spellings.index(spelling)
    raise InputError(
        f"{parameter} names the class {label!r}, "
        f"but the classes are {', '.join(map(repr, labels))}."
    )


def compute_sample_weights(class_weight: Any, target: Target) -> Floats:
    """Return the weight of each row's class, or ones."""
    if class_weight is None:
        return np.ones(len(target.y))
    assert isinstance(target, ClassTarget)
    classes, y = target.classes, target.y
    if class_weight == "balanced":
        return len(y) / (len(classes) * np.bincount(y)[y])
    weights = np.ones(len(classes))
    for label, weight in class_weight.items():
        POSITIVE_NUMBER.validate(f"The weight of class {label!r}", weight)
        weights[find_class("class_weight", label, classes)] = weight
    return weights[y]


def find_columns(parameter: str, requested: Any, names: Sequence[Hashable]) -> Indices:
    """Return the sorted indices of columns given as names, indices or a boolean mask.

    If some of `names` are integers, then an integer is a name and not an index.
    """
    columns = [] if requested is None else convert_to_list(requested)
    if any(isinstance(column, bool | np.bool_) for column in columns):
        return np.flatnonzero(_validate_mask(parameter, requested, names))
    indices = set()
    accepts_indices = bool(columns) and (
        list(names) == list(range(len(names))) or not any(map(is_integer, names))
    )
    for column in columns:
        if accepts_indices and is_integer(column) and -len(names) <= column < len(names):
            indices.add(int(column) % len(names))
        elif column in names:
            indices.add(names.index(column))
        else:
            matches = get_close_matches(str(column), list(map(str, names)), n=1)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            raise InputError(f"{parameter} names the unknown column {column!r}.{hint}")
    return np.array(sorted(indices), dtype=np.intp)


def _validate_mask(parameter: str, mask: Any, names: Sequence[Hashable]) -> np.ndarray:
    if isinstance(mask, pd.Series) and set(mask.index) == set(names):
        mask = mask.loc[list(names)]
    values = convert_to_list(mask)
    if len(values) != len(names) or not all(isinstance(v, bool | np.bool_) for v in values):
        raise InputError(
            f"A boolean mask for {parameter} must have one bool for each of the {len(names)} "
            f"columns; got {len(values)} values."
        )
    return np.array(values)
