"""The typed form of result.json."""

from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

from rfesvm.errors import InputError
from rfesvm.evaluation.feature_evidence import EvidenceSummary
from rfesvm.evaluation.results import Estimate
from rfesvm.results.files import check_format
from rfesvm.results.migrations import RESULT_FORMAT, migrate_result
from rfesvm.selection.description import SearchDescription, SizeCurve

_MAX_PROBLEMS_LISTED = 5
# The parameters of RFESVM that the reports read.
_REQUIRED_PARAMETERS = {
    *("backend", "class_weight", "confounds", "harmonization"),
    *("keep", "random_state", "scaling", "scoring"),
}


def _check_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    if not _REQUIRED_PARAMETERS.issubset(parameters):
        raise ValueError
    return parameters


def _parse_estimate(content: Any) -> Estimate | None:
    if content is None:
        return None
    try:
        return Estimate.from_dict(content)
    except (IndexError, KeyError, TypeError) as error:
        raise ValueError from error


def _get_estimate_schema(*_: Any) -> CoreSchema:
    return core_schema.no_info_plain_validator_function(_parse_estimate)


@dataclass(frozen=True)
class ColumnLevels:
    """A metadata column, and its number of distinct values."""

    column: str | None
    count: int


@dataclass(frozen=True)
class RowFilterSummary:
    """The rows that `data.classes` and `data.where` selected."""

    classes: list[str]
    where: dict[str, list[str]]
    n_dropped: int
    description: str


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """What was read from the data file."""

    name: str
    digest: str
    rows_digest: str | None = None
    set_aside: dict[str, str]
    constant_features: list[str]
    unadjusted_features: list[str] = field(default_factory=list)  # by confound removal
    missing_values: int
    schema: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    row_filter: RowFilterSummary | None = None


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The result of one run. Its fields are the keys of result.json, in order."""

    format: int = RESULT_FORMAT
    estimate: Annotated[Estimate | None, GetPydanticSchema(_get_estimate_schema)]
    selected_features: list[str]
    search_score: float
    search_score_is_optimistic: bool = True
    chosen_round: int
    n_samples: int
    n_features: int
    label: str
    classes: list[Any]
    class_counts: list[int]
    positive_class: Any
    groups: ColumnLevels | None
    sites: ColumnLevels | None = None
    data: DataSummary
    selector: Annotated[dict[str, Any], AfterValidator(_check_parameters)]
    C: float
    gamma: float | str
    search: SearchDescription | None = None
    size_curve: SizeCurve | None = None
    feature_evidence: EvidenceSummary | None = None
    notes: list[str]
    versions: dict[str, str]
    seconds: float
    mlflow_run_id: str | None
    in_sweep: bool = False
    settings: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of result.json."""
        estimate: Any = self.estimate and self.estimate.to_dict()
        return asdict(replace(self, estimate=estimate))

    @staticmethod
    def from_dict(content: Any, path: Path) -> "RunResult":
        """Migrate and validate the content of the result.json at `path`, of any format."""
        check_format(content, path, RESULT_FORMAT)
        try:
            return _get_validator().validate_python(migrate_result(content))
        except ValidationError as error:
            problem = _describe_problems(error)
        except KeyError as error:
            problem = f"{error.args[0]} is missing"
        except (AttributeError, TypeError):
            problem = "a value has the wrong type"
        raise InputError(
            f"{path} is damaged: {problem}. Restore it from a backup, or repeat the run with "
            "another output_dir."
        )


@cache
def _get_validator() -> TypeAdapter[RunResult]:
    return TypeAdapter(RunResult)


def _describe_problems(error: ValidationError) -> str:
    problems = {
        ".".join(map(str, problem["loc"])): "missing"
        if problem["type"] == "missing"
        else "incomplete or invalid"
        for problem in error.errors()
    }
    listed = [f"{key} is {problem}" for key, problem in problems.items()][:_MAX_PROBLEMS_LISTED]
    if len(problems) > len(listed):
        listed.append(f"and {len(problems) - len(listed)} more keys")
    return ", ".join(listed)
