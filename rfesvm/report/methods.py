"""The Methods text of a report, generated from the record of what ran. It holds no results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rfesvm.evaluation.feature_evidence import N_PERMUTATIONS
from rfesvm.evaluation.results import Estimate, Performance
from rfesvm.report.formatting import format_class, format_count, format_list, format_parameter
from rfesvm.report.references import number_citations
from rfesvm.results import RunResult, SavedRun

_KERNEL_NAMES = {
    "linear": "a linear kernel",
    "rbf": "a radial basis function kernel",
    "poly": "a polynomial kernel",
    "sigmoid": "a sigmoid kernel",
}
_SCALING_STEPS = {
    "standard": "",
    "quantile": "Numeric features were replaced by the normal scores of their ranks.",
    "blended": "Numeric features were replaced by the normal scores of their ranks plus three "
    "times their z-scores clipped to ±3, each first scaled to unit variance.",
    "log": "Numeric features without negative values were log-transformed.",
}


@dataclass(frozen=True)
class Methods:
    """The text under each heading, and the references that it cites by number."""

    paragraphs: dict[str, str]
    references: list[str]


def compose_methods(sections: Mapping[str, Iterable[str]]) -> Methods:
    """Join each section's sentences, drop the empty sections, and number the citations."""
    texts = {heading: " ".join(filter(None, section)) for heading, section in sections.items()}
    texts = {heading: text for heading, text in texts.items() if text}
    paragraphs, references = number_citations(texts.values())
    return Methods(dict(zip(texts, paragraphs, strict=True)), references)


def describe_run_methods(run: SavedRun) -> Methods:
    """Return the methods of a run."""
    return compose_methods(
        {
            "Data": _describe_data(run.record, "data"),
            **_list_training_sections(run),
            "Evaluation": _describe_evaluation(run.record),
            "Single features": _describe_feature_tests(run.record),
            "Software": [describe_software(run.record)],
        }
    )


def describe_cohort_methods(run: SavedRun, scores: Performance | None, n_excluded: int) -> Methods:
    """Return the methods of training the model of `run` and scoring it on a cohort."""
    validation = ["The model and its preprocessing were applied to the cohort unchanged."]
    if n_excluded:
        validation.append(
            f"{_format_subject(n_excluded, 'sample')} left out of the scores for belonging to a "
            "sample or subject of the training data."
        )
    if scores:
        validation += _describe_metrics(scores)
    return compose_methods(
        {
            "Data": _describe_data(run.record, "training data"),
            **_list_training_sections(run),
            "External validation": validation,
            "Software": [describe_software(run.record)],
        }
    )


def describe_software(record: RunResult) -> str:
    """Name the release and the random seed."""
    return (
        f"The analysis used rfesvm {record.versions['rfesvm']} with the random seed "
        f"{record.selector['random_state']}."
    )


def describe_resampling(estimate: Estimate) -> str:
    """Describe the outer folds. Format 1 recorded only their scheme and number."""
    if estimate.resampling:
        return estimate.resampling["description"]
    kind = "stratified" if estimate.scheme == "kfold" else "leave-one-out"
    repeats = f", repeated {estimate.n_repeats} times" if estimate.n_repeats > 1 else ""
    return f"There were {estimate.n_folds} {kind} outer folds{repeats}."


def _list_training_sections(run: SavedRun) -> dict[str, Iterable[str]]:
    return {
        "Preprocessing": _describe_preprocessing(run.record),
        "Classifier": _describe_classifier(run),
        "Feature selection": run.search_description.sentences,
    }


def _describe_data(record: RunResult, data_name: str) -> Iterator[str]:
    if row_filter := record.data.row_filter:
        yield row_filter.description
    classes = zip(record.classes, record.class_counts, strict=True)
    yield (
        f"The {data_name} held {format_count(record.n_samples, 'sample')} "
        f"({'; '.join(f'{format_class(label)}, n = {count:,}' for label, count in classes)}) "
        f"and {format_count(record.n_features, 'feature')}."
    )
    if record.positive_class is not None:
        yield f"The positive class was {record.positive_class}."
    if groups := record.groups:
        yield (
            f"The samples formed {groups.count:,} groups ({groups.column}), and no split put a "
            "group on both sides."
        )
    if sites := record.sites:
        yield f"The samples came from {format_count(sites.count, 'site')} ({sites.column})."


def _describe_preprocessing(record: RunResult) -> Iterator[str]:
    data, confounds = record.data, record.selector["confounds"] or []
    categories = data.schema["categories"]
    if data.constant_features:
        yield f"{_format_subject(len(data.constant_features), 'constant feature')} set aside."
    if data.missing_values:
        yield (
            f"{_format_subject(data.missing_values, 'missing value')} imputed with the column’s "
            f"median{' or most frequent category' if categories else ''}."
        )
    if n_categorical := len(categories.keys() - confounds):
        subject = _format_subject(n_categorical, "categorical feature")
        yield f"{subject} one-hot encoded, and selected or removed whole."
    yield _SCALING_STEPS[record.selector["scaling"]]
    if record.selector["harmonization"] == "combat":
        yield (
            "Site effects were removed with ComBat [@combat], which was not given the label. It "
            "does not adjust samples from a site that is absent from its training set."
        )
    if confounds:
        yield _describe_confound_removal(record)
    yield "Features were standardized to zero mean and unit standard deviation."


def _describe_confound_removal(record: RunResult) -> str:
    confounds = format_list(record.selector["confounds"])
    n_unadjusted = len(record.data.unadjusted_features)
    if n_unadjusted == record.n_features - len(record.data.constant_features):
        return (
            f"No feature was adjusted for {confounds} in the final model, because all were "
            "discrete and lacked an association with the confounds."
        )
    text = f"Features were adjusted for {confounds} by least-squares regression."
    if n_unadjusted:
        subject = _format_subject(n_unadjusted, "discrete feature")
        text += f" {subject} left unadjusted, for lack of an association with the confounds."
    return text


def _describe_classifier(run: SavedRun) -> Iterator[str]:
    record, kernel = run.record, run.model.kernel
    parameters = {"C": format_parameter(record.C)}
    if kernel.name != "linear":
        parameters["gamma"] = (
            "1 / number of columns in the subset"
            if isinstance(record.gamma, str)
            else format_parameter(record.gamma)
        )
    if kernel.name == "poly":
        parameters["degree"] = str(kernel.degree)
    if kernel.name in ("poly", "sigmoid"):
        parameters["coef0"] = format_parameter(kernel.coef0)
    values = ", ".join(f"{name} = {value}" for name, value in parameters.items())
    voting = ", one against one with a vote" if len(record.classes) > 2 else ""
    yield (
        f"The classifier was a support vector machine (SVM) [@svm] with "
        f"{_KERNEL_NAMES[kernel.name]} ({values} in the final model){voting}, fitted by "
        f"{_describe_solver(record.selector['backend'], kernel.is_convex)}."
    )
    if (weights := record.selector["class_weight"]) == "balanced":
        yield "The cost of an error was weighted inversely to the size of the sample’s class."
    elif weights:
        listed = (f"{format_parameter(weight)} for {label}" for label, weight in weights.items())
        yield f"The cost of an error was weighted by {format_list(listed)}."


def _describe_solver(backend: str | Mapping[str, str], is_convex: bool) -> str:
    if backend == "thundersvm":
        return "ThunderSVM [@thundersvm]"
    if backend == "sklearn" or (backend == "native" and not is_convex):
        return "LIBSVM [@libsvm] through scikit-learn"
    if backend == "native":
        return "rfesvm’s exact solver, which builds on decremental learning [@decremental]"
    return f"the backend {backend if isinstance(backend, str) else backend['name']}"


def _describe_evaluation(record: RunResult) -> Iterator[str]:
    estimate = record.estimate
    bias = "The search’s own score is optimistic, since the same samples chose the features [@bias]"
    if estimate is None:
        yield f"{bias}. Performance on new samples was not estimated."
        return
    yield f"{bias}, so performance was estimated by nested cross-validation."
    yield describe_resampling(estimate)
    yield "Preprocessing, tuning and selection were repeated on each outer training set alone."
    if estimate.roc_auc is not None:
        yield f"The area under the ROC curve (AUC) was {estimate.auc_method}."
    yield from _describe_metrics(estimate)
    baselines = [item for item in estimate.baselines.values() if "interval" in item]
    if baselines:
        described = "; ".join(item.get("description", item["label"]) for item in baselines)
        yield f"The baselines, on the same outer folds, were: {described}."
    if estimate.stability is not None:
        yield "The stability of the outer folds’ subsets was Nogueira’s index [@stability]."
    if test := estimate.permutation:
        is_within_sites = estimate.resampling and estimate.resampling["permuted_within_sites"]
        yield (
            "A permutation test [@permutation] ran the whole nested procedure on "
            f"{format_count(len(test['null']), 'permutation')} of the labels"
            f"{', group by group' if record.groups else ''}"
            f"{', within each site' if is_within_sites else ''}"
            f"{', and compared the first repeat with them' if estimate.n_repeats > 1 else ''}."
        )
    if record.in_sweep:
        yield "These settings were one of several that a sweep compared."


def _describe_metrics(scores: Performance) -> Iterator[str]:
    yield f"The 95% confidence intervals (CI) were {scores.interval_method}."
    if probabilities := scores.probabilities:
        yield probabilities["method"]
        yield "Net benefit was assessed by decision curve analysis [@decision_curve]."


def _describe_feature_tests(record: RunResult) -> Iterator[str]:
    evidence = record.feature_evidence
    if evidence is None or not evidence.n_tested:
        return
    confounds = record.selector["confounds"] or []
    has_categorical = bool(record.data.schema["categories"].keys() - confounds)
    test = "a Kruskal–Wallis rank test" + (
        " or, if categorical, a chi-squared test" if has_categorical else ""
    )
    yield f"Each feature was tested for an association with the class by {test}."
    if record.groups:
        yield f"Its {evidence.n_units:,} observations were each group’s mean in each class."
    if evidence.n_paired_subjects:
        subject = _format_subject(evidence.n_paired_subjects, "group")
        yield f"{subject} observed in several classes, and compared only within the group."
    if record.sites:
        yield "The test was stratified by site."
    if confounds:
        yield (
            f"Ranks and classes were adjusted for {format_list(confounds)} by regression, within "
            "strata of the class propensity."
        )
    yield (
        f"A p-value was raised to the fraction of p-values as small under {N_PERMUTATIONS} "
        "permutations of the classes, pooled over the features, where that was larger. The "
        f"q-values control the false discovery rate [@fdr] over all "
        f"{format_count(evidence.n_tested, 'testable feature')}."
    )


def _format_subject(count: int, noun: str) -> str:
    """Return "One feature was" or "3 features were"."""
    return f"One {noun} was" if count == 1 else f"{format_count(count, noun)} were"
