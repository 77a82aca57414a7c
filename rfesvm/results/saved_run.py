"""A finished run, built from a fit or loaded from its directory."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from rfesvm.errors import InputError
from rfesvm.results import files
from rfesvm.results.files import is_finished, write_atomically
from rfesvm.results.model_file import load_model, save_model
from rfesvm.results.redaction import redact_result
from rfesvm.results.run_result import RunResult
from rfesvm.results.tables import read_csv, write_csv
from rfesvm.selection.description import SearchDescription

if TYPE_CHECKING:
    from rfesvm.data import Dataset
    from rfesvm.evaluation import Estimate
    from rfesvm.model import Model
    from rfesvm.selector import BaseRFE

_LABEL_COLUMNS = ("label", "prediction")
_PREDICTION_COLUMNS = ("row", *_LABEL_COLUMNS)
_TEXT_COLUMN_PATTERN = "feature|id|group|site|label|prediction|replacements|block|mode( .*)?"


class SavedRun:
    """A finished run. Use `SavedRun.load` to open one; tables and the model load on first use.

    Parameters
    ----------
    record : RunResult
        The typed form of result.json, migrated to the current format.
    directory : Path, default=Path()
        The directory that holds the run's files.
    """

    # The copy that `redact` returns has no table with a row per sample, and may omit the model.
    has_samples = saves_model = True

    def __init__(self, record: RunResult, directory: Path = Path()) -> None:
        self.record = record
        self.directory = directory

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """Open a finished run of this or an earlier release.

        Parameters
        ----------
        directory : str or Path
            The run's output directory.

        Returns
        -------
        SavedRun
            The run.
        """
        directory = Path(directory)
        path = directory / files.RESULT_FILE
        if not is_finished(directory):
            raise InputError(
                f"{directory} is not the directory of a finished run: it has no {path.name}."
            )
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        run = cls(RunResult.from_dict(content, path), directory)
        run.result = content
        return run

    @classmethod
    def from_fit(
        cls,
        *,
        dataset: "Dataset",
        selector: "BaseRFE",
        estimate: "Estimate | None",
        settings: dict[str, Any],
        seconds: float,
        mlflow_run_id: str | None = None,
        in_sweep: bool = False,
    ) -> Self:
        """Collect the results of a fit.

        Parameters
        ----------
        dataset : Dataset
            The data that `selector` was fitted on.
        selector : RFESVM or RFESVR
            The fitted selector.
        estimate : Estimate or None
            Its nested estimate, if one was computed.
        settings : dict
            The command's settings, without credentials.
        seconds : float
            The computation time.
        mlflow_run_id : str, optional
            The MLflow run that tracks this run.
        in_sweep : bool, default=False
            Whether the run is a job of a sweep.

        Returns
        -------
        SavedRun
            The run, not yet written to disk.
        """
        from rfesvm.results import builders  # imports scikit-learn, which loading does not need

        features, evidence = builders.build_feature_table(dataset, selector, estimate)
        leading = sort_selected_features(features)["feature"].tolist()
        samples, explained_variance = builders.build_sample_table(dataset, leading)
        record = builders.build_run_result(
            dataset,
            selector,
            estimate,
            explained_variance,
            feature_evidence=evidence,
            settings=settings,
            seconds=seconds,
            mlflow_run_id=mlflow_run_id,
            in_sweep=in_sweep,
        )
        run = cls(record)
        run.model = builders.build_final_model(dataset, selector, estimate)
        run.candidates, run.features, run.samples = selector.history_, features, samples
        run.optimistic_predictions = builders.add_sample_columns(
            selector.held_out_, dataset, optimistic=True
        )
        predictions = (
            builders.add_probability_columns(selector.held_out_, run.model)
            if estimate is None
            else estimate.predictions
        )
        run.predictions = builders.add_sample_columns(
            predictions, dataset, optimistic=estimate is None
        )
        return run

    @cached_property
    def result(self) -> dict[str, Any]:
        """The content of result.json, as it is stored."""
        return self.record.to_dict()

    @property
    def search_description(self) -> SearchDescription:
        """The procedure that selected the features."""
        return self.record.search

    @cached_property
    def model(self) -> "Model":
        """The SVM on the selected features, from raw columns to predictions."""
        return load_model(self.directory / files.MODEL_FILE)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every subset that the search scored."""
        return self._read_table(files.CANDIDATES_FILE, ("round", "n_features", "score", "chosen"))

    @cached_property
    def features(self) -> pd.DataFrame:
        """Every feature's rank, selection frequency and univariate statistics."""
        return self._read_table(files.FEATURES_FILE, ("feature", "selected"))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The outer folds' predictions; without a nested estimate, the optimistic ones."""
        return self._read_table(files.PREDICTIONS_FILE, _PREDICTION_COLUMNS)

    @cached_property
    def optimistic_predictions(self) -> pd.DataFrame:
        """The selected subset's predictions under the cross-validation that selected it."""
        return self._read_table(files.OPTIMISTIC_PREDICTIONS_FILE, _PREDICTION_COLUMNS)

    @cached_property
    def samples(self) -> pd.DataFrame | None:
        """The leading features' values and the principal components. None before format 3."""
        if not (self.directory / files.SAMPLES_FILE).is_file():
            return None
        return self._read_table(files.SAMPLES_FILE, ("row", "label"))

    @cached_property
    def weights(self) -> pd.DataFrame | None:
        """A linear model's weights, indexed by encoded column. None for another kernel."""
        return self.model.weights()

    def redact(self) -> Self:
        """Return the copy that a remote tracking server may see.

        Returns
        -------
        SavedRun
            The run without ids, site names, cells of other columns, or any row per sample.
            `save_results` writes its model only if that holds none of them either.
        """
        model, schema = self.model, self.record.data.schema
        identifiers = {schema.get(key) for key in ("id_column", "groups", "groups_column", "sites")}
        names_samples = not identifiers.isdisjoint(model.columns)
        is_public = not (names_samples or model.has_training_rows or model.is_harmonized)
        run = type(self)(redact_result(self.record, model.columns if is_public else ()))
        run.has_samples, run.samples, run.saves_model = False, None, is_public
        run.model, run.weights = model, None if names_samples else self.weights
        run.candidates = self.candidates
        run.features = self.features.loc[:, ~self.features.columns.str.match("mode( |$)")]
        return run

    def _read_table(self, file_name: str, required: tuple[str, ...]) -> pd.DataFrame:
        path = self.directory / file_name
        try:
            table = read_csv(path, _TEXT_COLUMN_PATTERN, required)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        # CSV has no types: result.json says whether the class 1 is a number or a string.
        classes = {str(label): label for label in self.record.classes}
        for column in table.columns.intersection(_LABEL_COLUMNS):
            table[column] = table[column].map(classes or float)
        return table


def sort_selected_features(features: pd.DataFrame) -> pd.DataFrame:
    """Return the selected rows of features.csv, those that the smallest subsets hold first."""
    keys = [key for key in ("entry_size", "mean_rank", "q_value") if key in features]
    return features[features["selected"]].sort_values([*keys, "feature"])


def save_results(run: SavedRun, directory: str | Path) -> None:
    """Write the tables, the model and, last, result.json, which marks the run as finished.

    Parameters
    ----------
    run : SavedRun
        The run to write.
    directory : str or Path
        The output directory. It must not hold a finished run.
    """
    directory = Path(directory)
    if is_finished(directory):
        raise InputError(f"{directory} already holds a finished run, which is never overwritten.")
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(run.candidates, directory / files.CANDIDATES_FILE)
    write_csv(run.features, directory / files.FEATURES_FILE)
    if run.has_samples:
        write_csv(run.predictions, directory / files.PREDICTIONS_FILE)
        write_csv(run.optimistic_predictions, directory / files.OPTIMISTIC_PREDICTIONS_FILE)
    if run.samples is not None:
        write_csv(run.samples, directory / files.SAMPLES_FILE)
    if (weights := run.weights) is not None:
        names = ["weight"] if weights.shape[1] == 1 else "weight " + weights.columns
        table = weights.set_axis(names, axis=1).reset_index(names="feature")
        write_csv(table, directory / files.WEIGHTS_FILE)
    if run.saves_model:
        save_model(run.model, directory / files.MODEL_FILE)
    text = json.dumps(run.result, indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(directory / files.RESULT_FILE, text + "\n")
