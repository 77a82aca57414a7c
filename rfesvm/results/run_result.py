"""The typed form of result.json."""

from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, core_schema

from rfesvm.core.target import TaskName
from rfesvm.errors import InputError
from rfesvm.evaluation.feature_evidence import EvidenceSummary
from rfesvm.evaluation.results import Estimate
from rfesvm.formatting import format_list
from rfesvm.notes import WITHHELD, Note
from rfesvm.results.files import check_format
from rfesvm.results.migrations import RESULT_FORMAT, migrate_result
from rfesvm.selection.description import SearchDescription, SizeCurve

_MAX_PROBLEMS_LISTED = 5
# The selector's parameters that the reports read.
_REQUIRED_PARAMETERS = {
    *("backend", "confounds", "harmonization", "keep", "random_state", "scaling", "scoring")
}


def _check_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    if not _REQUIRED_PARAMETERS.issubset(parameters):
        raise ValueError
    return parameters


def _parse_note(text: Any, info: core_schema.ValidationInfo) -> Note:
    """Restore a note's type from `note_types`. An untyped sentence is withheld from a server."""
    stored = (info.context or {}).get(text, {"kind": "info", "redacted": WITHHELD})
    return Note.restore(text, stored["kind"], stored["redacted"])


def _parse_estimate(content: Any, info: core_schema.ValidationInfo) -> Estimate:
    try:
        notes = [_parse_note(text, info) for text in content["notes"]]
        return Estimate.from_dict(content | {"notes": notes})
    except (IndexError, KeyError, TypeError) as error:
        raise ValueError from error


def _use_parser(parse: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: core_schema.with_info_plain_validator_function(parse))


_StoredNote = Annotated[Note, _use_parser(_parse_note)]


@dataclass(frozen=True)
class ColumnLevels:
    """A metadata column, and its number of distinct values."""

    column: str | None
    count: int


@dataclass(frozen=True)
class LabelSummary:
    """The distribution of a continuous outcome."""

    mean: float
    standard_deviation: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class RowFilterSummary:
    """The rows that `data.classes`, `data.where` and `data.label_range` selected."""

    classes: list[str]
    where: dict[str, list[str]]
    n_dropped: int
    description: _StoredNote
    label_range: list[float | None] | None = None


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """What was read from the data file."""

    name: str
    digest: str
    rows_digest: str | None = None
    set_aside: dict[str, _StoredNote]
    constant_features: list[str]
    unadjusted_features: list[str] = field(default_factory=list)  # by confound removal
    missing_values: int
    block_sizes: dict[str, int] = field(default_factory=dict)
    explained_variance: list[float] = field(default_factory=list)  # of the components in samples
    schema: dict[str, Any]
    notes: list[_StoredNote] = field(default_factory=list)
    row_filter: RowFilterSummary | None = None

    def list_notes(self) -> list[Note]:
        """Return the row filter's description, if there is one, and the notes."""
        return [self.row_filter.description, *self.notes] if self.row_filter else self.notes


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The result of one run. Its fields are the keys of result.json, in order."""

    format: int = RESULT_FORMAT
    estimate: Annotated[Estimate, _use_parser(_parse_estimate)] | None
    selected_features: list[str]
    search_score: float
    search_score_is_optimistic: bool = True
    chosen_round: int
    task: TaskName
    n_samples: int
    n_features: int
    label: str
    classes: list[Any]
    class_counts: list[int]
    positive_class: Any
    label_summary: LabelSummary | None = None
    groups: ColumnLevels | None
    sites: ColumnLevels | None = None
    data: DataSummary
    selector: Annotated[dict[str, Any], AfterValidator(_check_parameters)]
    C: float
    gamma: float | str
    search: SearchDescription
    size_curve: SizeCurve | None = None
    subsets_by_size: dict[str, list[str]] = field(default_factory=dict)  # the small ones
    feature_evidence: EvidenceSummary | None = None
    feature_test_method: str
    notes: list[_StoredNote]
    versions: dict[str, str]
    seconds: float
    mlflow_run_id: str | None
    in_sweep: bool = False
    settings: dict[str, Any]

    def list_fit_notes(self) -> list[Note]:
        """Return the distinct notes of the search and of the estimate."""
        estimate_notes: list[Any] = self.estimate.notes if self.estimate else []
        return list(dict.fromkeys(self.notes + estimate_notes))

    def list_notes(self) -> list[Note]:
        """Return the notes of the data, then those of the search and of the estimate."""
        return self.data.list_notes() + self.list_fit_notes()

    def to_dict(self) -> dict[str, Any]:
        """Return the content of result.json. Notes are sentences, typed by `note_types`."""
        estimate: Any = self.estimate and self.estimate.to_dict()
        note_types = {
            str(note): {"kind": note.kind, "redacted": note.redacted}
            for note in (*self.list_notes(), *self.data.set_aside.values())
            if isinstance(note, Note)
        }
        return asdict(replace(self, estimate=estimate)) | {"note_types": note_types}

    @staticmethod
    def from_dict(content: Any, path: Path) -> "RunResult":
        """Migrate and validate the content of the result.json at `path`, of any format."""
        check_format(content, path, RESULT_FORMAT)
        try:
            migrated = migrate_result(content)
            return _get_validator().validate_python(migrated, context=content.get("note_types"))
        except ValidationError as error:
            problems = dict.fromkeys(map(_describe_problem, error.errors()))
            problem = format_list(problems, limit=_MAX_PROBLEMS_LISTED)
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


def _describe_problem(error: ErrorDetails) -> str:
    state = "missing" if error["type"] == "missing" else "incomplete or invalid"
    return f"{'.'.join(map(str, error['loc']))} is {state}"
