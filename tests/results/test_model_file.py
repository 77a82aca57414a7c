import numpy as np
import pytest
import skops.io

from rfesvm.cells import CellFormat
from rfesvm.results import load_model, save_model
from tests.classic import make_classic_selector
from tests.preprocessing.tables import make_clinical_table
from tests.synthetic import make_classification_data


@pytest.mark.parametrize(
    ("kernel", "scaling"),
    [("linear", "quantile"), ("linear", "blended"), ("rbf", "log"), ("poly", "standard")],
)
def test_load_model_saved_model_gives_equal_outputs(kernel, scaling, tmp_path):
    frame, y = make_clinical_table()
    frame["b"] = np.exp(frame["b"])
    options = {"size": 4, "scaling": scaling, "confounds": ["age"], "harmonization": "combat"}
    selector = make_classic_selector(kernel, **options)
    model = selector.fit(frame.drop(columns="site"), y, sites=frame["site"]).model_
    model = model.with_schema(cell_format=CellFormat(missing=("refused",)), site_column="site")
    model = model.with_calibration(model.pair_decisions(frame), y)
    save_model(model, tmp_path / "model.skops")

    loaded = load_model(tmp_path / "model.skops")
    new = frame.assign(c=[frame["c"][0], *["refused"] * (len(frame) - 1)])
    np.testing.assert_allclose(loaded.pair_decisions(new), model.pair_decisions(new), rtol=1e-10)
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), rtol=1e-10)


@pytest.mark.parametrize("scaling", ["standard", "quantile"])
def test_save_model_linear_kernel_keeps_no_training_rows(scaling, tmp_path):
    X, y = make_classification_data(30, 6, n_classes=3)
    model = make_classic_selector(size=4, scaling=scaling).fit(X, y).model_
    save_model(model, tmp_path / "model.skops")
    stored = skops.io.load(tmp_path / "model.skops")["model"]
    assert stored["support_vectors"] is None
    np.testing.assert_array_equal(stored["coef"].T, model.weights())
    if scaling == "quantile":
        sorted_columns = np.sort(X[:, model.positions], axis=0).T
        np.testing.assert_array_equal(stored["preprocessor"]["scaler"]["knots"], sorted_columns)
