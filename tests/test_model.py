from dataclasses import replace

import numpy as np
import polars
import pyarrow
import pytest
from sklearn.svm import SVC

from rfesvm import InputError
from rfesvm.app.mlflow_model import _load_pyfunc
from rfesvm.cells import CellFormat
from rfesvm.results import load_model
from rfesvm.results.model_file import save_model
from tests.classic import make_classic_selector
from tests.preprocessing.tables import make_clinical_table, preprocess_with_pandas


@pytest.fixture(scope="module")
def frame():
    return make_clinical_table()[0]


@pytest.fixture(scope="module")
def model():
    """A model on all six columns of the clinical table."""
    return make_classic_selector(size=6).fit(*make_clinical_table()).model_


def test_decision_function_single_sample_uses_training_statistics():
    frame, y = make_clinical_table()
    model = make_classic_selector(size=4, confounds=["age", "site"]).fit(frame, y).model_
    standardized = preprocess_with_pandas(frame)
    expected = SVC(kernel="linear", tol=1e-7).fit(standardized, y).decision_function(standardized)
    decisions = [model.decision_function(frame.iloc[[row], ::-1])[0] for row in range(8)]
    assert decisions == pytest.approx(expected[:8], abs=1e-4)


def test_decision_function_unseen_category_matches_no_known_one(model, frame):
    deviation = frame["stage"].fillna("I").eq("II").std()
    known, unseen = (model.decision_function(frame.assign(stage=stage)) for stage in ("II", "IV"))
    assert known - unseen == pytest.approx(model.weights().loc["stage = II"].item() / deviation)


def test_decision_function_other_spellings_give_equal_values(model, frame):
    respelled = frame.assign(
        site=" " + frame["site"].str.upper(),
        stage=frame["stage"].fillna("N/A"),
        a=frame["a"].astype(object).fillna("NA"),
        b=frame["b"].map(lambda value: f"{value:.12f}".replace(".", ",")),
    )
    np.testing.assert_allclose(model.decision_function(respelled), model.decision_function(frame))


def test_decision_function_censored_cell_is_below_the_training_range(model, frame):
    low = frame["b"].min() - np.ptp(frame["b"]) / 10
    censored, expected = (frame.iloc[[0]].assign(b=value) for value in ("<LOD", low))
    assert model.decision_function(censored) == pytest.approx(model.decision_function(expected))


@pytest.mark.parametrize(
    ("conventions", "cell", "value"),
    [
        ({"decimal_mark": ","}, "1,234", 1.234),
        ({"decimal_mark": ","}, "1.234", 1234.0),
        ({"percent_columns": ("b",)}, 45, 0.45),
        ({"percent_columns": ("b",)}, "45%", 0.45),
        ({"sentinels": (-999.0,)}, -999, np.nan),
        ({"missing": ("-1", "refused")}, -1, np.nan),
        ({"missing": ("-1", "refused")}, "refused", np.nan),
        ({"censored": ("n.d.",)}, "n.d.", 0.05),
    ],
)
def test_with_schema_applies_the_training_cell_format(model, frame, conventions, cell, value):
    cell_format = CellFormat(ranges={"b": (0.1, 0.9)}, **conventions)
    sample = frame.iloc[[0]]
    decision = model.with_schema(cell_format=cell_format).decision_function(sample.assign(b=cell))
    assert decision == pytest.approx(model.decision_function(sample.assign(b=value)))


def test_predict_integer_column_labels_are_matched_by_name():
    frame, y = make_clinical_table()
    frame = frame[["a", "b", "c"]].set_axis([2, 0, 1], axis=1)
    model = make_classic_selector(size=3).fit(frame, y).model_
    expected = model.decision_function(frame.to_numpy())
    for renamed in (frame[[0, 1, 2]], frame[[1, 2, 0]].rename(columns=str)):
        np.testing.assert_array_equal(model.decision_function(renamed), expected)
    with pytest.raises(InputError, match="needs the columns '2'"):
        model.predict(frame.rename(columns={2: 3}))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda frame: frame.drop(columns=["b", "site"]), "needs the columns 'b' and 'site'"),
        (lambda frame: frame.assign(b="high"), "'high' in row 1, column 'b' is not a number"),
        (lambda frame: frame.assign(b=np.inf), "'b' has an infinite value"),
        (lambda frame: frame[[*frame, "b"]], "Two columns are named 'b'"),
        (lambda frame: frame.to_numpy()[:, :3], r"got shape \(30, 3\)"),
    ],
)
def test_predict_invalid_input_raises(model, frame, edit, message):
    with pytest.raises(InputError, match=message):
        model.predict(edit(frame))


def test_predict_harmonized_model_reads_sites_from_argument_or_column():
    frame, y = make_clinical_table()
    features, sites = frame.drop(columns="site"), frame["site"]
    selector = make_classic_selector(size=5, harmonization="combat").fit(features, y, sites=sites)
    expected = selector.model_.decision_function(features, sites=sites)
    model = selector.model_.with_schema(site_column="site")
    np.testing.assert_array_equal(
        model.decision_function(frame.assign(site=sites.str.upper())), expected
    )

    assert model.find_unseen_sites(["North", "west", None]) == ["west"]
    unharmonized = replace(model, preprocessor=replace(model.preprocessor, combat=None))
    with pytest.warns(UserWarning, match="the site 'west'"):
        unseen = model.decision_function(frame.assign(site="west"))
    np.testing.assert_array_equal(unseen, unharmonized.decision_function(features))
    assert not np.allclose(unseen, expected)
    with pytest.raises(InputError, match="pass sites, or a DataFrame with the column 'site'"):
        model.predict(features)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.skops"
    save_model(model, path)
    return path


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"b": np.nan}, "needs 'b', for which X has no values"),
        ({"stage": None}, "needs 'stage', for which X has no values"),
        ({"age": lambda frame: frame["age"] * 365}, "'age' ranges from .* Convert it"),
    ],
)
def test_predict_misleading_column_raises_for_saved_model_only(
    model, model_path, frame, columns, message
):
    new_frame = frame.assign(**columns)
    for saved_model in (load_model(model_path), _load_pyfunc(model_path)):
        with pytest.raises(InputError, match=message):
            saved_model.predict(new_frame)
    # A cross-validation fold can have such a column.
    assert len(model.predict(new_frame)) == len(frame)


@pytest.mark.parametrize("columns", [{}, {"b": np.nan}, {"stage": None}, {"age": 50}])
def test_predict_saved_model_accepts_single_row(model, model_path, frame, columns):
    row = frame.iloc[[0]].assign(**columns)
    expected = model.decision_function(row)
    assert load_model(model_path).decision_function(row) == pytest.approx(expected)


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.Table.from_pandas])
def test_decision_function_other_data_frame_matches_columns_by_name(model, frame, convert):
    reversed_frame = convert(frame.iloc[:, ::-1])
    np.testing.assert_array_equal(
        model.decision_function(reversed_frame), model.decision_function(frame)
    )
