"""The terminal summary of a finished run: the estimate first, then the features."""

from collections.abc import Iterator

from rfesvm.evaluation.results import Estimate
from rfesvm.report.formatting import capitalize_first, get_metric_name
from rfesvm.results import RunResult
from rfesvm.settings.keys import flatten_settings

MAX_LISTED_FEATURES = 30


def format_headline(result: RunResult) -> str:
    """Format the nested estimate with its interval, or else the optimistic search score."""
    estimate = result.estimate
    if estimate is None:
        return f"search score {result.search_score:.3f} (optimistic)"
    low, high = estimate.interval
    caveat = f"; {estimate.caveat}" if estimate.caveat else ""
    return (
        f"balanced accuracy {estimate.balanced_accuracy:.3f} "
        f"(95% interval {low:.3f} to {high:.3f}){caveat}"
    )


def format_summary(result: RunResult) -> list[str]:
    """Return the lines of the summary."""
    estimate = result.estimate
    if estimate is None:
        lines = ["No nested estimate (evaluation=none): this run gives no accuracy to report."]
    else:
        details = [
            estimate.verdict,
            *_format_metrics(estimate, result.positive_class),
            *_format_subgroups(estimate),
        ]
        lines = [f"Nested estimate: {format_headline(result)}", *(f"  {item}" for item in details)]
        lines += ["", *_format_baselines(estimate)]
    lines += ["", *_format_features(result), *_format_tuned_values(result)]
    lines.append(
        f"Search score: {result.search_score:.3f} {result.settings['scoring']}. "
        "Optimistic: the search chose the features by it, so do not report it."
    )
    if result.positive_class is not None:
        lines.append(f"Positive class: {result.positive_class}")
    notes = dict.fromkeys([*result.notes, *(estimate.notes if estimate else [])])
    return [*lines, *(f"Note: {note}" for note in notes)]


def _format_metrics(estimate: Estimate, positive_class: object) -> Iterator[str]:
    def format_metric(key: str) -> str:
        interval = estimate.intervals.get(key)
        name = get_metric_name(key, positive_class)
        return f"{name} {_format_score(getattr(estimate, key), interval)}"

    for keys in (("sensitivity", "specificity"), ("roc_auc", "accuracy", "matthews_corrcoef")):
        if items := [format_metric(key) for key in keys if getattr(estimate, key) is not None]:
            yield capitalize_first(", ".join(items))
    if probabilities := estimate.probabilities:
        yield (
            f"Brier score {probabilities['brier_score']:.3f} "
            f"({probabilities['reference_brier_score']:.3f} from the prevalence alone)"
        )
    if test := estimate.permutation:
        yield f"Permutation test: p = {test['p_value']:.3g} ({len(test['null'])} permutations)"


def _format_subgroups(estimate: Estimate) -> Iterator[str]:
    subjects = estimate.by_subject
    if subjects and subjects["balanced_accuracy"] is not None:
        interval = subjects["intervals"].get("balanced_accuracy")
        score = _format_score(subjects["balanced_accuracy"], interval)
        yield f"By subject ({subjects['n_samples']}): balanced accuracy {score}"
    site_scores = sorted(
        (scores["balanced_accuracy"], site)
        for site, scores in estimate.by_site.items()
        if scores["balanced_accuracy"] is not None
    )
    if len(site_scores) > 1:
        extremes = site_scores[0], site_scores[-1]
        lowest, highest = (f"{score:.3f} ({site})" for score, site in extremes)
        yield f"By site ({len(estimate.by_site)}): balanced accuracy from {lowest} to {highest}"
    for effect in (estimate.site_effect, estimate.confound_effect):
        if effect and effect["predicts_label"] and effect["description"] not in estimate.verdict:
            yield effect["description"]


def _format_baselines(estimate: Estimate) -> list[str]:
    """Tabulate each baseline with the paired difference, its size and its overlap with ours."""
    rows = [("Baseline, same folds", "Balanced accuracy", "This run minus it", "Size", "Overlap")]
    for name, scores in sorted(estimate.baselines.items(), key=lambda item: item[0] == "majority"):
        difference, overlap = "", scores.get("overlap")
        if "difference_interval" in scores:
            difference = _format_score(scores["difference"], scores["difference_interval"], "+.3f")
        rows.append(
            (
                name,
                _format_score(scores["balanced_accuracy"], scores.get("interval")),
                difference,
                f"{scores['size']:.0f}" if "size" in scores else "",
                "" if overlap is None else f"{overlap:.0%}",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _format_score(value: float, interval: list[float] | None, spec: str = ".3f") -> str:
    bounds = f" ({interval[0]:{spec}} to {interval[1]:{spec}})" if interval else ""
    return f"{value:{spec}}{bounds}"


def _format_features(result: RunResult) -> list[str]:
    names, estimate = result.selected_features, result.estimate
    title = f"Chosen features ({len(names)} of {result.n_features})"
    if estimate:
        frequencies = {name: estimate.selection_frequency.get(name, 0.0) for name in names}
        title += ", with the percentage of outer folds that also chose each"
        names = sorted(names, key=lambda name: -frequencies[name])
        names = [f"{frequencies[name]:4.0%}  {name}" for name in names]
    lines = [f"{title}:", *(f"  {name}" for name in names[:MAX_LISTED_FEATURES])]
    if len(names) > MAX_LISTED_FEATURES:
        lines.append(f"  and {len(names) - MAX_LISTED_FEATURES} more, listed in features.csv")
    if estimate and estimate.stability is not None:
        lines.append(f"Stability: {estimate.stability:.2f} (1 if every fold chose the same)")
    return lines


def _format_tuned_values(result: RunResult) -> list[str]:
    settings = flatten_settings(result.settings)
    tuned = []
    if isinstance(settings["C"], list | str):
        tuned.append(f"C = {result.C:.3g}")
    if isinstance(settings.get("kernel.gamma"), list):
        tuned.append(f"gamma = {result.gamma}")
    return [f"Tuned: {', '.join(tuned)}"] if tuned else []
