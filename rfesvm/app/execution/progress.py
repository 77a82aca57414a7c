"""A run's progress and remaining time: a bar on a terminal, and occasional lines in a log."""

from math import ceil
from time import monotonic, process_time
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rfesvm.app.terminal import stderr_console
from rfesvm.selection.strategy import list_speed_hints
from rfesvm.settings.run_config import RunConfig

# A run with more time remaining is announced, with the faster settings.
LONG_RUN_SECONDS = 600.0
# A rate that is measured over a shorter time is mostly noise.
MIN_MEASUREMENT_SECONDS = 2.0
FIRST_LINE_SECONDS = 5.0
MAX_LINE_INTERVAL_SECONDS = 600.0


class ProgressReporter:
    """Counts work in searches, and extrapolates the time left from the current stage's rate.

    The search on all samples comes first. The `n_nested_searches` of the nested estimate follow,
    `concurrency` at once. A `prefix` names a sweep's job, which shares the terminal and has no bar.
    """

    def __init__(
        self, n_nested_searches: int, concurrency: int, speed_hints: list[str], prefix: str = ""
    ) -> None:
        self._total, self._concurrency = 1 + n_nested_searches, concurrency
        self._speed_hints, self._prefix = speed_hints, prefix
        self._is_announced = False
        self._creation_time = monotonic()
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
        self._task = self._bar.add_task("Searching", total=self._total, remaining="")
        self.reset_rate("Searching", 0.0)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def reset_rate(self, description: str, completed: float) -> None:
        """Show that `completed` searches are done, and measure the rate from here."""
        self._start = completed, monotonic(), process_time()
        self._bar.update(self._task, description=description, completed=completed)

    def report_progress(self, description: str, completed: float) -> None:
        """Show that `completed` searches are done, and the estimated time remaining."""
        initial, start_time, start_cpu_time = self._start
        if completed <= initial:
            return
        measured, concurrency = monotonic() - start_time, self._concurrency
        n_batches = ceil((self._total - max(initial, 1)) / concurrency)
        if initial < 1:
            # A nested search has one core. While this process is idle, its workers use all.
            cpu_seconds = process_time() - start_cpu_time
            core_seconds = cpu_seconds + max(measured - cpu_seconds, 0) * concurrency
            seconds = measured * (1 - completed) + core_seconds * n_batches
            seconds /= completed - initial
        else:
            # The first of several concurrent searches ends when the others are nearly done too.
            seconds = measured * (n_batches / ceil((completed - initial) / concurrency) - 1)
        remaining = f"about {format_duration(seconds)} left"
        self._bar.update(
            self._task, description=description, completed=completed, remaining=remaining
        )
        if measured < MIN_MEASUREMENT_SECONDS:
            return
        elapsed = monotonic() - self._creation_time
        if seconds > LONG_RUN_SECONDS and not self._is_announced:
            self._announce_duration(seconds)
        elif self._bar.disable and elapsed >= self._next_line_seconds and seconds >= 1:
            # Exponential backoff keeps a long run's log short.
            self._next_line_seconds = elapsed + min(elapsed, MAX_LINE_INTERVAL_SECONDS)
            fraction = completed / self._total
            stderr_console.print(f"{self._prefix}{description}: {fraction:.0%}, {remaining}")

    def _announce_duration(self, seconds: float) -> None:
        self._is_announced = True
        scope = ", the nested estimate included" if self._total > 1 else ""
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
