"""Find strategies by name. Listing the names imports none of them."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from importlib.util import find_spec
from typing import Any

from rfesvm.errors import InputError


@dataclass(frozen=True)
class Registry:
    """Each module of `package`, under its own name, and each entry point of `entry_point_group`.

    A module provides its entry as the global variable `attribute`.
    """

    setting: str
    package: str
    attribute: str
    entry_point_group: str

    def list_names(self) -> list[str]:
        """Return the built-in names, then the installed ones, each in sorted order."""
        return [*self.builtin_names, *sorted(self._entry_points.names - {*self.builtin_names})]

    def load_entry(self, name: str) -> Any:
        """Import the entry `name`, or raise `InputError`."""
        if name in self.builtin_names:
            return getattr(import_module(f"{self.package}.{name}"), self.attribute)
        if name not in self._entry_points.names:
            choices = ", ".join(self.list_names())
            raise InputError(f"{self.setting} must be one of {choices}; got {name!r}.")
        try:
            return self._entry_points[name].load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"Cannot load {self.setting}={name}: {error}") from error

    @cached_property
    def builtin_names(self) -> list[str]:
        """The modules of `package`. Unlike `list_names`, this reads no package metadata."""
        spec = find_spec(self.package)
        assert spec is not None
        return [module.name for module in pkgutil.iter_modules(spec.submodule_search_locations)]

    @cached_property
    def _entry_points(self) -> EntryPoints:
        return entry_points(group=self.entry_point_group)


STRATEGIES = Registry("strategy", "rfesvm.selection.strategies", "STRATEGY", "rfesvm.strategies")
