"""The `tracking.` settings."""

from dataclasses import dataclass

from rfesvm.settings.constraints import BOOLEAN, NONE, TEXT, require_choice
from rfesvm.settings.declaration import declare_setting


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
