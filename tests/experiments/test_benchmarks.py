"""The benchmark runs in miniature, and times its peers on the subsets that the search scored."""

import re
import sys

import pytest

from experiments.benchmarks import peers
from experiments.benchmarks.__main__ import PARTS, UNPUBLISHED_PARTS, main
from experiments.benchmarks.inputs import Data
from experiments.studies.tables import DOCS
from tests.classic import make_classic_selector
from tests.oracles import iter_scored_subsets
from tests.synthetic import make_classification_data


def find_table_names(page):
    return re.findall(r"<!-- (\w+): start -->\n\|", page.read_text("utf-8"))


@pytest.mark.parametrize("part", PARTS)
def test_main_miniature_prints_table(part, tmp_path, capsys):
    page = tmp_path / "page.md"
    options = ["--miniature", f"--page={page}", f"--baseline={sys.executable}"]
    main([str(tmp_path), *options, "--only", part])
    assert re.search(r"\| [\d.]+ m?s\b", capsys.readouterr().out)
    assert part in UNPUBLISHED_PARTS or find_table_names(page) == [part]
    assert (tmp_path / "images" / "benchmark.png").exists() == (part == "classic")


def test_manual_has_table_of_every_published_part():
    assert set(find_table_names(DOCS / "benchmarks.md")) == PARTS.keys() - UNPUBLISHED_PARTS


@pytest.mark.parametrize("strategy", ["backward", "forward", "floating"])
def test_extrapolate_search_time_from_every_subset_is_exact(strategy):
    X, y = make_classification_data(20, 6)
    selector = make_classic_selector(strategy=strategy).fit(X, y)
    total = peers.extrapolate_search_time(
        lambda _, data: abs(data.X).sum(), selector, Data("test", X, y), len(selector.history_)
    )
    expected = sum(abs(X[:, subset]).sum() for subset, _ in iter_scored_subsets(selector))
    assert total == pytest.approx(expected)
