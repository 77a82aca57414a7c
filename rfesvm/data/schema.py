"""What prediction needs to read a new file as the training file was read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rfesvm.cells import CellFormat
from rfesvm.core.target import TaskName
from rfesvm.data.overlap import TrainingSamples
from rfesvm.data.rescaling import Statistics, compute_statistics
from rfesvm.data.roles.positions import ColumnPositions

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
