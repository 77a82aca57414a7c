import numpy as np

from rfesvm.app.cli.main import main
from tests.data.samples import make_patients, write_file


def test_inspect_prints_reading_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = make_patients().assign(subject=np.arange(24) // 2, site=["A", "\x1b[2JB"] * 12)
    path = write_file(tmp_path, frame)
    assert main(["inspect", path.name, "data.sites=site", "data.exclude=[volume]"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Read table.csv: 24 rows, 3 features.",
        "Orientation: each sample is a row.",
        "Label 'label': healthy (12), ill (12).",
        "Groups 'subject': 12, each kept whole in every split.",
        "Sites 'site': \\x1b[2JB (12), A (12).",
        "Missing values, to be imputed: 1.",
        "Set aside (excluded): 'volume'.",
        "Set aside (the groups): 'subject'.",
        "Set aside (the sites): 'site'.",
        "Features: 'age', 'glucose' and 'texture'.",
        "Missing values by column: 'glucose' (1).",
    ]
    assert list(tmp_path.iterdir()) == [path]


def test_inspect_invalid_setting_exits_with_status_2(tmp_path, capsys):
    assert main(["inspect", str(write_file(tmp_path, make_patients())), "data.label=lable"]) == 2
    assert "Did you mean 'label'" in capsys.readouterr().err


def test_inspect_task_regression_describes_continuous_label(tmp_path, capsys):
    path = write_file(tmp_path, make_patients().assign(label=np.arange(24) % 5))
    assert main(["inspect", str(path), "task=regression", "data.label_range=[0,3]"]) == 0
    assert "Label 'label': continuous, from 0 to 3, with median 1.5." in capsys.readouterr().out
