import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_dataset
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

IDS = [f"S{row}" for row in range(24)]


def write_with_footer(directory, footer):
    frame = make_patients()
    frame.insert(0, "id", IDS)
    return write_file(directory, frame.to_csv(index=False, lineterminator="\n") + footer)


@pytest.mark.parametrize(
    "footer", ["Mean,,1,2,3,4\nSD,,1,1,1,1\n", ",Median,1,2,3,4\n", "* Values in ng/mL,,,,,\n"]
)
def test_load_dataset_footer_is_dropped_with_note(tmp_path, footer):
    dataset = load_dataset(write_with_footer(tmp_path, footer))
    assert dataset.ids.tolist() == IDS
    np.testing.assert_array_equal(dataset.X, make_patients()[FEATURES])
    assert "left out (row 26" in dataset.notes[0]


@pytest.mark.parametrize("row", ["S24,,1,2,3,4\n", "S24,,,,,\n"])
def test_load_dataset_last_sample_without_label_raises(tmp_path, row):
    with pytest.raises(InputError, match="label is missing in row 26"):
        load_dataset(write_with_footer(tmp_path, row))


@pytest.mark.parametrize("n_assays", [6, 120])
def test_load_dataset_long_format_raises_with_cause(tmp_path, n_assays):
    samples, assays = np.divmod(np.arange(24 * n_assays), n_assays)
    frame = pd.DataFrame({"sample": np.take(IDS, samples), "label": samples % 2})
    frame["assay"] = [f"protein {assay}" for assay in assays]
    frame["NPX"] = np.random.default_rng(0).normal(size=len(frame))
    path = write_file(tmp_path, frame.assign(LOD=assays % 5 / 7))
    with pytest.raises(InputError, match=r"long format.*'sample'.*'assay'.*'NPX'"):
        load_dataset(path)
    assert load_dataset(path, exclude="assay").n_features == 2
