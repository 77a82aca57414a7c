"""Check the results by size and by block, and the stability, against known populations.

python -m experiments.studies.subsets
"""

import argparse

import numpy as np

from experiments.studies.generate import Population, compute_true_score
from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM, nested_estimate

N_INFORMATIVE = 10
N_WIDE_NOISE_FEATURES = 10_000


def tabulate_sizes(seeds: range) -> str:
    """Compare `by_size` with the true score of a selector of each size."""
    population, estimated, true = Population(32, 6, 1.0), [], []
    for rng in map(np.random.default_rng, seeds):
        X, y, _ = population.draw_samples((50, 50), rng)
        by_size = nested_estimate(RFESVM(), X, y, baselines=[]).by_size
        sizes, test_set = [entry["size"] for entry in by_size], population.draw_test_set(2, rng)
        estimated.append([entry["balanced_accuracy"] for entry in by_size])
        true.append([compute_true_score(RFESVM(size=k).fit(X, y), test_set) for k in sizes])
    return format_table(
        [
            {"Size": size, "True": f"{scores.mean():.3f}", "Error": format_mean_and_error(errors)}
            for size, scores, errors in zip(
                sizes, np.transpose(true), np.subtract(estimated, true).T, strict=True
            )
        ]
    )


def tabulate_stability(seeds: range) -> str:
    """Measure the stability and the selection frequencies, and the curve by size on noise."""
    rows = []
    for name, population in {"noise": Population(200), "signal": Population(200, 4, 2.0)}.items():
        sets = (population.draw_samples((30, 30), np.random.default_rng(seed)) for seed in seeds)
        estimates = [nested_estimate(RFESVM(), *data, baselines=[]) for data in sets]
        curve = np.mean([[e["balanced_accuracy"] for e in item.by_size] for item in estimates], 0)
        highest = np.array([max(item.selection_frequency.values()) for item in estimates])
        rows.append(
            {
                "60 × 200": name,
                "Stability": format_mean_and_error([item.stability or 0 for item in estimates]),
                "Some frequency of 90%": np.sum(highest >= 0.9),
                "Above noise_frequency": np.sum(highest > [e.noise_frequency for e in estimates]),
                "by_size": f"{curve.min():.3f} to {curve.max():.3f}",
            }
        )
    return format_table(rows)


def tabulate_blocks(seeds: range) -> str:
    """Count how often a block of noise is credited, alone or as an addition."""
    population = Population(50, N_INFORMATIVE, 0.8)
    blocks = {"signal": range(N_INFORMATIVE), "noise": range(N_INFORMATIVE, 50)}
    results = []
    for rng in map(np.random.default_rng, seeds):
        X, y, _ = population.draw_samples((30, 30), rng)
        by_block = nested_estimate(RFESVM(), X, y, folds=5, baselines=[], blocks=blocks).by_block
        signal, noise = by_block.values()
        results.append(
            {
                "Noise beats chance": noise["interval"][0] > 0.5,
                "Noise adds to the signal": signal["outcome"] == "better",
                "Signal beats chance": signal["interval"][0] > 0.5,
            }
        )
    return format_table([{key: f"{np.mean([r[key] for r in results]):.0%}" for key in results[0]}])


def tabulate_wide_block(seeds: range) -> str:
    """Count the informative features that are selected beside a wide block of noise."""
    population = Population(N_INFORMATIVE + N_WIDE_NOISE_FEATURES, N_INFORMATIVE, 1.0)
    sets = (population.draw_samples((50, 50), np.random.default_rng(seed)) for seed in seeds)
    masks = np.array([RFESVM().fit(*data).support_ for data in sets])
    counts = {"Informative": masks[:, :N_INFORMATIVE], "Noise": masks[:, N_INFORMATIVE:]}
    return format_table([{key: format_mean_and_error(m.sum(axis=1)) for key, m in counts.items()}])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=60, help="sets per row")
    seeds = range(parser.parse_args(argv).sets)
    for tabulate in (tabulate_sizes, tabulate_stability, tabulate_blocks):
        print(tabulate(seeds), flush=True)
    print(tabulate_wide_block(seeds[:10]))


if __name__ == "__main__":
    main()
