"""Nested balanced accuracy of the default and the classic settings on each CSV file of a directory.

python -m experiments.studies.public_data DIRECTORY
"""

import argparse
from pathlib import Path

import numpy as np

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.selection.summary import format_difference
from experiments.studies.tables import format_table, write_table
from rfesvm import RFESVM, nested_estimate
from rfesvm.data import Dataset, load_dataset


def score_seed(dataset: Dataset, seed: int) -> tuple[float, float, float, float]:
    """Return the scores of the default, the classic settings and LASSO, and the median size."""
    default, classic = (
        nested_estimate(
            RFESVM(random_state=seed, **parameters),
            dataset.X,
            dataset.y,
            dataset.groups,
            baselines=baselines,
            random_state=seed,
        )
        for parameters, baselines in (({}, ["lasso"]), (CLASSIC_PARAMETERS, []))
    )
    lasso = default.baselines["lasso"]["balanced_accuracy"]
    size = float(np.median(default.subset_sizes))
    return default.balanced_accuracy, classic.balanced_accuracy, lasso, size


def format_scores(scores: np.ndarray) -> dict[str, object]:
    """Format the rows of `score_seed`, paired with the classic settings."""
    default, classic, lasso, size = scores.T
    return {
        "rfesvm": f"{default.mean():.3f}",
        "Classic settings": f"{classic.mean():.3f}",
        "Difference": format_difference(default - classic),
        "LASSO": f"{lasso.mean():.3f}",
        "Median size": f"{np.median(size):.0f}",
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--page", type=Path, help="a Markdown page whose table to replace")
    arguments = parser.parse_args(argv)
    if not (paths := sorted(arguments.directory.glob("*.csv"))):
        parser.error(f"{arguments.directory} holds no CSV file")
    rows, means = [], []
    for path in paths:
        dataset = load_dataset(path)
        scores = np.array([score_seed(dataset, seed) for seed in range(arguments.seeds)])
        shape = f"{len(dataset.y):,} × {dataset.n_features:,}"
        rows.append({"Data": path.stem, "Samples × features": shape, **format_scores(scores)})
        means.append(scores.mean(axis=0))
        print(*rows[-1].values(), sep="  ", flush=True)
    rows.append({"Data": "mean", "Samples × features": "", **format_scores(np.array(means))})
    print(format_table(rows))
    if arguments.page:
        write_table(arguments.page, "public data", format_table(rows))


if __name__ == "__main__":
    main()
