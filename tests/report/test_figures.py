import io
from dataclasses import replace
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image
from sklearn.metrics import average_precision_score

from rfesvm.report.figures import search
from rfesvm.report.plotting import BLUE, RED, Plot, set_size_axis, truncate_labels
from rfesvm.report.run_report import list_run_plots
from tests.results.runs import fit_run, make_dataset, make_regression_dataset

LONG_NAME = "wavelet-LLH_glszm_LargeAreaHighGrayLevelEmphasis_of_the_{}_lesion_on_the_second_scan"
LONG_CLASSES = [f"{index} 非常长的类别名称 {LONG_NAME.format(index)}" for index in range(6)]


@pytest.fixture(scope="module")
def run():
    return fit_run(make_dataset(), {"folds": 3, "baselines": ["all_features"]})


@pytest.fixture(scope="module")
def regression_run():
    data = make_regression_dataset(sites=np.arange(30) % 3, sites_name="scanner")
    return fit_run(data, {"folds": 3, "baselines": []})


def get_plot(run, name):
    return next(plot for plot in list_run_plots(run) if plot.name == name)


def draw_axes(run, name):
    return get_plot(run, name).build_figure().axes[0]


def find_points(axes, color):
    return [line.get_xydata() for line in axes.lines if to_hex(line.get_color()) == color]


def find_line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


@pytest.mark.filterwarnings("ignore:Glyph .* missing")
def test_figures_long_names_text_is_inside_and_does_not_overlap(monkeypatch):
    names = [LONG_NAME.format(index) for index in range(5)]
    run = fit_run(make_dataset(LONG_CLASSES, names, 9), {"folds": 3, "baselines": []}, size=4)
    drawn, draw = [], Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, *args: (drawn.append(text), draw(text, *args)))
    for plot in list_run_plots(run):
        figure = plot.build_figure()
        drawn.clear()
        figure.draw_without_rendering()
        boxes = {text: text.get_window_extent() for text in drawn if text.get_visible()}
        boxes = {text: box for text, box in boxes.items() if text.get_text()}
        assert len(boxes) > 5
        for text, box in boxes.items():
            assert figure.bbox.count_contains(box.corners()) == 4, (plot.name, text)
        # The boxes around slanted labels overlap although the labels do not.
        upright = [text for text in boxes if text.get_rotation() % 90 == 0]
        for first, second in combinations(upright, 2):
            assert not boxes[first].overlaps(boxes[second]), (plot.name, first, second)


def test_estimate_by_size_shows_curve_baseline_and_run(run):
    axes, estimate = draw_axes(run, "estimate_by_size"), run.record.estimate
    expected = [[item["size"], item["balanced_accuracy"]] for item in estimate.by_size]
    assert find_line(axes, "At each size").get_xydata().tolist() == expected
    assert [size for size, _ in expected] == [1, 2, 4, 6]
    assert find_line(axes, "This run").get_ydata() == [estimate.balanced_accuracy]
    assert find_line(axes, "SVM on all features").get_ydata()[0] == pytest.approx(expected[-1][1])


def test_score_by_size_shows_search_path_and_nested_estimate(run):
    axes, record = draw_axes(run, "score_by_size"), run.record
    winners = run.candidates[run.candidates["chosen"]][::-1]
    path = find_line(axes, "Search (optimistic)").get_xydata()
    np.testing.assert_allclose(path, winners[["n_features", "score"]])
    chosen = [[len(record.selected_features), record.search_score]]
    assert find_points(axes, RED)[0].tolist() == chosen
    assert find_line(axes, "Nested estimate").get_ydata()[0] == record.estimate.accuracy


def test_score_by_size_forward_search_leaves_unscored_sizes_blank():
    run = fit_run(make_dataset(), strategy="forward", size=2)
    path = find_line(draw_axes(run, "score_by_size"), "Search (optimistic)").get_ydata()
    assert np.isnan(path).tolist() == [False, False, True, True, True, False]


def test_score_by_size_caption_explains_only_a_score_that_the_intercept_decides(run):
    constant_run = fit_run(make_dataset(), C=1e-6)
    assert constant_run.candidates["score"].min() == 0
    assert "the intercept alone decides" in get_plot(constant_run, "score_by_size").caption
    assert "intercept" not in get_plot(run, "score_by_size").caption


def test_held_out_score_by_size_shows_inner_curve_and_what_chose_the_size():
    run = fit_run(make_dataset(), size="cv")
    axes, curve = draw_axes(run, "held_out_score_by_size"), run.record.size_curve
    np.testing.assert_allclose(find_points(axes, BLUE)[0].T, [curve.sizes, curve.scores])
    assert find_points(axes, RED)[0][0, 0] == len(run.record.selected_features)
    assert curve.describe_choice() in get_plot(run, "held_out_score_by_size").caption


def test_precision_recall_area_is_scikit_learns_average_precision(run):
    line, predictions = draw_axes(run, "precision_recall").lines[-1], run.predictions
    recall, precision = line.get_path().vertices.T
    is_positive = predictions["label"] == "patient"
    expected = average_precision_score(is_positive, predictions["probability patient"])
    assert np.trapezoid(precision, recall) == pytest.approx(expected, abs=0.01)


def test_confusion_matrix_shows_counts_of_outer_predictions(run):
    counts = [int(text.get_text().split()[0]) for text in draw_axes(run, "confusion_matrix").texts]
    expected = pd.crosstab(run.predictions["label"], run.predictions["prediction"])
    assert counts == expected.to_numpy().ravel().tolist()


def test_weights_bars_have_the_length_of_the_models_weights(run):
    axes, weights = draw_axes(run, "weights"), run.model.weights().iloc[:, 0]
    labels = [text.get_text() for text in axes.get_yticklabels()]
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], weights[labels])


def test_selection_frequency_marks_the_frequency_of_noise(run):
    line = find_line(draw_axes(run, "selection_frequency"), "Noise")
    assert line.get_xdata()[0] == run.record.estimate.noise_frequency


def test_feature_values_shows_raw_values_of_each_class(run):
    axes, data = draw_axes(run, "feature_values"), make_dataset()
    for color, label in ((BLUE, "control"), (RED, "patient")):
        expected = data.X.loc[data.y == label, axes.get_xlabel()]
        np.testing.assert_array_equal(find_points(axes, color)[0][:, 0], expected)


def test_components_equal_singular_vectors_of_standardized_features(run):
    X = make_dataset().X
    vectors, singular_values, _ = np.linalg.svd((X - X.mean()) / X.std(), full_matrices=False)
    axes = draw_axes(run, "components")
    points = np.vstack([line.get_xydata() for line in axes.lines])
    np.testing.assert_allclose(abs(points), abs(vectors * singular_values)[:, :2], atol=1e-3)
    assert f"{singular_values[0] ** 2 / np.sum(singular_values**2):.0%}" in axes.get_xlabel()


def test_regression_figures_show_outer_predictions_and_site_errors(regression_run):
    table = regression_run.predictions.eval("residual = label - prediction")
    points = find_points(draw_axes(regression_run, "predicted_observed"), BLUE)[0]
    np.testing.assert_allclose(points, table[["label", "prediction"]])
    points = find_points(draw_axes(regression_run, "residuals"), BLUE)[0]
    np.testing.assert_allclose(points, table[["prediction", "residual"]])
    axes = draw_axes(regression_run, "site_errors")
    sites = [text.get_text() for text in axes.get_yticklabels()]
    expected = table["residual"].abs().groupby(table["site"]).mean()[sites]
    np.testing.assert_allclose(find_points(axes, BLUE)[0][:, 0], expected)


def test_figure_of_many_samples_has_a_small_svg(regression_run, monkeypatch):
    labels = np.random.default_rng(0).normal(size=(2, 10_000))
    table = pd.DataFrame({"label": labels[0], "prediction": labels[1]})
    monkeypatch.setattr(regression_run, "predictions", table)
    assert len(get_plot(regression_run, "residuals").files["svg"]) < 250_000


def test_count_candidates_tied_scores_share_a_bin():
    table = pd.DataFrame({"round": [0, 1, 1, 1], "score": [0.8, 0.9, 0.7, 0.9]})
    bins = zip(*search.count_candidates(table), strict=True)
    assert sorted(bins) == [(0, 0.8, 1), (1, 0.7, 1), (1, 0.9, 2)]


def test_count_candidates_large_search_keeps_trend_in_few_bins():
    rounds = np.repeat(np.arange(2000), 200)
    scores = np.random.default_rng(0).normal(rounds / 2000, 0.1)
    x, y, counts = search.count_candidates(pd.DataFrame({"round": rounds, "score": scores}))
    assert counts.sum() == len(rounds)
    assert len(counts) < 5000
    assert np.abs(np.polyfit(x / 2000, y, 1, w=counts**0.5) - [1, 0]).max() < 0.01


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([1], [1]),
        ([1, 30], [1, 2, 4, 8, 16, 30]),
        ([3, 20_000], [3, 16, 64, 256, 1024, 4096, 20_000]),
    ],
)
def test_set_size_axis_ticks_are_powers_of_two_and_both_limits(sizes, expected):
    figure = Plot("", "", "", lambda axes: set_size_axis(axes, sizes)).build_figure()
    assert figure.axes[0].get_xticks().tolist() == expected


def test_truncate_labels_keeps_them_distinct_and_on_one_line():
    names = [LONG_NAME.format("left"), LONG_NAME.format("right"), "a\nb\x00c"]
    labels = truncate_labels(names, 160)
    assert labels[0].startswith("wavelet-LLH")
    assert labels[0].endswith("second_scan")
    assert labels[1:] == [f"{labels[0]} (2)", "a b c"]


def test_plot_files_ignore_users_matplotlib_style(run):
    plot = get_plot(run, "score_by_size")
    with mpl.rc_context({"font.size": 30, "font.weight": "bold", "text.usetex": True}):
        files = replace(plot).files
    assert files == plot.files
    image = Image.open(io.BytesIO(files["png"]))
    assert (image.width, round(image.info["dpi"][0])) == (1650, 300)
