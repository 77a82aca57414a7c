import json

import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_cohort, load_dataset
from tests.data.samples import write_file

MODEL_COLUMNS = ["f3", "f7"]


def make_rows(n_rows, seed, **columns):
    values = np.random.default_rng(seed).normal(size=(n_rows, 12)).round(5)
    frame = pd.DataFrame(values).add_prefix("f")
    return frame.assign(label=np.resize(["a", "b"], n_rows), **columns)


def add_noise(frame):
    """Return another measurement of the same subjects."""
    noise = np.random.default_rng(9).normal(size=(len(frame), 12))
    return frame.assign(**{f"f{c}": frame[f"f{c}"] + 0.7 * noise[:, c] for c in range(12)})


def find_training_rows(directory, training, new):
    schema = load_dataset(write_file(directory, training)).build_schema(MODEL_COLUMNS)
    cohort = load_cohort(write_file(directory, new), json.loads(json.dumps(schema)), MODEL_COLUMNS)
    np.testing.assert_array_equal(cohort.is_scored, ~cohort.is_training)
    return np.flatnonzero(cohort.is_training).tolist()


@pytest.mark.parametrize("columns", [slice(None), [*MODEL_COLUMNS, "label"]])
def test_overlap_copied_rows_are_recognized_without_ids(tmp_path, columns):
    training = make_rows(60, 0)
    copies = training[:10].astype(dict.fromkeys(MODEL_COLUMNS, "float32"))
    new = pd.concat([make_rows(20, 1), copies]).loc[:, columns]
    assert find_training_rows(tmp_path, training, new) == list(range(20, 30))


def test_overlap_remeasured_samples_are_recognized_by_id(tmp_path):
    training = make_rows(60, 0, id=[f"TCGA-{7 * n:03}" for n in range(60)])
    new = make_rows(4, 1, id=["x1", "tcga-014", "x2", "TCGA-021"])
    assert find_training_rows(tmp_path, training, new) == [1, 3]


@pytest.mark.parametrize("id_format", ["{}", "P{:02}"])
@pytest.mark.parametrize("name", ["id", "subject"])
def test_overlap_serial_ids_count_only_if_rows_are_alike(tmp_path, name, id_format):
    ids = [id_format.format(n + 1) for n in range(60)]
    training = make_rows(60, 0, **{name: ids})
    assert find_training_rows(tmp_path, training, make_rows(40, 1, **{name: ids[:40]})) == []
    assert find_training_rows(tmp_path, training, add_noise(training[:40])) == list(range(40))


def test_overlap_extends_to_other_rows_of_subject(tmp_path):
    training = make_rows(60, 0)
    new = pd.concat([make_rows(5, 1), training[:1]]).assign(subject=["u", "u", "v", "v", "w", "w"])
    assert find_training_rows(tmp_path, training, new) == [4, 5]


def test_overlap_equal_rows_of_discrete_features_are_not_recognized(tmp_path):
    training, new = (
        make_rows(80, seed)[["label", "f1", *MODEL_COLUMNS]].round() for seed in (0, 1)
    )
    assert find_training_rows(tmp_path, training, new) == []


def test_schema_holds_no_id(tmp_path):
    training = make_rows(30, 0, patient=[f"Smith{n}" for n in range(30)])
    assert "Smith" not in json.dumps(load_dataset(write_file(tmp_path, training)).schema)
