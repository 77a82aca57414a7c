"""What prediction needs to read a new file as the training file was read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rfesvm.cells import CellFormat, format_cell, make_class_key
from rfesvm.core.target import TaskName
from rfesvm.data.overlap import TrainingSamples
from rfesvm.data.parsing.table import Table, make_column_names
from rfesvm.data.rescaling import Statistics, compute_statistics
from rfesvm.errors import InputError


@dataclass(frozen=True)
class ColumnPositions:
    """The layout of a file without a header. The field names are keys of ``result.json``."""

    width: int
    label: int | None  # None if the label came from another table
    label_stands_out: bool  # whether the adjacent column holds values other than the classes


def get_column_positions(table: Table, label: int) -> ColumnPositions | None:
    """Return the layout of a table without a header, and None for a table with one."""
    if table.margins is None:
        return None
    width = len(table.names) - len(table.attached)
    if label >= width:
        return ColumnPositions(width, None, False)
    # In a file without the label, the adjacent column takes its position.
    neighbor = label + 1 if label + 1 < width else label - 1
    class_fraction = compute_class_fraction(table, neighbor, list(set(table.get_text(label))))
    return ColumnPositions(width, label, class_fraction < 0.5)


def compute_class_fraction(table: Table, column: int, classes: Sequence[Any]) -> float:
    """Return the fraction of a column's non-missing values that are in `classes`, or NaN."""
    class_keys = {make_class_key(format_cell(value)) for value in classes}
    is_class = [make_class_key(v) in class_keys for v in table.get_text(column) if v is not None]
    return sum(is_class) / len(is_class) if is_class and class_keys else float("nan")


def name_columns_by_position(
    table: Table, positions: ColumnPositions | None, classes: Sequence[Any]
) -> Table:
    """Give a table without a header the training table's names, with or without the label."""
    if positions is None or table.margins is None:
        raise InputError("The file has no header, but the run's data had one. Add the names.")
    width, label = positions.width, positions.label
    n_columns = len(table.names) - len(table.attached)
    left_margin, right_margin = table.margins
    training_names = make_column_names([""] * width)

    def matches_with_label(offset: int) -> bool:
        if label is None or not 0 <= label - offset < n_columns:
            return True
        return not compute_class_fraction(table, label - offset, classes) <= 0.5

    def matches_without_label(label: int, offset: int) -> bool:
        # If the label is still present, the absent column is a feature.
        column = min(max(label - offset, 0), n_columns - 1)
        has_label = compute_class_fraction(table, column, classes) == 1
        return not (positions.label_stands_out and has_label)

    # Empty columns at the edges are margins or missing values: the column count decides.
    padded_width = left_margin + n_columns + right_margin
    for actual_width, offset in ((n_columns, 0), (padded_width, left_margin)):
        if actual_width == width and matches_with_label(offset):
            names = training_names
        elif actual_width == width - 1 and label is not None:
            if not matches_without_label(label, offset):
                continue
            names = training_names[:label] + training_names[label + 1 :]
        else:
            continue
        names = [*names[offset : offset + n_columns], *table.names[n_columns:]]
        return replace(table, names=names, implicit_values={"column": float("nan")})
    expected = f"{width} columns"
    if label is not None:
        expected += f" with the label in column {label + 1}, or {width - 1} without the label"
    raise InputError(
        f"The file has no header, so its columns must match the run's data: {expected}. "
        f"Its {n_columns} columns do not."
    )


if TYPE_CHECKING:
    from rfesvm.data.dataset import Dataset


@dataclass(frozen=True)
class FileConventions:
    """The facts about a training file that its features and labels do not show."""

    positions: ColumnPositions | None = None  # of a file without a header
    layout: dict[str, Any] | None = None  # of an export: `Table.layout`
    id_column: str | None = None
    groups_column: str | None = None
    # The regular expressions that derived the label, groups or sites from the sample id.
    extract: dict[str, str] = field(default_factory=dict)
    class_map: dict[str, str] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)
    duplicated_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    """``data.schema`` in ``result.json``. A key that an earlier format lacks has a default."""

    label: str
    classes: list[Any]  # empty for regression
    groups: str | None
    categories: dict[str, list[str]]
    sites: str | None = None
    task: TaskName = "classification"
    blocks: dict[str, list[str]] = field(default_factory=dict)  # the model's columns in each
    statistics: Statistics = field(default_factory=dict)  # of the model's features
    cell_format: CellFormat = field(default_factory=CellFormat)
    conventions: FileConventions = field(default_factory=FileConventions)
    training_samples: TrainingSamples | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return JSON types, with the fields of `conventions` at the top level."""
        content = asdict(replace(self, cell_format=CellFormat()))
        return content.pop("conventions") | content | {"cell_format": self.cell_format.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `to_dict`, for any format."""
        values, conventions = (
            {item.name: stored[item.name] for item in fields(kind) if stored.get(item.name)}
            for kind in (cls, FileConventions)
        )
        conventions["groups_column"] = stored.get("groups_column", stored["groups"])
        if positions := stored["positions"]:
            conventions["positions"] = ColumnPositions(**positions)
        if samples := stored.get("training_samples"):
            values["training_samples"] = TrainingSamples.from_dict(samples)
        values["cell_format"] = CellFormat.from_dict(stored.get("cell_format"))
        required = {name: stored[name] for name in ("label", "classes", "groups", "categories")}
        return cls(**required | values, conventions=FileConventions(**conventions))


def build_schema(dataset: "Dataset", columns: Sequence[str]) -> dict[str, Any]:
    """Return the stored `Schema` of `dataset`, for a model that needs only `columns`."""
    X, task = dataset.X, dataset.task
    id_columns = [ids for ids in (dataset.ids, dataset.subject_ids) if ids is not None]
    samples = TrainingSamples.from_rows(X, columns, id_columns)
    text = X.loc[:, [dtype.kind != "f" for dtype in X.dtypes]]
    needed = set(columns)
    return Schema(
        label=dataset.label,
        classes=np.unique(dataset.y).tolist() if task == "classification" else [],
        groups=dataset.groups_name,
        categories={name: sorted(set(values.dropna())) for name, values in text.items()},
        sites=dataset.sites_name,
        task=task,
        blocks={
            block: [name for name in names if name in needed]
            for block, names in dataset.blocks.items()
        },
        statistics=compute_statistics(X[[c for c in columns if c not in dataset.confounds]]),
        cell_format=dataset.cell_format.select([*columns, *samples.columns]),
        conventions=dataset.conventions,
        training_samples=samples,
    ).to_dict()
