"""Vary the strategy, metric and size rule of the classic settings, beside an ANOVA filter.

python -m experiments.studies.strategies --features 30 --seeds 100
python -m experiments.studies.strategies --features 2000 --seeds 20
python -m experiments.studies.strategies --features 2000 --seeds 3 --only strategy=backward
"""

import argparse

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.studies.generate import Population, compute_true_score
from experiments.studies.tables import format_table
from rfesvm import RFESVM

N_INFORMATIVE = 6
REFERENCE = "classic settings"
# On wide data these score millions of subsets, so they run there only when named.
EXHAUSTIVE = ("strategy=backward", "strategy=floating", "strategy=forward")


def make_classic_selector(**overrides: object) -> RFESVM:
    return RFESVM(**CLASSIC_PARAMETERS | overrides)


def make_anova_filter(k: int | str) -> Pipeline:
    return make_pipeline(StandardScaler(), SelectKBest(k=k), SVC(kernel="linear"))


METHODS: dict[str, BaseEstimator] = {
    REFERENCE: make_classic_selector(),
    **{
        f"strategy={name}": make_classic_selector(strategy=name)
        for name in ("backward", "weights", "floating", "forward")
    },
    "strategy=forward, size 1 to 10": make_classic_selector(strategy="forward", size=(1, 10)),
    **{
        f"scoring={name}": make_classic_selector(scoring=name)
        for name in ("balanced_accuracy", "f1", "matthews_corrcoef", "roc_auc", "hinge")
    },
    "size one_se": make_classic_selector(size="one_se"),
    f"size {N_INFORMATIVE}": make_classic_selector(size=N_INFORMATIVE),
    "size 3 to 10": make_classic_selector(size=(3, 10)),
    "scoring=hinge, size one_se": make_classic_selector(scoring="hinge", size="one_se"),
    "C=0.1": make_classic_selector(C=0.1),
    "C=0.1, scoring=hinge": make_classic_selector(C=0.1, scoring="hinge"),
    f"ANOVA filter, top {N_INFORMATIVE}": make_anova_filter(N_INFORMATIVE),
    "ANOVA filter, k by 5-fold CV": GridSearchCV(
        make_anova_filter(1), {"selectkbest__k": [1, 3, 10, 20]}
    ),
    "no selection": make_anova_filter("all"),
}


def get_selected_indices(model: BaseEstimator) -> np.ndarray:
    model = getattr(model, "best_estimator_", model)
    return (model["selectkbest"] if isinstance(model, Pipeline) else model).get_support(True)


def score_methods(population: Population, names: list[str], n_seeds: int) -> np.ndarray:
    """(methods, seeds, 3): the subset's size, its informative fraction, and the test score."""
    results = np.empty((len(names), n_seeds, 3))
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        X, y, _ = population.draw_samples((30, 30), rng)
        test_set = population.draw_test_set(2, rng)
        for index, name in enumerate(names):
            model = clone(METHODS[name]).fit(X, y)
            selected = get_selected_indices(model)
            results[index, seed] = (
                len(selected),
                np.mean(selected < N_INFORMATIVE),
                compute_true_score(model, test_set),
            )
    return results


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=METHODS, help="run these beside the reference")
    arguments = parser.parse_args(argv)
    names = [name for name in METHODS if arguments.features <= 100 or name not in EXHAUSTIVE]
    names = [REFERENCE, *arguments.only] if arguments.only else names
    rows: list[dict[str, object]] = [{f"60 × {arguments.features:,}": name} for name in names]
    for signal, population in (
        ("Separate", Population(arguments.features, N_INFORMATIVE, shift=1.0)),
        ("Paired", Population(arguments.features, N_INFORMATIVE, shift=2.2, masking=2.0)),
    ):
        results = score_methods(population, names, arguments.seeds)
        for row, method_results in zip(rows, results, strict=True):
            size, informative, score = method_results.mean(axis=0)
            # All methods use the same data, so the standard error is that of a paired difference.
            error = np.std(method_results[:, 2] - results[0, :, 2], ddof=1) / arguments.seeds**0.5
            row[f"{signal}: size"], row[f"{signal}: informative"] = (
                f"{size:.1f}",
                f"{informative:.0%}",
            )
            row[f"{signal}: accuracy"] = f"{score:.3f}" + (f" ± {error:.3f}" if error else "")
    print(format_table(rows))


if __name__ == "__main__":
    main()
