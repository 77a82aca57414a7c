"""A run's progress and remaining time: a bar on a terminal, and occasional lines in a log."""

from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rfesvm.app.execution.time_estimator import TimeEstimator
from rfesvm.app.terminal import stderr_console
from rfesvm.selection.speed_hints import list_speed_hints
from rfesvm.settings.run_config import RunConfig

# A run with more time remaining is announced, with the faster settings.
LONG_RUN_SECONDS = 600.0
# A rate that is measured over a shorter time is mostly noise.
MIN_MEASUREMENT_SECONDS = 2.0
FIRST_LINE_SECONDS = 5.0
MAX_LINE_INTERVAL_SECONDS = 600.0


class ProgressReporter:
    """Shows the work that is done, and the time that `estimator` says is left."""

    def __init__(self, estimator: TimeEstimator, speed_hints: list[str], prefix: str = "") -> None:
        """A `prefix` names a sweep's job, which shares the terminal and so draws no bar."""
        self._estimator, self._speed_hints, self._prefix = estimator, speed_hints, prefix
        self._is_announced = False
        self._next_line_seconds = FIRST_LINE_SECONDS
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[remaining]}"),
            console=stderr_console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=bool(prefix) or not stderr_console.is_terminal,
        )
        self._task = self._bar.add_task("Searching", total=estimator.total, remaining="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def reset_rate(self, description: str, completed: float) -> None:
        """Show that `completed` searches are done, and measure the rate from here."""
        self._estimator.reset_measurement(completed)
        self._bar.update(self._task, description=description, completed=completed)

    def report_progress(self, description: str, completed: float) -> None:
        """Show that `completed` searches are done, and the estimated time remaining."""
        estimator = self._estimator
        seconds = estimator.estimate_remaining_seconds(completed)
        if seconds is None:
            return
        remaining = f"about {format_duration(seconds)} left"
        self._bar.update(
            self._task, description=description, completed=completed, remaining=remaining
        )
        if estimator.measured_seconds < MIN_MEASUREMENT_SECONDS:
            return
        elapsed = estimator.elapsed_seconds
        if seconds > LONG_RUN_SECONDS and not self._is_announced:
            self._announce_duration(seconds)
        elif self._bar.disable and elapsed >= self._next_line_seconds and seconds >= 1:
            # Exponential backoff keeps a long run's log short.
            self._next_line_seconds = elapsed + min(elapsed, MAX_LINE_INTERVAL_SECONDS)
            fraction = completed / estimator.total
            stderr_console.print(f"{self._prefix}{description}: {fraction:.0%}, {remaining}")

    def _announce_duration(self, seconds: float) -> None:
        self._is_announced = True
        scope = ", the nested estimate included" if self._estimator.total > 1 else ""
        lines = [f"{self._prefix}Expected time: about {format_duration(seconds)}{scope}."]
        if self._speed_hints:
            lines.append("Faster (Ctrl-C stops this run):")
            lines += [f"  {hint}" for hint in self._speed_hints]
        stderr_console.print("\n".join(lines))


def list_run_speed_hints(config: RunConfig, n_features: int) -> list[str]:
    """Return the changes of settings that would shorten this run, the most useful first."""
    evaluation = config.execution.evaluation
    is_loo = config.evaluation is not None and config.evaluation.folds == "loo"
    hints = {
        "evaluation=nested: no repeats or permutations": evaluation == "thorough",
        "evaluation.folds=10: ten outer folds": is_loo,
        "evaluation=none: the features only, with no estimate to report": evaluation == "nested",
    }
    evaluation_hints = [hint for hint, applies in hints.items() if applies]
    return [*list_speed_hints(config.search, n_features), *evaluation_hints]


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"
