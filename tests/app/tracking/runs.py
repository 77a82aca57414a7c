"""Small finished runs for the tests of tracking."""

import numpy as np
import pandas as pd

from rfesvm.data import load_dataset
from rfesvm.evaluation import nested_estimate
from rfesvm.results import SavedRun, save_results
from tests.classic import make_classic_selector

SPECIAL_NAMES = ["<b>x</b>", "=A1+1", r"$\frac{a$", "${x}", "[/red]", "体积 (mm³)"]


def make_dataset(directory):
    """Return 40 samples with special characters in names, integers, missing values, categories."""
    rng = np.random.default_rng(0)
    is_ill = np.arange(40) % 2
    table = pd.DataFrame(rng.normal(size=(40, 6)) + np.outer(is_ill, [1, 1, 0, 0, 0, 1]))
    table.columns = SPECIAL_NAMES
    table.iloc[[3, 8], 0] = np.nan
    table["${x}"] = rng.integers(20, 80, 40) + 10 * is_ill
    table["[/red]"] = rng.choice(["left", "right", "both"], 40)
    table["label"] = np.where(is_ill, "ill", "well")
    table.to_csv(directory / "data.csv", index=False)
    return load_dataset(directory / "data.csv")


def make_run(dataset, directory, kernel="linear", nested=True, **options):
    """Return a fitted selector, and its run saved in `directory`."""
    selector = make_classic_selector(kernel, **options)
    selector.fit(dataset.X, dataset.y)
    estimate = None
    if nested:
        estimate = nested_estimate(
            selector, dataset.X, dataset.y, folds=3, baselines=["all_features"]
        )
    settings = {"data": {}, "kernel": {"name": kernel}, "C": 1.0, "output_dir": str(directory)}
    run = SavedRun.from_fit(
        dataset=dataset, selector=selector, estimate=estimate, settings=settings, seconds=1.5
    )
    save_results(run, directory)
    return selector, run


def log_run(tracker, dataset, selector, run, directory, **options):
    run_id = tracker.start(directory.name, run.result["settings"], dataset, directory, **options)
    for round in selector.rounds_:
        tracker.log_round(round, selector.feature_labels_)
    tracker.log_results(run, directory)
    tracker.end("FINISHED")
    return run_id
