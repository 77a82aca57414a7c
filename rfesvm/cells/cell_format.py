"""The conventions of a training file, which prediction applies to new data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

MISSING_CODES = frozenset(
    {"", "?", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "nat", "null", "\\n", "missing"}
    | {"<missing>", "<undefined>", "缺失"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
# In a categorical column these can be categories: a treatment "none", a test result "-".
NUMERIC_MISSING_CODES = MISSING_CODES | (
    {"-", "--", "---", "–", "—", ".", "..", "/", "none", "nil", "unknown"}
    | {"not available", "not measured", "not done", "not determined", "filtered"}
    | {"无", "未知", "未测"}
)


@dataclass(frozen=True)
class CellFormat:
    """How the cells of a training file were parsed. The default instance assumes nothing."""

    decimal_mark: str | None = None  # resolves "1,234" and "1.234"
    missing: tuple[str, ...] = ()  # data.missing
    censored: tuple[str, ...] = ()  # data.censored
    sentinels: tuple[float, ...] = ()  # numbers, such as -999, that are missing when out of range
    percent_columns: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)  # written in each cell, as in "7 mg"
    # The minimum and maximum of the measured values of each numeric column.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # Set by `from_dict`. A saved model checks new data against `ranges`, whereas an estimator in
    # memory must predict any cross-validation fold.
    is_saved: bool = field(default=False, compare=False)

    @property
    def detects_sentinels(self) -> bool:
        """False for `data.missing=none`."""
        return self.missing != ("none",)

    @property
    def missing_codes(self) -> tuple[str, ...]:
        return self.missing if self.detects_sentinels else ()

    def select(self, names: Iterable[str]) -> "CellFormat":
        """Return the format of the columns in `names` only."""
        selected = dict.fromkeys(names)
        return replace(
            self,
            percent_columns=tuple(name for name in self.percent_columns if name in selected),
            units={name: unit for name, unit in self.units.items() if name in selected},
            ranges={name: self.ranges[name] for name in selected if name in self.ranges},
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON types."""
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}
        del fields["is_saved"]
        return fields | {"ranges": {name: list(bounds) for name, bounds in self.ranges.items()}}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any] | None) -> "CellFormat":
        """Invert `to_dict`. None gives the default instance."""
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in (fields or {}).items()
        }
        values["ranges"] = {k: tuple(bounds) for k, bounds in values.get("ranges", {}).items()}
        return cls(**values, is_saved=True)


DEFAULT_FORMAT = CellFormat()
