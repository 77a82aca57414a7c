"""The settings of the SVM and the search: the parameters of `RFESVM` and `RFESVR`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from typing import Any, Self

from rfesvm.errors import InputError
from rfesvm.settings.declaration import (
    NONE,
    NUMBER,
    POSITIVE_NUMBER,
    Constraint,
    declare_setting,
    is_integer,
    is_number,
    require_choice,
    require_integer,
)
from rfesvm.settings.registry import STRATEGIES

# With more samples, cv="auto" is k-fold: the cost of leave-one-out grows with their cube.
MAX_LOO_SAMPLES = 1000
_DEFAULT_SCORING = {"classification": "balanced_accuracy", "regression": "r2"}


def convert_to_list(value: Any) -> list[Any]:
    """Return the items of a non-string iterable, and any other value as a list of one."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return list(value) if is_collection and getattr(value, "ndim", 1) > 0 else [value]


def is_keyword(value: Any, keyword: str) -> bool:
    """Whether `value`, which may be an array, is the string `keyword`."""
    return isinstance(value, str) and value == keyword


def _require_one_or_many(item: Constraint) -> Constraint:
    def accept_value(value: Any) -> bool:
        items = convert_to_list(value)
        return len(items) > 0 and all(map(item.accepts, items))

    return Constraint(accept_value, f"{item.description}, or a non-empty list of such values")


def _is_size_range(value: Any) -> bool:
    bounds = convert_to_list(value)
    are_counts = all(is_integer(bound) and bound >= 1 for bound in bounds)
    return len(bounds) in (1, 2) and are_counts and bounds[0] <= bounds[-1]


def _is_step(value: Any) -> bool:
    return is_number(value) and value > 0 and (value < 1 or value == int(value))


def _is_seed(value: Any) -> bool:
    return 0 <= value < 2**32 if is_integer(value) else value is None or hasattr(value, "randint")


def _is_scoring(value: Any) -> bool:
    return isinstance(value, str) or callable(value) or hasattr(value, "compute")


def _is_cv(value: Any) -> bool:
    return (
        value in ("auto", "loo", "kfold")
        if isinstance(value, str)
        else not isinstance(value, float)
    )


def _require_name_or_object(attribute: str, description: str) -> Constraint:
    """Accept a string, which is checked when it is loaded, or an object with `attribute`."""
    return Constraint(
        lambda value: isinstance(value, str) or hasattr(value, attribute), description
    )


STEP = Constraint(_is_step, "an int >= 1, or a fraction between 0 and 1")
_OPTIONS = Constraint(lambda value: isinstance(value, Mapping), "a dict") | NONE
# On standardized columns, scikit-learn's gamma="scale" equals "auto" to within 1/n_samples.
_AUTO_GAMMA = Constraint(require_choice("auto", "scale").accepts, "auto")
_CLASS_WEIGHTS = Constraint(lambda value: isinstance(value, Mapping), "{class: weight, ...}")


@dataclass(frozen=True)
class SearchSettings:
    """The parameters of the selectors, except those that name columns of the data.

    `cv_folds` and `cv_repeats` are the command's form of `cv=KFold(n_splits, n_repeats)`.
    """

    task: str = declare_setting(
        "auto",
        require_choice("auto", *_DEFAULT_SCORING),
        "classification, regression, or auto (regression for a continuous label).",
    )
    kernel: str = declare_setting(
        "linear",
        require_choice("linear", "rbf", "poly", "sigmoid"),
        "linear, rbf, poly or sigmoid.",
    )
    gamma: Any = declare_setting(
        "auto",
        _require_one_or_many(_AUTO_GAMMA | POSITIVE_NUMBER),
        "auto is 1 / (columns in the subset). A list is tuned.",
        key="kernel.gamma",
        applies_to=("rbf", "poly", "sigmoid"),
    )
    degree: int = declare_setting(
        3,
        require_integer(1),
        "The degree of the poly kernel.",
        key="kernel.degree",
        applies_to=("poly",),
    )
    coef0: float | None = declare_setting(
        None,
        NUMBER | NONE,
        "The kernel's constant: by default 1 for poly and 0 for sigmoid.",
        key="kernel.coef0",
        applies_to=("poly", "sigmoid"),
    )
    C: Any = declare_setting(
        "auto",
        require_choice("auto") | _require_one_or_many(POSITIVE_NUMBER),
        "The SVM's cost: auto, a number, or a list to tune such as [0.1,1,10].",
    )
    epsilon: float = declare_setting(
        0.1,
        Constraint(lambda value: is_number(value) and value >= 0, "a finite number >= 0"),
        "For regression, the error that costs nothing, in standard deviations of the label.",
    )
    class_weight: Any = declare_setting(
        "balanced",
        require_choice("balanced") | _CLASS_WEIGHTS | NONE,
        "balanced, null, or {healthy:1,ill:3}.",
        syntax="text",
    )
    scaling: str = declare_setting(
        "blended",
        require_choice("blended", "quantile", "log", "standard"),
        "blended (normal scores plus clipped z-scores), quantile, log, or standard (z-scores).",
    )
    harmonization: str = declare_setting(
        "none",
        require_choice("none", "combat"),
        "none, or combat to remove the effects of data.sites.",
    )
    strategy: Any = declare_setting(
        "hybrid",
        _require_name_or_object("run_search", "a strategy's name or instance"),
        f"{', '.join(STRATEGIES.builtin_names)}, or an installed one.",
    )
    step: float | None = declare_setting(
        None,
        STEP | NONE,
        "Features removed per round by weight: a count, or a fraction of those left.",
        key="strategy.step",
    )
    strategy_options: Mapping[str, Any] | None = declare_setting(
        None, _OPTIONS, "The strategy's other parameters.", key="strategy.*"
    )
    size: Any = declare_setting(
        "cv",
        require_choice("cv", "best", "one_se")
        | Constraint(_is_size_range, "an int >= 1, or a range such as [3, 10]"),
        "cv (inner cross-validation), best, one_se, a count, or a range such as [3,10].",
    )
    scoring: Any = declare_setting(
        "auto",
        Constraint(_is_scoring, "a metric's name or a callable"),
        "The metric to maximize: auto (balanced_accuracy or r2), accuracy, average_precision, "
        "balanced_accuracy, f1, hinge, matthews_corrcoef, precision, recall, roc_auc, specificity, "
        "r2, neg_mean_absolute_error, neg_root_mean_squared_error.",
    )
    positive: Any = declare_setting(
        None,
        Constraint(lambda value: not isinstance(value, list | dict), "one class label"),
        "The positive class. By default the one that is not named like a control.",
        syntax="text",
    )
    ties: str = declare_setting(
        "anova",
        require_choice("anova", "first"),
        "Among tied candidates, remove the lowest ANOVA F (anova) or the leftmost (first).",
    )
    cv: Any = declare_setting(
        "auto",
        Constraint(_is_cv, "auto, loo, kfold, or in Python a splitter"),
        f"Scores each subset: loo, kfold, or auto (loo up to {MAX_LOO_SAMPLES:,} samples).",
    )
    cv_folds: int = declare_setting(
        5, require_integer(2), "Folds of cv=kfold.", key="cv.folds", applies_to=("kfold",)
    )
    cv_repeats: int = declare_setting(
        1, require_integer(1), "Repetitions of cv=kfold.", key="cv.repeats", applies_to=("kfold",)
    )
    backend: Any = declare_setting(
        "native",
        _require_name_or_object("held_out", "a backend's name or instance"),
        "The SVM solver.",
    )
    backend_options: Mapping[str, Any] | None = declare_setting(
        None, _OPTIONS, "The backend's keyword arguments.", key="backend.*"
    )
    random_state: Any = declare_setting(
        0,
        Constraint(_is_seed, "an int from 0 to 4294967295"),
        "Seeds the folds and the permutations.",
        key="seed",
    )
    n_jobs: int | None = declare_setting(
        None,
        Constraint(lambda value: is_integer(value) and value != 0, "a core count or -1") | NONE,
        "Cores to use; -1 is all of them.",
    )

    @property
    def uses_inner_cv(self) -> bool:
        """Whether inner cross-validation precedes the search."""
        return is_keyword(self.size, "cv") or is_keyword(self.C, "auto")

    def resolve_task(self, task: str) -> Self:
        """Return a copy for `task`, with the defaults that depend on it filled in."""
        scoring = _DEFAULT_SCORING[task] if is_keyword(self.scoring, "auto") else self.scoring
        if task == "classification":
            return replace(self, task=task, scoring=scoring)
        if self.positive is not None or isinstance(self.class_weight, Mapping):
            raise InputError("positive and class_weight apply to classes; the task is regression.")
        return replace(self, task=task, scoring=scoring, class_weight=None)

    def resolve_defaults(self) -> Self:
        """Return a copy with the defaults that depend on the kernel and the strategy filled in."""
        defaults = get_strategy_defaults(self.strategy)
        default_step = defaults.pop("step", None)
        return replace(
            self,
            coef0=float(self.kernel == "poly") if self.coef0 is None else self.coef0,
            step=default_step if self.step is None else self.step,
            strategy_options={**defaults, **(self.strategy_options or {})} or None,
        )


_get_signature = cache(signature)


def get_strategy_defaults(strategy: Any) -> dict[str, Any]:
    """Map each parameter of the named strategy to its default. An instance has none to set."""
    if not isinstance(strategy, str):
        return {}
    parameters = _get_signature(STRATEGIES.load_entry(strategy)).parameters
    return {name: parameter.default for name, parameter in parameters.items()}
