"""The settings of the command that no Python function has."""

from dataclasses import dataclass

from rfesvm.settings.constraints import NONE, TEXT, require_choice
from rfesvm.settings.declaration import declare_setting


@dataclass(frozen=True)
class ExecutionSettings:
    """Which estimate a run computes, on what hardware, and where it writes."""

    evaluation: str = declare_setting(
        "nested",
        require_choice("nested", "thorough", "none"),
        "nested, thorough (repeats, a permutation test and all baselines) or none.",
    )
    cluster: str | None = declare_setting(
        None, TEXT | NONE, "local, or the address of a Dask scheduler.", syntax="text"
    )
    output_dir: str | None = declare_setting(
        None,
        TEXT | NONE,
        "By default a new directory in ./rfesvm-runs. A stopped run's directory resumes it.",
        syntax="text",
    )
