"""What prediction needs to read a new file as the training file was read."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from rfesvm.cells import CellFormat
from rfesvm.data.overlap import TrainingSamples
from rfesvm.data.roles.positions import ColumnPositions


@dataclass(frozen=True)
class FileConventions:
    """The facts about a training file that its features and labels do not show."""

    positions: ColumnPositions | None = None  # of a file without a header
    layout: dict[str, Any] | None = None  # of an export: `Table.layout`
    id_column: str | None = None
    groups_column: str | None = None
    # The regular expressions that derived the label, groups or sites from the sample id.
    extract: dict[str, str] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)
    duplicated_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    """``data.schema`` in ``result.json``. A key that an earlier format lacks has a default."""

    label: str
    classes: list[Any]
    groups: str | None
    categories: dict[str, list[str]]
    sites: str | None = None
    cell_format: CellFormat = field(default_factory=CellFormat)
    conventions: FileConventions = field(default_factory=FileConventions)
    training_samples: TrainingSamples | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return JSON types, with the fields of `conventions` at the top level."""
        samples = self.training_samples
        return {
            "label": self.label,
            "classes": self.classes,
            "groups": self.groups,
            "categories": self.categories,
            "sites": self.sites,
            "cell_format": self.cell_format.to_dict(),
            **asdict(self.conventions),
            "training_samples": None if samples is None else asdict(samples),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Schema":
        """Invert `to_dict`, for any format."""
        conventions = {f.name: stored[f.name] for f in fields(FileConventions) if f.name in stored}
        conventions.setdefault("groups_column", stored["groups"])
        if positions := stored["positions"]:
            conventions["positions"] = ColumnPositions(**positions)
        samples = stored.get("training_samples")
        return cls(
            label=stored["label"],
            classes=stored["classes"],
            groups=stored["groups"],
            categories=stored["categories"],
            sites=stored.get("sites"),
            cell_format=CellFormat.from_dict(stored.get("cell_format")),
            conventions=FileConventions(**conventions),
            training_samples=None if samples is None else TrainingSamples.from_dict(samples),
        )
