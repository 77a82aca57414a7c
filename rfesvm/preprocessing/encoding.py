"""Imputation of missing values and one-hot encoding of categorical features."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.problem import expand_feature_indices
from rfesvm.preprocessing.table import ParsedColumns


@dataclass(frozen=True)
class Encoding:
    """Imputes the median or the most frequent category, and one-hot encodes categories."""

    names: list[str]
    categories: dict[str, list[str]]
    fill_values: Floats  # (encoded columns,)

    @classmethod
    def fit(cls, table: ParsedColumns) -> Self:
        categories = {name: values or [""] for name, values in table.get_categories().items()}
        modes = {}
        for name, values in categories.items():
            counts = Counter(table.texts[name])
            modes[name] = np.argmax([counts[value] for value in values])
        starts = _compute_starts(table.names, categories)
        fill_values = np.repeat(_compute_medians(table.numbers), np.diff(starts))
        for index, name in enumerate(table.names if modes else ()):
            if name in modes:
                fill_values[starts[index] + modes[name]] = 1.0
        return cls(table.names, categories, fill_values)

    @cached_property
    def starts(self) -> Indices:
        """Feature f has the encoded columns `starts[f]:starts[f + 1]`."""
        return _compute_starts(self.names, self.categories)

    def transform(self, table: ParsedColumns) -> Floats:
        """Return a new (encoded columns, samples) array. An unseen category is all zeros."""
        encoded = np.repeat(table.numbers, np.diff(self.starts), axis=0)
        for index, name in enumerate(self.names if self.categories else ()):
            if name in self.categories:
                cells = table.texts[name]
                block = encoded[self.starts[index] : self.starts[index + 1]]
                block[:] = cells == np.array(self.categories[name], dtype=object)[:, None]
                block[:, [cell is None for cell in cells]] = np.nan
        np.copyto(encoded, self.fill_values[:, None], where=np.isnan(encoded))
        return encoded

    def select(self, features: Indices) -> "Encoding":
        names = [self.names[feature] for feature in features.tolist()]
        categories = {name: self.categories[name] for name in names if name in self.categories}
        columns = expand_feature_indices(self.starts, features)
        return Encoding(names, categories, self.fill_values[columns])

    def get_column_names(self) -> list[str]:
        return [
            name if category is None else f"{name} = {category}"
            for name in self.names
            for category in self.categories.get(name, [None])
        ]


def _compute_starts(names: list[str], categories: dict[str, list[str]]) -> Indices:
    if not categories:
        return np.arange(len(names) + 1)
    widths = [len(categories[name]) if name in categories else 1 for name in names]
    return np.cumsum([0, *widths])


def _compute_medians(columns: Floats) -> Floats:
    """Return the median of each column's observed values, or 0 if it has none."""
    # Sorting puts NaN last, and is many times faster than nanmedian on a wide table.
    sorted_values = np.sort(columns, axis=1)
    counts = np.full(len(columns), columns.shape[1])
    incomplete = np.flatnonzero(np.isnan(sorted_values[:, -1]))
    counts[incomplete] -= np.isnan(sorted_values[incomplete]).sum(axis=1)
    indices = np.arange(len(columns))
    lower, upper = sorted_values[indices, (counts - 1) // 2], sorted_values[indices, counts // 2]
    return np.where(counts > 0, lower / 2 + upper / 2, 0.0)
