"""Expand a sweep into jobs, and run them through Hydra's launchers and its Optuna sweeper.

This is the only module that uses Hydra's private API.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from rfesvm.app.config.composition import (
    compose_config,
    count_cores,
    initialize_hydra,
    require_used_keys,
    resolve_run_config,
)
from rfesvm.app.config.overrides import Command, format_override
from rfesvm.app.config.text import quote_value
from rfesvm.errors import InputError
from rfesvm.settings.run_config import RunConfig

# A job's return value. Optuna maximizes its float.
Result = TypeVar("Result", bound=SupportsFloat)


@dataclass(frozen=True)
class Job:
    """One combination of a sweep's values. Its `config` is not validated yet."""

    overrides: list[str]
    config: RunConfig


@contextmanager
def open_launcher(command: Command) -> Iterator["SweepLauncher"]:
    """Initialize Hydra, and expand the sweep of `command`."""
    with initialize_hydra(command):
        yield SweepLauncher(command)


class SweepLauncher:
    """A sweep's jobs, and the launcher and sweeper that its command chose."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._hydra = compose_config(command.get_fixed_overrides()).hydra
        self.is_sampled = bool(self._hydra.runtime.choices["hydra/sweeper"] == "optuna")
        self._jobs = _expand_grid(command, self.is_sampled)
        self.configs = [job.config for job in self._jobs]
        self.job_count = self._hydra.sweeper.n_trials if self.is_sampled else len(self._jobs)

    def allocate_cores(self) -> tuple[list[str], int]:
        """Return the launcher's overrides and each job's `n_jobs`, without oversubscription."""
        launcher, config = self._hydra.launcher, self.configs[0]
        n_cores = count_cores(config.search.n_jobs)
        n_ready_jobs = self._hydra.sweeper.n_jobs if self.is_sampled else self.job_count
        match self._hydra.runtime.choices["hydra/launcher"]:
            case "joblib":
                requested = n_cores if launcher.n_jobs == -1 else count_cores(launcher.n_jobs)
                # On a Dask cluster the jobs run in sequence, and each uses every worker.
                concurrency = 1 if config.execution.cluster else min(requested, n_ready_jobs)
                overrides = [f"hydra.launcher.n_jobs={concurrency}"]
                overrides.append("hydra.launcher.batch_size='1'")
                return overrides, max(1, n_cores // concurrency)
            case "submitit_local":  # It starts every job at once.
                return [], launcher.cpus_per_task or max(1, n_cores // n_ready_jobs)
            case "submitit_slurm":
                return [], launcher.cpus_per_task or 1
        return [], n_cores

    def launch_jobs(
        self,
        output_directory: Path,
        run_job: Callable[[RunConfig, int], Result],
        on_crash: Callable[[RunConfig, str], Result],
    ) -> list[Result]:
        """Call `run_job(config, job_number)` for each job.

        `on_crash(config, reason)` gives the result of a job whose process died. A sampled sweep
        returns no results, since a failed trial is an ordinary part of a study.
        """
        overrides, n_jobs = self.allocate_cores()
        directory_override = f"output_dir={quote_value(str(output_directory))}"
        overrides += [directory_override, *self._get_sweeper_overrides()]
        config = compose_config(self._command.get_fixed_overrides() + overrides)
        plugin_arguments: dict[str, Any] = {
            "config": config,
            "hydra_context": HydraContext(
                GlobalHydra.instance().config_loader(), Callbacks(config)
            ),
            "task_function": partial(_call_job, run_job, n_jobs, Path.cwd()),
        }
        if self.is_sampled:
            arguments = [format_override(*item) for item in self._command.values.items()]
            _run_optuna(plugin_arguments, [*arguments, directory_override])
            return []
        launcher = Plugins.instance().instantiate_launcher(**plugin_arguments)

        def launch_batch(first_number: int, jobs: Sequence[Job]) -> list[Result]:
            try:
                batch = [[*job.overrides, directory_override] for job in jobs]
                return [item.return_value for item in launcher.launch(batch, first_number)]
            except _get_worker_errors() as error:
                if len(jobs) == 1:
                    return [on_crash(jobs[0].config, str(error).strip().partition("\n")[0])]
            # The error does not identify the job. Finished jobs return at once; the others resume.
            numbered_jobs = enumerate(jobs, first_number)
            return [launch_batch(number, [job])[0] for number, job in numbered_jobs]

        return launch_batch(0, self._jobs)

    def _get_sweeper_overrides(self) -> list[str]:
        if not self.is_sampled:
            return []
        overrides = ["hydra.sweeper.direction=maximize", "hydra.sweeper.max_failure_rate=1.0"]
        # A seeded sampler repeats its trials on a resume, where the finished ones return at once.
        if self._hydra.sweeper.sampler.get("seed", 0) is None:
            overrides.append(f"hydra.sweeper.sampler.seed={self.configs[0].search.random_state}")
        return overrides


def _expand_grid(command: Command, is_sampled: bool) -> list[Job]:
    """Return a job for each distinct combination: the linear kernel runs once for all gammas.

    If Optuna samples the jobs (`is_sampled`), these only represent them during validation.
    """
    axes = [
        [format_override(key, value) for value in _list_values(command, key, is_sampled)]
        for key in command.sweeps
    ]
    fixed_overrides = command.get_fixed_overrides()
    jobs: list[Job] = []
    for combination in product(*axes):
        overrides = [*fixed_overrides, *combination]
        config = resolve_run_config(compose_config(overrides))
        if all(config != job.config for job in jobs):
            # The launcher adds Hydra's own overrides again.
            jobs.append(Job(overrides[len(command.hydra_overrides) :], config))
    require_used_keys(command.values, [job.config for job in jobs])
    return jobs


def _list_values(command: Command, key: str, is_sampled: bool) -> list[str]:
    sweep = command.sweeps[key]
    if sweep.is_discrete_sweep():
        values = list(sweep.sweep_string_iterator())
        if not values:
            raise InputError(f"{key}={command.values[key]} is an empty range.")
        return values[-1:] if is_sampled and sweep.is_range_sweep() else values
    if not is_sampled:
        raise InputError(f"{key}={command.values[key]} needs hydra/sweeper=optuna to sample it.")
    interval: Any = sweep.value()
    return [str(interval.end)]


def _call_job(
    run_job: Callable[[RunConfig, int], Result],
    n_jobs: int,
    working_directory: Path,
    hydra_config: DictConfig,
) -> Result:
    # joblib reuses its workers, which keep the working directory of an earlier sweep.
    os.chdir(working_directory)
    config = resolve_run_config(hydra_config)
    config = replace(config, search=replace(config.search, n_jobs=n_jobs))
    return run_job(config, HydraConfig.get().job.num)


def _run_optuna(plugin_arguments: dict[str, Any], arguments: list[str]) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("hydra_plugins.hydra_optuna_sweeper").setLevel(logging.ERROR)
    try:
        Plugins.instance().instantiate_sweeper(**plugin_arguments).sweep(arguments)
    except ValueError as error:
        raise InputError(f"Optuna could not finish the sweep: {error}") from error


def _get_worker_errors() -> tuple[type[Exception], ...]:
    """Return the exceptions that the launchers raise when a job's process dies."""
    try:
        from submitit.core.utils import UncompletedJobError
    except ImportError:
        return (BrokenExecutor,)
    return BrokenExecutor, UncompletedJobError
