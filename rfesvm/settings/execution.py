"""The settings of the command that no Python function has."""

from dataclasses import dataclass

from rfesvm.settings.declaration import BOOLEAN, NONE, TEXT, declare_setting, require_choice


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


@dataclass(frozen=True)
class TrackingSettings:
    """Where a run is logged."""

    name: str = declare_setting(
        "mlflow", require_choice("mlflow", "none"), "mlflow or none.", key="tracking"
    )
    uri: str | None = declare_setting(
        None,
        TEXT | NONE,
        "The MLflow store. By default MLFLOW_TRACKING_URI, else ./mlflow.db.",
        syntax="text",
    )
    experiment: str = declare_setting("rfesvm", TEXT, "The MLflow experiment.", syntax="text")
    log_samples: bool = declare_setting(
        False, BOOLEAN, "Whether per-sample data goes to a remote tracking server."
    )

    @property
    def is_enabled(self) -> bool:
        return self.name != "none"
