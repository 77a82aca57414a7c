"""Ambroise and McLachlan's experiment: compare the search's own error with the nested error.

python -m experiments.studies.selection_bias DIRECTORY/colon_alon.csv
"""

import argparse

import numpy as np
import pandas as pd

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM, nested_estimate
from rfesvm.data import load_dataset


def compute_errors(X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[float, float, float]:
    """Return the classic search's own error, the nested error and the nested balanced error."""
    selector = RFESVM(**CLASSIC_PARAMETERS)
    estimate = nested_estimate(selector, X, y, baselines=[], random_state=seed)
    search_error = 1 - selector.fit(X, y).search_score_
    return search_error, 1 - estimate.accuracy, 1 - estimate.balanced_accuracy


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--real", type=int, default=5, help="draws of the folds on the real labels")
    parser.add_argument("--shuffles", type=int, default=20)
    arguments = parser.parse_args(argv)
    dataset, rng = load_dataset(arguments.path), np.random.default_rng(0)
    shuffled = [rng.permutation(dataset.y) for _ in range(arguments.shuffles)]
    rows = []
    for name, labelings in {
        f"real, {arguments.real} draws of the folds": [dataset.y] * arguments.real,
        f"shuffled, {arguments.shuffles} times": shuffled,
    }.items():
        errors = [compute_errors(dataset.X, y, seed) for seed, y in enumerate(labelings)]
        search_errors, nested_errors, balanced_errors = np.transpose(errors)
        rows.append(
            {
                "Labels": name,
                "Search's own error": f"{search_errors.mean():.3f}",
                "Nested error": format_mean_and_error(nested_errors),
                "Nested balanced error": format_mean_and_error(balanced_errors),
            }
        )
    print(format_table(rows))


if __name__ == "__main__":
    main()
