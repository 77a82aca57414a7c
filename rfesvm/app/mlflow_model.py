"""The loader of logged MLflow models.

Stored models name this module, so it must keep its path and `_load_pyfunc`.
"""

from typing import Any

import numpy as np

from rfesvm.model import Model
from rfesvm.results import load_model


class _PyfuncModel:
    """The interface that `mlflow.pyfunc` expects."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, data: Any) -> np.ndarray:
        return self._model.predict(data)

    def get_raw_model(self) -> Model:
        return self._model


def _load_pyfunc(path: str) -> _PyfuncModel:
    return _PyfuncModel(load_model(path))
