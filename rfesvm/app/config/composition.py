"""Compose the config with Hydra, and resolve it to a `RunConfig`."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from joblib import cpu_count
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rfesvm.app.config.overrides import Command
from rfesvm.app.config.text import decode_key, parse_class_weight, parse_mapping
from rfesvm.core.backend import ENTRY_POINT_GROUP, list_backends
from rfesvm.errors import InputError
from rfesvm.settings.keys import CONFIG_GROUPS, flatten_settings, nest_settings
from rfesvm.settings.registry import STRATEGIES
from rfesvm.settings.run_config import RunConfig
from rfesvm.settings.schema import SETTINGS
from rfesvm.settings.search import get_strategy_defaults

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
        # A sweep saved the options of its first job, which the other choices do not share.
        base_settings = {
            key: value
            for key, value in command.saved_settings.items()
            if key.partition(".")[0] not in command.sweeps
        }
        experiment = command.experiment.build_hydra_node(base_settings, command.values)
        store.store("chosen", experiment, group="experiment", package="_global_")
        context = initialize_config_module("rfesvm.conf", job_name="rfesvm", version_base=None)
    with context:
        yield


def compose_config(overrides: list[str]) -> DictConfig:
    """Compose conf/config.yaml with `overrides`, inside `initialize_hydra`."""
    with _convert_errors():
        return compose("config", overrides, return_hydra_config=True)


def resolve_run_config(config: DictConfig) -> RunConfig:
    """Resolve interpolations and each choice's defaults. The values are not validated yet."""
    try:
        own_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        composed: Any = OmegaConf.to_container(own_config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(f"Cannot resolve the settings: {str(error).splitlines()[0]}") from error
    flat = {decode_key(key): value for key, value in flatten_settings(composed).items()}
    for key in flat.keys() & SETTINGS.keys():
        if SETTINGS[key].declaration.syntax == "mapping":
            flat[key] = parse_mapping(key, flat[key])
    settings = nest_settings(flat)
    settings["class_weight"] = parse_class_weight(settings["class_weight"])
    settings["backend"] = _resolve_backend(**settings["backend"])
    settings["strategy"] = _resolve_strategy(**settings["strategy"])
    # A choice from --config-dir may name a preset without repeating its values.
    settings["evaluation"] = _read_preset(settings["evaluation"]["name"]) | settings["evaluation"]
    return RunConfig.from_dict(settings)


def require_used_keys(typed_keys: Iterable[str], configs: Sequence[RunConfig]) -> None:
    """Refuse a typed key that no run has, such as kernel.gamma with the linear kernel."""
    all_settings = [config.to_dict() for config in configs]
    used_keys = {key for settings in all_settings for key in flatten_settings(settings)}
    for key in typed_keys:
        group = key.partition(".")[0]
        if key not in used_keys and group in CONFIG_GROUPS and group != "data":
            options = dict(all_settings[0][group])
            choice = options.pop("name")
            listed = ", ".join(f"{group}.{name}" for name in options)
            hint = f"It has {listed}." if options else f"Choose another {group}, or omit the key."
            raise InputError(f"{group}={choice} has no setting {key}. {hint}")


def count_cores(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a count. None and -1 are all cores, and -2 is all but one."""
    n_jobs = n_jobs or -1
    return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)


@cache
def _read_preset(name: str) -> dict[str, Any]:
    path = files("rfesvm.conf") / "evaluation" / f"{name}.yaml"
    return yaml.safe_load(path.read_bytes()) if path.is_file() else {}


def _resolve_strategy(name: str, **options: Any) -> dict[str, Any]:
    """Keep the options that the strategy's constructor takes."""
    parameters = get_strategy_defaults(name)
    return {"name": name} | {key: value for key, value in options.items() if key in parameters}


def _resolve_backend(name: str, **options: Any) -> dict[str, Any]:
    """Keep the options that the backend's constructor takes, and add its scalar defaults."""
    section: dict[str, Any] = {"name": name}
    for key, parameter in _get_backend_parameters(name).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            section |= options
        elif key in options:
            section[key] = options[key]
        elif type(parameter.default) in (str, int, float, bool, type(None)):
            section[key] = parameter.default
    return section


@cache
def _get_backend_parameters(name: str) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(entry_points(group=ENTRY_POINT_GROUP)[name].load()).parameters
    except (ImportError, KeyError) as error:
        raise InputError(f"Cannot load backend={name}: {error}") from error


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
