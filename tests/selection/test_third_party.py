"""The strategy of docs/extending.md, in a separate distribution, run from the command."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd

from tests.synthetic import make_classification_data

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")


def install_distribution(site_directory):
    """Write the module and the metadata that an installer would."""
    source = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    project = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["project"]
    [(group, entry_points)] = project["entry-points"].items()
    metadata_directory = site_directory / "rfesvm_shortlist-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (site_directory / "rfesvm_shortlist.py").write_text(source)
    (metadata_directory / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entry_points.items())]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))


def test_installed_strategy_runs_from_command_and_appears_in_methods(tmp_path):
    install_distribution(tmp_path / "site")
    X, y = make_classification_data(20, 5)
    pd.DataFrame(X).add_prefix("gene").assign(label=y).to_csv(tmp_path / "data.csv", index=False)
    process = subprocess.run(
        [
            *(sys.executable, "-c", "from rfesvm.app.cli.main import main; exit(main())"),
            *("data.csv", "strategy=shortlist", "strategy.length=2", "size=2", "n_jobs=1"),
            *("tracking=none", "evaluation=none", "output_dir=run"),
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr

    result = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))
    assert result["settings"]["strategy"] == {"name": "shortlist", "length": 2}
    candidates = pd.read_csv(tmp_path / "run" / "candidates.csv")
    assert candidates.groupby("round").size().tolist() == [1, 2, 2, 2]
    report = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "Each round scored the removal of the 2 features" in report
    assert "backward elimination" not in report
