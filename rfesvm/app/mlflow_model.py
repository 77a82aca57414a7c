"""The final model as an MLflow model: the run's `model.skops` and a signature, with no pickle.

Stored models name this module, so it must keep its path and `_load_pyfunc`.
"""

import platform
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rfesvm.model import Model
from rfesvm.results import SavedRun, load_model
from rfesvm.results.files import MODEL_FILE

# rfesvm is omitted: an environment rebuilt from this list would fetch that name from an index.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scikit-learn", "skops")
_OUTPUT_TYPES = {"b": "boolean", "i": "long", "f": "double"}  # by the kind of a NumPy dtype


@dataclass(frozen=True)
class _PyfuncModel:
    """The interface that `mlflow.pyfunc` expects."""

    model: Model

    def predict(self, data: Any) -> np.ndarray:
        return self.model.predict(data)

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> _PyfuncModel:
    return _PyfuncModel(load_model(path))


def write_mlflow_model(run: SavedRun, model_file: Path, directory: Path, **ids: Any) -> None:
    """Write the MLflow model of `run` to `directory`. `ids` are its `run_id` and `model_id`.

    `mlflow.pyfunc.save_model` writes the same files, but first scans every installed package.
    """
    from mlflow import models, pyfunc
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType

    # MLflow refuses an integer column for "double", and an empty one for "string". pandas reads
    # both from ordinary files, so the signature only names the columns, and the model parses them.
    columns = dict.fromkeys([*run.model.columns, run.model.site_column])
    inputs = Schema([ColSpec(AnyType(), name) for name in columns if name is not None])
    output_type = _OUTPUT_TYPES.get(run.predictions["prediction"].dtype.kind, "string")
    signature = models.ModelSignature(inputs, Schema([ColSpec(output_type)]))
    model = models.Model(signature=signature, metadata={"rfesvm_version": version("rfesvm")}, **ids)
    environments = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    pyfunc.add_to_model(model, __name__, data=MODEL_FILE, **environments)
    model.save(directory / "MLmodel")
    shutil.copyfile(model_file, directory / MODEL_FILE)

    python, pip = platform.python_version(), ["-r requirements.txt"]
    conda_dependencies = [f"python={python}", "pip", {"pip": pip}]
    files = {
        "requirements.txt": "".join(f"{name}=={version(name)}\n" for name in _REQUIREMENTS),
        "python_env.yaml": yaml.dump({"python": python, "dependencies": pip}),
        "conda.yaml": yaml.dump({"channels": ["conda-forge"], "dependencies": conda_dependencies}),
    }
    for name, text in files.items():
        (directory / name).write_text(text)
