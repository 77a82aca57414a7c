"""Exact, fast SVM feature elimination with a nested estimate of the result's performance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rfesvm.errors import InputError

if TYPE_CHECKING:
    from rfesvm.evaluation import nested_estimate
    from rfesvm.selector import RFESVM, RFESVR

__version__ = "0.3.0"
__all__ = ["RFESVM", "RFESVR", "InputError", "__version__", "nested_estimate"]

# Imported on first use, so that `rfesvm --help` does not import scikit-learn.
_LAZY_MODULES = {
    "RFESVM": "rfesvm.selector",
    "RFESVR": "rfesvm.selector",
    "nested_estimate": "rfesvm.evaluation",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'rfesvm' has no attribute {name!r}")
