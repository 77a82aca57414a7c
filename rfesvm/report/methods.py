"""The Methods text of a report, generated from the record of what ran. It holds no results."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rfesvm.evaluation.results import Estimate, Performance
from rfesvm.formatting import format_count, format_list, format_parameter
from rfesvm.notes import WITHHELD
from rfesvm.report.tasks import get_presentation
from rfesvm.results import RunResult, SavedRun

# A paper must not name samples, so the text has each note without its list of private values.
_WITHHELD_LIST = re.compile(rf": {re.escape(WITHHELD)}| \({re.escape(WITHHELD)}\)")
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
# The works that a text may cite, as `[@key]`.
_WORKS = {
    "svm": "Cortes C, Vapnik V. Support-vector networks. Machine Learning 20(3):273–297, 1995.",
    "svr": "Smola AJ, Schölkopf B. A tutorial on support vector regression. "
    "Statistics and Computing 14(3):199–222, 2004.",
    "libsvm": "Chang C-C, Lin C-J. LIBSVM: a library for support vector machines. "
    "ACM Transactions on Intelligent Systems and Technology 2(3):27, 2011.",
    "thundersvm": "Wen Z, Shi J, Li Q, He B, Chen J. ThunderSVM: a fast SVM library on GPUs and "
    "CPUs. Journal of Machine Learning Research 19:797–801, 2018.",
    "decremental": "Cauwenberghs G, Poggio T. Incremental and decremental support vector machine "
    "learning. Advances in Neural Information Processing Systems 13:409–415, 2000.",
    "wrapper": "Kohavi R, John GH. Wrappers for feature subset selection. "
    "Artificial Intelligence 97(1–2):273–324, 1997.",
    "rfe": "Guyon I, Weston J, Barnhill S, Vapnik V. Gene selection for cancer classification "
    "using support vector machines. Machine Learning 46(1–3):389–422, 2002.",
    "floating": "Pudil P, Novovičová J, Kittler J. Floating search methods in feature selection. "
    "Pattern Recognition Letters 15(11):1119–1125, 1994.",
    "bias": "Ambroise C, McLachlan GJ. Selection bias in gene extraction on the basis of "
    "microarray gene-expression data. Proceedings of the National Academy of Sciences "
    "99(10):6562–6566, 2002.",
    "stability": "Nogueira S, Sechidis K, Brown G. On the stability of feature selection "
    "algorithms. Journal of Machine Learning Research 18(174):1–54, 2018.",
    "permutation": "Ojala M, Garriga GC. Permutation tests for studying classifier performance. "
    "Journal of Machine Learning Research 11:1833–1863, 2010.",
    "combat": "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression "
    "data using empirical Bayes methods. Biostatistics 8(1):118–127, 2007.",
    "fdr": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. Journal of the Royal Statistical Society B "
    "57(1):289–300, 1995.",
    "decision_curve": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for "
    "evaluating prediction models. Medical Decision Making 26(6):565–574, 2006.",
    "bootstrap_correction": "Tsamardinos I, Greasidou E, Borboudakis G. Bootstrapping the "
    "out-of-sample predictions for efficient and accurate cross-validation. Machine Learning "
    "107(12):1895–1922, 2018.",
}
_CITATION = re.compile(rf"\[@({'|'.join(_WORKS)})\]")


@dataclass(frozen=True)
class Methods:
    """The text under each heading, and the references that it cites by number."""

    paragraphs: dict[str, str]
    references: list[str]


def compose_methods(sections: Mapping[str, Iterable[str]]) -> Methods:
    """Join each section's sentences, drop the empty sections, and number the citations."""
    numbers: dict[str, int] = {}

    def replace_citation(match: re.Match[str]) -> str:
        return f"[{numbers.setdefault(match[1], len(numbers) + 1)}]"

    paragraphs = {
        heading: _CITATION.sub(replace_citation, text)
        for heading, section in sections.items()
        if (text := " ".join(filter(None, section)))
    }
    return Methods(paragraphs, [_WORKS[key] for key in numbers])


def describe_run_methods(run: SavedRun) -> Methods:
    """Return the methods of a run."""
    return compose_methods(
        {
            **list_training_sections(run, "data"),
            "Evaluation": _describe_evaluation(run.record),
            "Single features": _describe_feature_tests(run.record),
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


def list_training_sections(run: SavedRun, data_name: str) -> dict[str, Iterable[str]]:
    """Map each heading, from the data to the selection, to its sentences."""
    return {
        "Data": _describe_data(run.record, data_name),
        "Preprocessing": _describe_preprocessing(run.record),
        "Model": _describe_model(run),
        "Feature selection": run.record.search.sentences,
    }


def _describe_data(record: RunResult, data_name: str) -> Iterator[str]:
    # The conditions of a row filter define the study, so their values are stated.
    row_filter = record.data.row_filter.description if record.data.row_filter else ""
    yield row_filter
    for note in record.list_notes():
        if note.kind == "method" and note != row_filter:
            yield _WITHHELD_LIST.sub("", note.redacted)
    yield (
        f"The {data_name} held {format_count(record.n_samples, 'sample')} "
        f"({record.label}: {get_presentation(record).describe_label()}) and "
        f"{format_count(record.n_features, 'feature')}."
    )
    if blocks := record.data.block_sizes:
        listed = format_list(f"{name} ({count:,})" for name, count in blocks.items())
        yield f"The features came from the tables {listed}, joined by sample id."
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


def _describe_model(run: SavedRun) -> Iterator[str]:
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
    presentation = get_presentation(record)
    yield (
        f"{presentation.model_phrase} with {_KERNEL_NAMES[kernel.name]} ({values} in the final "
        f"model), fitted by {_describe_solver(record.selector['backend'], kernel.is_convex)}."
    )
    yield presentation.describe_loss()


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
    if estimate.auc_method:
        yield f"The area under the ROC curve (AUC) was {estimate.auc_method}."
    yield from describe_metrics(estimate)
    baselines = [item for item in estimate.baselines.values() if "interval" in item]
    if baselines:
        described = "; ".join(item.get("description") or item["label"] for item in baselines)
        yield f"The baselines, on the same outer folds, were: {described}."
    if estimate.by_size:
        yield "The same folds scored the selection at fixed sizes, from one feature to all."
    if estimate.by_block:
        yield "The same folds scored the whole procedure on each table’s features alone."
    if estimate.stability is not None:
        yield f"The stability of the selection was {estimate.stability_method}."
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
        yield "This run was one of several in a sweep."


def describe_metrics(scores: Performance) -> Iterator[str]:
    yield f"The 95% confidence intervals (CI) were {scores.interval_method}."
    if probabilities := scores.probabilities:
        yield probabilities["method"]
        yield "Net benefit was assessed by decision curve analysis [@decision_curve]."


def _describe_feature_tests(record: RunResult) -> Iterator[str]:
    evidence = record.feature_evidence
    if evidence is None or not evidence.n_tested:
        return
    label = get_presentation(record).label_noun
    test = record.feature_test_method
    yield f"Each feature was tested for an association with the {label} by {test}."
    if record.groups:
        yield f"Its {evidence.n_units:,} observations were mean ranks within each group."
    if evidence.n_paired_subjects:
        subject = _format_subject(evidence.n_paired_subjects, "group")
        strata = "classes" if record.classes else "quantile bins of the outcome"
        yield f"{subject} observed in several {strata}, and compared only within the group."
    if record.sites:
        yield "The test was stratified by site."
    if confounds := record.selector["confounds"]:
        yield (
            f"Ranks and labels were adjusted for {format_list(confounds)} by regression, within "
            "strata of the label that those predict."
        )
    yield (
        "The q-values control the false discovery rate [@fdr] over all "
        f"{format_count(evidence.n_tested, 'testable feature')}."
    )


def _format_subject(count: int, noun: str) -> str:
    """Return "One feature was" or "3 features were"."""
    return f"One {noun} was" if count == 1 else f"{format_count(count, noun)} were"
