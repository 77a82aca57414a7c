"""Compose the config with Hydra, and convert its errors to `InputError`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rfesvm.app.config.overrides import Command
from rfesvm.app.config.resolution import require_used_keys, resolve_run_config
from rfesvm.core.backend import list_backends
from rfesvm.errors import InputError
from rfesvm.settings.keys import CONFIG_GROUPS, nest_settings
from rfesvm.settings.migration import LEGACY_DEFAULTS
from rfesvm.settings.registry import STRATEGIES
from rfesvm.settings.run_config import RunConfig
from rfesvm.settings.schema import SETTINGS

_EXTRAS = {"hydra/sweeper/optuna": "optuna", "hydra/launcher/submitit": "slurm"}


def load_run_config(command: Command) -> RunConfig:
    """Return the validated settings of a command, apart from those that it sweeps."""
    with initialize_hydra(command):
        config = resolve_run_config(compose_config(command.get_fixed_overrides()))
    require_used_keys([key for key in command.values if key not in command.sweeps], [config])
    config.validate_values()
    return config


@contextmanager
def initialize_hydra(command: Command) -> Iterator[None]:
    """Register the declared defaults, the installed plugins and the experiment with Hydra."""
    store = ConfigStore.instance()
    plugins = {"backend": list_backends(), "strategy": STRATEGIES.list_names()}
    with warnings.catch_warnings(), _convert_errors():
        # Hydra 1.4 deprecates two usages for which 1.3 has no alternative.
        warnings.filterwarnings("ignore", message="(?s).*(version_base|already registered)")
        store.store("declared", _build_defaults_node())
        for group, names in plugins.items():
            for name in names:
                if not (files("rfesvm.conf") / group / f"{name}.yaml").is_file():
                    store.store(name, {"name": name}, group=group)
        base_settings = LEGACY_DEFAULTS if command.is_legacy else {}
        experiment = command.experiment.build_hydra_node(base_settings, command.values)
        store.store("chosen", experiment, group="experiment", package="_global_")
        context = initialize_config_module("rfesvm.conf", job_name="rfesvm", version_base=None)
    with context:
        yield


def compose_config(overrides: list[str]) -> DictConfig:
    """Compose conf/config.yaml with `overrides`, inside `initialize_hydra`."""
    with _convert_errors():
        return compose("config", overrides, return_hydra_config=True)


def _build_defaults_node() -> dict[str, Any]:
    """Return the declared defaults and choices. `RunConfig` supplies a choice's options."""
    defaults = {
        key: list(setting.default) if isinstance(setting.default, tuple) else setting.default
        for key, setting in SETTINGS.items()
        if key.partition(".")[0] not in CONFIG_GROUPS
        or (setting.section in ("data", "tracking") and not setting.entry_prefix)
    }
    choices = [{group: SETTINGS[group].default} for group in CONFIG_GROUPS if group in SETTINGS]
    return {"defaults": ["_self_", *choices], **nest_settings(defaults)}


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        raise InputError(_describe_missing_choice(error.missing_cfg_file or "")) from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise InputError(f"Cannot apply the settings: {str(error).splitlines()[0]}") from error


def _describe_missing_choice(config_path: str) -> str:
    for prefix, extra in _EXTRAS.items():
        if config_path.startswith(prefix):
            return (
                f'This needs the {extra} extra. In the project directory: pip install ".[{extra}]"'
            )
    depth = 2 if config_path.startswith("hydra/") else 1
    *parts, choice = config_path.split("/", depth)
    group = "/".join(parts)
    if group == "data":
        return f"Give the data file as a bare path, or as data.path={choice}"
    options = GlobalHydra.instance().config_loader().get_group_options(group)
    return f"There is no {group} {choice!r}. Choose from {', '.join(options)}."
