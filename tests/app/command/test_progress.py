"""The estimate of the remaining time, on a fake clock."""

import io

import pytest
from rich.console import Console

from rfesvm.app.config.composition import load_run_config
from rfesvm.app.config.overrides import parse_command
from rfesvm.app.execution.progress import ProgressReporter, format_duration, list_run_speed_hints


def capture_progress(monkeypatch, measurements, n_folds, is_terminal=False, concurrency=1, load=1):
    """Return the output for `measurements` of (seconds, completed searches) on `load` threads."""
    stream, now = io.StringIO(), [0.0]
    console = Console(
        file=stream, force_terminal=is_terminal, force_interactive=is_terminal, width=120
    )
    monkeypatch.setattr("rfesvm.app.execution.progress.stderr_console", console)
    monkeypatch.setattr("rfesvm.app.execution.progress.monotonic", lambda: now[0])
    monkeypatch.setattr("rfesvm.app.execution.progress.process_time", lambda: load * now[0])
    with ProgressReporter(n_folds, concurrency, ["a hint"]) as progress:
        for index, (now[0], completed) in enumerate(measurements):
            (progress.report_progress if index else progress.reset_rate)("Searching", completed)
    return stream.getvalue()


def test_long_run_is_announced_once_without_compile_time(monkeypatch):
    # 3 s for a thousandth of one of 11 searches is 33,000 s in all.
    output = capture_progress(monkeypatch, [(15, 0.0), (18, 0.001), (21, 0.002)], 10)
    assert output.count("Expected time: about 9 hours, the nested estimate included.") == 1
    assert "a hint" in output


def test_short_run_with_slow_start_is_not_announced(monkeypatch):
    assert capture_progress(monkeypatch, [(0, 0.0), (0.5, 0.0001), (2, 0.5), (4, 1.0)], 10) == ""


@pytest.mark.parametrize("is_terminal", [False, True])
def test_remaining_time_is_extrapolated(monkeypatch, is_terminal):
    output = capture_progress(monkeypatch, [(0, 0.0), (10, 0.25)], 0, is_terminal)
    assert "about 30 s left" in output


@pytest.mark.parametrize(
    ("arguments", "first", "last"),
    [
        ("backend=sklearn", "backend=native", "evaluation=none"),
        ("strategy=backward evaluation=thorough", "strategy=hybrid", "evaluation=nested"),
    ],
)
def test_speed_hints_list_search_before_evaluation(arguments, first, last):
    hints = list_run_speed_hints(load_run_config(parse_command(arguments.split())), 7000)
    assert hints[0].startswith(first)
    assert hints[-1].startswith(last)


def test_progress_is_reported_within_the_first_round(run_untracked, monkeypatch):
    # On wide data that round alone can take an hour.
    monkeypatch.setattr("rfesvm.selection.candidate_scorer.MAX_CHUNK_VALUES", 24)
    reports = []
    monkeypatch.setattr(ProgressReporter, "report_progress", lambda _, *item: reports.append(item))
    run_untracked("evaluation=none", "experiment=matlab")
    fractions = {fraction for text, fraction in reports if text == "Searching at 5 features"}
    assert len(fractions) >= 5


@pytest.mark.parametrize(
    ("start", "completed", "load", "expected"),
    [
        # Half of the first search took 5 s. Ten searches on four cores are three batches.
        (0, 0.5, 1, 5 + 3 * 10),  # on one thread
        (0, 0.5, 3, 5 + 3 * 30),  # on three threads
        (0, 0.5, 0.5, 5 + 3 * 25),  # half of the time in four worker processes
        # The first batch of the nested estimate took 5 s.
        (1, 2, 4, 2 * 5),
        (1, 5, 4, 2 * 5),
    ],
)
def test_remaining_time_accounts_for_concurrency(monkeypatch, start, completed, load, expected):
    measurements = [(0, start), (5, completed)]
    output = capture_progress(monkeypatch, measurements, 10, concurrency=4, load=load)
    assert f"about {expected} s left" in output


def test_format_duration_picks_the_unit():
    expected = ["5 s", "119 s", "10 minutes", "2 hours", "3 days"]
    assert [format_duration(seconds) for seconds in (5, 119, 600, 7200, 3e5)] == expected
