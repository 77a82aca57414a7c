import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.transforms import Bbox
from PIL import Image
from sklearn.metrics import average_precision_score

from rfesvm.report.figures import rendering, search
from rfesvm.report.figures.catalog import list_run_figures
from rfesvm.report.figures.chart import BLUE, RED, make_axis, truncate_labels
from rfesvm.report.figures.rendering import WIDTH, Line, Markers, Polygon, Text, measure_text
from tests.results.runs import fit_run, make_dataset

LONG_NAME = "wavelet-LLH_glszm_LargeAreaHighGrayLevelEmphasis_of_the_{}_lesion_on_the_second_scan"
LONG_CLASSES = [f"{index} 非常长的类别名称 {LONG_NAME.format(index)}" for index in range(6)]


@pytest.fixture(scope="module")
def run():
    return fit_run(make_dataset(), {"folds": 3, "permutations": 3, "baselines": []})


@pytest.fixture(scope="module")
def charts(run):
    return {figure.name: figure.chart for figure in list_run_figures(run)}


def find_shapes(chart, kind, color=None):
    return [item for item in chart.shapes if type(item) is kind and color in (None, item.color)]


def get_bounding_box(text):
    width, height = measure_text(text.content, text.size, text.bold), 0.8 * text.size
    start = {"start": 0, "middle": -width / 2, "end": -width}[text.anchor]
    box = Bbox.from_bounds(start, -height / 2, width, height)
    transform = mpl.transforms.Affine2D().rotate_deg(text.rotation).translate(text.x, text.y)
    corners = transform.transform(box.corners())
    return Bbox([corners.min(axis=0), corners.max(axis=0)])


@pytest.mark.parametrize(
    ("n_classes", "n_features", "parameters"),
    [
        (6, 5, {"scoring": "hinge", "size": "cv"}),
        (2, 1500, {"strategy": "weights", "step": 0.5, "size": 20}),
    ],
)
def test_figures_long_names_text_is_inside_and_does_not_overlap(n_classes, n_features, parameters):
    names = [LONG_NAME.format(index) for index in range(n_features)]
    dataset = make_dataset(LONG_CLASSES[:n_classes], names, class_size=9)
    for figure in list_run_figures(fit_run(dataset, {"folds": 3, "baselines": []}, **parameters)):
        texts = [text for text in find_shapes(figure.chart, Text) if text.content]
        assert len(texts) > 5
        page = Bbox.from_bounds(0, 0, WIDTH, figure.chart.height)
        boxes = {text: get_bounding_box(text) for text in texts}
        for text, box in boxes.items():
            assert page.count_contains(box.corners()) == 4, (figure.name, text)
        # The boxes around slanted labels overlap although the labels do not.
        for first, second in combinations([text for text in texts if text.rotation % 90 == 0], 2):
            assert not boxes[first].overlaps(boxes[second]), (first, second)


def test_score_by_size_shows_search_path_and_nested_estimate(run, charts):
    chart, record = charts["score_by_size"], run.record
    winners = run.candidates[run.candidates["chosen"]][::-1]
    expected = chart.transform(winners["n_features"], winners["score"])
    np.testing.assert_allclose(find_shapes(chart, Line, BLUE)[0].points, expected)
    chosen = chart.transform(len(record.selected_features), record.search_score)
    np.testing.assert_allclose(find_shapes(chart, Markers, RED)[0].points, chosen)
    nested = next(line for line in find_shapes(chart, Line) if line.dashed)
    assert nested.points[0, 1] == chart.transform(1, record.estimate.accuracy)[0, 1]


def test_held_out_score_by_size_shows_inner_curve_and_chosen_size():
    run = fit_run(make_dataset(), size="cv")
    chart = next(item.chart for item in list_run_figures(run) if item.name.startswith("held_out"))
    curve = run.record.size_curve
    expected = chart.transform(curve.sizes, curve.scores)
    np.testing.assert_allclose(find_shapes(chart, Markers, BLUE)[0].points, expected)
    chosen = chart.transform(len(run.record.selected_features), 0)[0, 0]
    assert find_shapes(chart, Line, RED)[0].points[:, 0].tolist() == [chosen, chosen]


def test_precision_recall_area_is_scikit_learns_average_precision(run, charts):
    chart, predictions = charts["precision_recall"], run.predictions
    origin, corner = chart.transform([0, 1], [0, 1])
    recall, precision = ((find_shapes(chart, Line, BLUE)[0].points - origin) / (corner - origin)).T
    is_positive, probabilities = (
        predictions["label"] == "patient",
        predictions["probability patient"],
    )
    expected = average_precision_score(is_positive, probabilities)
    assert np.trapezoid(precision, recall) == pytest.approx(expected, abs=0.01)


def test_confusion_matrix_shows_counts_of_outer_predictions(run, charts):
    texts = find_shapes(charts["confusion_matrix"], Text)
    counts = sorted(
        (-text.y, text.x, int(text.content)) for text in texts if text.content.isdigit()
    )
    expected = pd.crosstab(run.predictions["label"], run.predictions["prediction"])
    assert [count for *_, count in counts] == expected.to_numpy().ravel().tolist()


def test_weights_bars_have_the_length_of_the_models_weights(run, charts):
    chart, weights = charts["weights"], run.model.weights().iloc[:, 0]
    labels = [text.content for text in find_shapes(chart, Text) if text.content in weights]
    ends = [bar.points[1, 0] for bar in find_shapes(chart, Polygon)[: len(weights)]]
    np.testing.assert_allclose(ends, chart.transform(weights[labels], 0)[:, 0])


def test_score_by_size_forward_search_leaves_unscored_sizes_blank():
    run = fit_run(make_dataset(), strategy="forward", size=2)
    chart = search.draw_score_by_size(run.candidates, run.record.chosen_round, "accuracy", None)
    is_blank = np.isnan(find_shapes(chart, Line, BLUE)[0].points[:, 1])
    assert is_blank.tolist() == [False, False, True, True, True, False]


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
    ("low", "high", "expected"),
    [
        (0, 1, ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]),
        (-0.07, 0.12, ["−0.05", "0.00", "0.05", "0.10"]),
        (0, 2500, ["0", "500", "1,000", "1,500", "2,000", "2,500"]),
    ],
)
def test_make_axis_ticks_are_round_and_inside_limits(low, high, expected):
    assert list(make_axis("", low, high).ticks.values()) == expected


def test_truncate_labels_keeps_them_distinct_and_on_one_line():
    names = [LONG_NAME.format("left"), LONG_NAME.format("right"), "a\nb\x00c"]
    labels, _ = truncate_labels(names, 144)
    assert labels[0].startswith("wavelet-LLH")
    assert labels[0].endswith("second_scan")
    assert labels[1:] == [f"{labels[0]} (2)", "a b c"]


def test_svg_and_png_place_shapes_at_the_same_position():
    shapes = [
        Markers(np.array([[36.0, 54.0]]), RED, diameter=10),
        Line(np.array([[0, 9], [72, 9], [np.nan, np.nan], [144, 9], [216, 9]]), BLUE, width=2),
    ]
    image = Image.open(io.BytesIO(rendering.render_png(shapes, 72)))
    pixels = [image.getpixel(point) for point in [(150, 75), (150, 262), (450, 262), (750, 262)]]
    assert pixels == [(213, 94, 0), (0, 114, 178), (255, 255, 255), (0, 114, 178)]
    svg = ElementTree.fromstring(rendering.render_svg(shapes, 72))
    assert svg.find(".//{*}circle").attrib == {"cx": "36.00", "cy": "18.00", "r": "5.00"}
    assert svg.find("{*}path").get("d") == "M0.00 63.00L72.00 63.00M144.00 63.00L216.00 63.00"


def test_render_files_ignores_users_matplotlib_style(charts):
    expected = charts["score_by_size"].render_files()
    rendering._get_font.cache_clear()
    rendering._get_text_outline.cache_clear()
    with mpl.rc_context({"font.size": 30, "font.weight": "bold", "text.usetex": True}):
        assert charts["score_by_size"].render_files() == expected
    image = Image.open(io.BytesIO(expected["png"]))
    assert (image.width, round(image.info["dpi"][0])) == (1650, 300)
