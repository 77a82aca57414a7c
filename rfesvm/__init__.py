"""Exact, fast SVM feature elimination with a nested estimate of the result's performance."""

from importlib import import_module

from rfesvm.errors import InputError

TYPE_CHECKING = False  # Importing `typing` would add a tenth to the time of `rfesvm --help`.
if TYPE_CHECKING:
    from typing import Any

    from rfesvm.evaluation import nested_estimate
    from rfesvm.selector import RFESVM

__version__ = "0.3.0"
__all__ = ["RFESVM", "InputError", "__version__", "nested_estimate"]

# Imported on first use, so that `rfesvm --help` does not import scikit-learn.
_LAZY_MODULES = {"RFESVM": "rfesvm.selector", "nested_estimate": "rfesvm.evaluation"}


def __getattr__(name: str) -> "Any":
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'rfesvm' has no attribute {name!r}")
