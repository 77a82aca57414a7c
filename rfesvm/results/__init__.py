"""The stored format of a run: written atomically, and readable by every later release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rfesvm.results.files import is_finished, write_atomically

if TYPE_CHECKING:
    from rfesvm.results.model_file import load_model, save_model
    from rfesvm.results.run_result import RunResult
    from rfesvm.results.saved_run import SavedRun, save_results
    from rfesvm.results.tables import write_csv

__all__ = [
    "RunResult",
    "SavedRun",
    "is_finished",
    "load_model",
    "save_model",
    "save_results",
    "write_atomically",
    "write_csv",
]

# Imported on first use, so that reading a file name does not import pandas.
_MODULE_BY_NAME = {
    "RunResult": "run_result",
    "SavedRun": "saved_run",
    "load_model": "model_file",
    "save_model": "model_file",
    "save_results": "saved_run",
    "write_csv": "tables",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
