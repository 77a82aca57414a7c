"""Named experiments: YAML files that hold only what differs from the defaults."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from rfesvm.app.config.text import encode_key, escape_interpolations, export_credentials
from rfesvm.errors import InputError
from rfesvm.results.files import CONFIG_FILE
from rfesvm.settings.keys import CONFIG_GROUPS, flatten_settings, get_result_settings, nest_settings
from rfesvm.settings.migration import FORMAT, detect_format, upgrade_settings


@dataclass(frozen=True)
class Experiment:
    """The content of an experiment file."""

    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # flattened
    sweeps: dict[str, str] = field(default_factory=dict)  # as typed on the command line
    hydra_settings: dict[str, Any] = field(default_factory=dict)
    defaults_list: list[Any] = field(default_factory=list)

    def build_hydra_node(
        self, base_settings: dict[str, Any], typed_keys: Container[str]
    ) -> dict[str, Any]:
        """Return a Hydra config of the experiment over `base_settings`, without `typed_keys`."""
        merged = base_settings | self.settings
        settings = {key: value for key, value in merged.items() if key not in typed_keys}
        # `kernel: rbf` is a choice from the config group, which loads that choice's file.
        choices = {group: settings.pop(group) for group in CONFIG_GROUPS if group in settings}
        overrides = [{f"override /{group}": name} for group, name in choices.items() if name]
        escaped = {
            encode_key(key): export_credentials(key, value) or escape_interpolations(value)
            for key, value in settings.items()
        }
        defaults_list = [*self.defaults_list, *overrides]
        return {"defaults": defaults_list, **nest_settings(escaped), "hydra": self.hydra_settings}


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as Hydra does and YAML 1.1 does not."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def load_experiment(name: str, config_directory: str | None) -> Experiment:
    """Read the experiment `name`: a bundled one, one in `config_directory`, or a YAML file."""
    path = _find_experiment_file(name, config_directory)
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Cannot read the experiment {path}: {reason}") from error
    try:
        return _parse_experiment(path.stem, content)
    except (AttributeError, TypeError):
        raise InputError(
            f"The experiment {path} must hold settings as KEY: VALUE, nested as in `rfesvm --cfg`."
        ) from None


def load_earlier_settings(output_directory: str | Path) -> dict[str, Any]:
    """Return the flat settings of the run in `output_directory`, if it has an earlier format.

    The command that started that run relied on defaults that have since changed.
    """
    try:
        content = yaml.safe_load(Path(output_directory, CONFIG_FILE).expanduser().read_bytes())
    except (OSError, RuntimeError, yaml.YAMLError):
        return {}
    if not isinstance(content, dict) or detect_format(content) == FORMAT:
        return {}
    return get_result_settings(upgrade_settings(content)) | {"data.path": content["data"]["path"]}


def _parse_experiment(name: str, content: dict[str, Any]) -> Experiment:
    content = upgrade_settings(content)
    hydra_settings = content.pop("hydra", None) or {}
    hydra_settings.pop("mode", None)
    sweeps = hydra_settings.get("sweeper", {}).pop("params", None) or {}
    defaults_list = content.pop("defaults", [])
    # A key may be nested, written as on the command line (`kernel.gamma: 0.1`), or both.
    settings: dict[str, Any] = {}
    for key, value in content.items():
        is_nested = isinstance(value, dict) and key.partition(".")[0] in CONFIG_GROUPS
        nested = nest_settings({key: value}) if "." in key else {key: value}
        settings |= flatten_settings(nested) if is_nested else {key: value}
    typed_sweeps = {key: "null" if item is None else str(item) for key, item in sweeps.items()}
    return Experiment(name, settings, typed_sweeps, hydra_settings, defaults_list)


def _find_experiment_file(name: str, config_directory: str | None) -> Path:
    if name.endswith((".yaml", ".yml")):
        return Path(name).expanduser()
    directories = [Path(str(files("rfesvm.experiments")))]
    if config_directory is not None:
        directories.append(Path(config_directory).expanduser() / "experiment")
    paths = {path.stem: path for directory in directories for path in directory.glob("*.yaml")}
    if name not in paths:
        raise InputError(
            f"There is no experiment {name!r}. Choose from {', '.join(sorted(paths))}, "
            "or give the path of a .yaml file."
        )
    return paths[name]
