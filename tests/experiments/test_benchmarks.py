"""The benchmark runs in miniature, and times its peers on the subsets that the search scored."""

import re
import sys

import pytest

from experiments.benchmarks import peers
from experiments.benchmarks.__main__ import PARTS, main
from experiments.benchmarks.inputs import Data
from experiments.studies.tables import DOCS
from tests.classic import make_classic_selector
from tests.oracles import iter_scored_subsets
from tests.synthetic import make_classification_data


def find_table_names(page):
    return re.findall(r"<!-- (\w+): start -->\n\|", page.read_text("utf-8"))


# Each ThunderSVM part requires its own build.
@pytest.mark.parametrize("part", [name for name in PARTS if "thundersvm" not in name])
def test_main_miniature_writes_table(part, tmp_path):
    page = tmp_path / "page.md"
    baseline = ["--baseline", sys.executable] if part == "classic_baseline" else []
    main([str(tmp_path), "--miniature", "--page", str(page), "--only", part, *baseline])
    assert find_table_names(page) == [part]
    assert re.search(r"\| [\d.]+ m?s \|", page.read_text("utf-8"))
    assert (tmp_path / "images" / "benchmark.png").exists() == (part == "classic")


def test_main_miniature_writes_table_of_installed_thundersvm_build(tmp_path):
    pytest.importorskip("thundersvm")
    page, parts = tmp_path / "page.md", ["thundersvm_cpu", "thundersvm_gpu"]
    main([str(tmp_path), "--miniature", "--page", str(page), "--only", *parts])
    assert len(find_table_names(page)) == 1


def test_manual_has_markers_for_every_part():
    page = (DOCS / "benchmarks.md").read_text("utf-8")
    assert sorted(re.findall(r"<!-- (\w+): start -->", page)) == sorted(PARTS)


@pytest.mark.parametrize("strategy", ["backward", "forward", "floating"])
def test_extrapolate_search_time_from_every_subset_is_exact(strategy):
    X, y = make_classification_data(20, 6)
    selector = make_classic_selector(strategy=strategy).fit(X, y)
    total = peers.extrapolate_search_time(
        lambda _, data: abs(data.X).sum(), selector, Data("test", X, y), len(selector.history_)
    )
    expected = sum(abs(X[:, subset]).sum() for subset, _ in iter_scored_subsets(selector))
    assert total == pytest.approx(expected)
