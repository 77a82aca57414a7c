"""The parts of a report that depend on the task: how the label is described and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from rfesvm.core.target import TaskName
from rfesvm.evaluation.results import Performance
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import format_class, format_list, format_measurement, format_parameter
from rfesvm.report.figures import features, performance
from rfesvm.report.plotting import BLUE, Plot, draw_points, truncate_labels
from rfesvm.results import RunResult, SavedRun

_MAX_SUMMARIZED_CLASSES = 8
_MAX_ZERO_SCORE = 0.1


@dataclass(frozen=True)
class Presentation(ABC):
    """The text and the figures of one run that differ between classes and a continuous outcome."""

    record: RunResult
    label_noun: ClassVar[str]
    model_phrase: ClassVar[str]  # starts the methods' sentence on the SVM

    @abstractmethod
    def describe_label(self) -> str:
        """Return the label's distribution, as a phrase."""

    @abstractmethod
    def describe_loss(self) -> str:
        """Return the methods' sentences on what the SVM minimized."""

    @abstractmethod
    def describe_effect_size(self) -> str:
        """Return what the effect size of a numeric feature is, as a phrase."""

    @abstractmethod
    def get_summary_suffixes(self) -> dict[str, str]:
        """Map each header of the features' summaries to its suffix in features.csv."""

    @abstractmethod
    def list_data_plots(self, run: SavedRun, samples: pd.DataFrame) -> list[Plot | None]:
        """Return the leading features' values and the principal components, against the label."""

    @abstractmethod
    def get_weight_directions(self) -> list[str]:
        """Return what a negative and a positive weight favor."""

    @abstractmethod
    def _iter_performance_plots(
        self, scores: Performance, predictions: pd.DataFrame | None, source: str
    ) -> Iterator[Plot | None]:
        """Yield each figure that these inputs allow."""

    def list_performance_plots(
        self, scores: Performance, predictions: pd.DataFrame | None, source: str
    ) -> list[Plot]:
        """Return the task's figures of `scores`. `source` is a noun phrase for the predictions."""
        plots = filter(None, self._iter_performance_plots(scores, predictions, source))
        return sorted(plots, key=lambda plot: get_task(self.record.task).figures.index(plot.name))

    def describe_label_rule(self) -> str:
        """Explain how a predicted label relates to the probabilities, if there are any."""
        return ""

    def describe_zero_score(self, scores: ArrayLike) -> str:
        """Explain the search's `scores` near 0, if there are any and they would mislead."""
        return ""


class ClassPresentation(Presentation):
    label_noun = "class"
    model_phrase = "The classifier was a support vector machine (SVM) [@svm]"

    def describe_label(self) -> str:
        classes = zip(self.record.classes, self.record.class_counts, strict=True)
        return "; ".join(f"{format_class(label)}, n = {count:,}" for label, count in classes)

    def describe_loss(self) -> str:
        text = f"The positive class was {self.record.positive_class}."
        if len(self.record.classes) > 2:
            text = "The classes were separated one against one, with a vote."
        if (weights := self.record.selector["class_weight"]) == "balanced":
            text += " The cost of an error was weighted inversely to the size of its class."
        elif weights:
            listed = (f"{format_parameter(value)} for {label}" for label, value in weights.items())
            text += f" The cost of an error was weighted by {format_list(listed)}."
        return text

    def describe_effect_size(self) -> str:
        if len(self.record.classes) > 2:
            return "the rank correlation ratio with the class"
        positive_class = format_class(self.record.positive_class)
        return f"the rank correlation with the class (positive if higher in {positive_class})"

    def get_summary_suffixes(self) -> dict[str, str]:
        classes = self.record.classes if len(self.record.classes) <= _MAX_SUMMARIZED_CLASSES else []
        return {format_class(label): f" {label}" for label in classes}

    def get_weight_directions(self) -> list[str]:
        return [format_class(label) for label in self.record.classes]

    def list_data_plots(self, run: SavedRun, samples: pd.DataFrame) -> list[Plot | None]:
        classes = self.record.classes
        draw = partial(features.draw_values_by_class, classes=classes)
        caption = "Each sample’s raw value, by class. A bar marks the class’s median."
        height = min(max(1.65, 0.6 + 0.17 * len(classes)), 6)
        return [
            features.plot_feature_values(samples, draw, caption, height),
            features.plot_components(run, "components", "class", samples["label"]),
        ]

    def _iter_performance_plots(
        self, scores: Performance, predictions: pd.DataFrame | None, source: str
    ) -> Iterator[Plot | None]:
        yield performance.plot_roc_curves(scores, source)
        yield performance.plot_confusion_matrix(scores, source, self.record.classes)
        if scores.probabilities and (curves := scores.probabilities["curves"]):
            subject = f"For the class {curves[0]['name']}, from {source}."
            if len(curves) > 1:
                subject = f"For each class against the rest, from {source}."
            yield performance.plot_calibration(curves, subject)
            yield performance.plot_precision_recall(curves, subject)
            yield performance.plot_decision_curve(curves, subject)

    def describe_label_rule(self) -> str:
        record, weights = self.record, self.record.selector["class_weight"]
        is_binary = len(record.classes) == 2
        rule = "the sign of the decision value" if is_binary else "the one-against-one vote"
        text = (
            f"A predicted label is {rule}, while probabilities are calibrated for the class "
            "frequencies in the training data."
        )
        if not weights or (weights == "balanced" and len(set(record.class_counts)) == 1):
            return f"{text} The two can disagree for samples near the decision boundary."
        if not is_binary or weights != "balanced":
            return (
                f"{text} Because the classes are weighted, the label is not always the most "
                "probable class: it favors the classes with larger weights."
            )
        count, rare_class = min(zip(record.class_counts, record.classes, strict=True))
        return (
            f"{text} Because the classes are weighted equally, a sample is labeled "
            f"{format_class(rare_class)} once its probability exceeds about that class’s "
            f"prevalence, {count / record.n_samples:.2f}, rather than 0.5."
        )

    def describe_zero_score(self, scores: ArrayLike) -> str:
        is_zero_chance = self.record.selector["scoring"] == "matthews_corrcoef"
        if is_zero_chance or not pd.Series(scores).between(0, _MAX_ZERO_SCORE).any():
            return ""
        return (
            "A search score near 0 does not mean that the features reverse the classes. It arises "
            "when the intercept alone decides, since holding out a sample shifts the intercept "
            "against that sample’s class."
        )


class RegressionPresentation(Presentation):
    label_noun = "outcome"
    model_phrase = "The model was an ε-insensitive support vector machine (SVM) [@svr]"

    def describe_label(self) -> str:
        values = map(format_measurement, vars(self.record.label_summary).values())
        return "mean {}, standard deviation {}, range {} to {}".format(*values)

    def describe_loss(self) -> str:
        return (
            f"The outcome, {self.record.label}, was standardized, and errors within ε = "
            f"{format_parameter(self.record.selector['epsilon'])} standard deviations had no cost. "
            "A new sample’s standardized features were clipped to the training range or to ±4, "
            "whichever was wider."
        )

    def describe_effect_size(self) -> str:
        return "the rank correlation with the outcome"

    def get_summary_suffixes(self) -> dict[str, str]:
        return {"Median": ""}

    def get_weight_directions(self) -> list[str]:
        return ["lower values", "higher values"]

    def list_data_plots(self, run: SavedRun, samples: pd.DataFrame) -> list[Plot | None]:
        def draw(axes: Axes, values: pd.Series, labels: pd.Series) -> None:
            draw_points(axes, values, labels, len(values), color=BLUE)
            axes.locator_params("y", nbins=4)
            if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                axes.set_ylabel(truncate_labels([self.record.label], 80)[0], fontsize="medium")

        is_high = samples["label"] > samples["label"].median()
        halves = is_high.map({False: "Lower half", True: "Upper half"})
        caption = "Each sample’s outcome against the feature’s raw value."
        return [
            features.plot_feature_values(samples, draw, caption, 1.65),
            features.plot_components(run, "components", "outcome", halves),
        ]

    def _iter_performance_plots(
        self, scores: Performance, predictions: pd.DataFrame | None, source: str
    ) -> Iterator[Plot | None]:
        yield performance.plot_site_errors(scores, source)
        if predictions is not None:
            labeled = predictions[["label", "prediction"]].astype(float).dropna()
            yield performance.plot_predicted_observed(labeled, source, self.record.label)
            yield performance.plot_residuals(labeled, source, self.record.label)


_PRESENTATIONS: dict[TaskName, type[Presentation]] = {
    "classification": ClassPresentation,
    "regression": RegressionPresentation,
}


def get_presentation(record: RunResult) -> Presentation:
    """Return the presentation of `record`'s task."""
    return _PRESENTATIONS[record.task](record)
