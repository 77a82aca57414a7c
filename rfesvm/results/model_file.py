"""The final model on disk: plain data in a skops file, so that loading it runs no code.

The keys written here are a stored format. They are spelled out, not derived from field names.
"""

from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

import numpy as np

from rfesvm.calibration import Calibration
from rfesvm.cells import CellFormat
from rfesvm.core.kernels import Kernel
from rfesvm.errors import InputError
from rfesvm.model import Model
from rfesvm.preprocessing.combat import ComBat
from rfesvm.preprocessing.encoding import Encoding
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.scaling import SCALERS
from rfesvm.results.files import check_format, write_atomically

MODEL_FORMAT = 2

# For each class: the stored key of each field.
_ENCODING_KEYS = {"names": "names", "categories": "categories", "fill_values": "fill"}
_KERNEL_KEYS = {"name": "name", "gamma": "gamma", "degree": "degree", "coef0": "coef0"}
_CALIBRATION_KEYS = {"slope": "slope", "intercepts": "intercepts"}
_COMBAT_KEYS = {
    "sites": "sites",
    "means": "means",
    "slopes": "slopes",
    "shifts": "shifts",
    "scales": "scales",
}
_SCALER_KEYS = {
    "standard": {},
    "quantile": {"knots": "knots"},
    "blended": {"knots": "knots"},
    "log": {"floors": "floors"},
}


def save_model(model: Model, path: str | Path) -> None:
    """Write a model as a `model.skops` file. A linear model is written without training rows.

    Parameters
    ----------
    model : Model
        For example `RFESVM.model_`.
    path : str or Path
        The file to write or replace.
    """
    import skops.io

    content = {"format": MODEL_FORMAT, "model": _serialize_model(model)}
    write_atomically(path, skops.io.dumps(content, compression=ZIP_DEFLATED))


def load_model(path: str | Path) -> Model:
    """Load a `model.skops` file. Any type that skops does not trust by default is refused.

    Parameters
    ----------
    path : str or Path
        The file, written by this release or an earlier one.

    Returns
    -------
    Model
        The pipeline from raw columns to labels.
    """
    import skops.io

    try:
        content = skops.io.load(path)
    except (OSError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot open the model {path}: {error}") from error
    check_format(content, Path(path), latest=MODEL_FORMAT)
    try:
        stored = content["model"]
        return _deserialize_model(_migrate_format_1(stored) if content["format"] == 1 else stored)
    except KeyError as error:
        raise InputError(f"Cannot open the model {path}: it lacks the key {error}.") from error


def _migrate_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    added = {"scaler": {"name": "standard"}, "combat": None, "cell_format": None}
    steps = stored["preprocessor"] | added
    return stored | {"preprocessor": steps, "calibration": None, "site_column": None}


def _serialize_model(model: Model) -> dict[str, Any]:
    steps, vectors, coef = model.preprocessor, model.support_vectors, model.coef
    if vectors is not None and not model.has_training_rows:
        coef, vectors = coef @ vectors, None
    scaling = steps.scaler.name
    return {
        "preprocessor": {
            "features": _serialize_fields(steps.features, _ENCODING_KEYS),
            "confounds": _serialize_fields(steps.confounds, _ENCODING_KEYS),
            "scaler": _serialize_fields(steps.scaler, {"name": "name"} | _SCALER_KEYS[scaling]),
            "combat": _serialize_fields(steps.combat, _COMBAT_KEYS),
            "slopes": steps.slopes,
            "mean": steps.mean,
            "scale": steps.scale,
            "cell_format": steps.cell_format.select(model.columns).to_dict(),
        },
        "positions": model.positions,
        "kernel": _serialize_fields(model.kernel, _KERNEL_KEYS),
        "support_vectors": vectors,
        "coef": coef,
        "intercept": model.intercept,
        "classes": model.classes.tolist(),
        "calibration": _serialize_fields(model.calibration, _CALIBRATION_KEYS),
        "site_column": model.site_column,
    }


def _deserialize_model(stored: dict[str, Any]) -> Model:
    steps = stored["preprocessor"]
    scaling = steps["scaler"]["name"]
    return Model(
        preprocessor=Preprocessor(
            features=_deserialize_fields(Encoding, steps["features"], _ENCODING_KEYS),
            confounds=_deserialize_fields(Encoding, steps["confounds"], _ENCODING_KEYS),
            scaler=_deserialize_fields(SCALERS[scaling], steps["scaler"], _SCALER_KEYS[scaling]),
            combat=_deserialize_fields(ComBat, steps["combat"], _COMBAT_KEYS),
            slopes=steps["slopes"],
            mean=steps["mean"],
            scale=steps["scale"],
            cell_format=CellFormat.from_dict(steps["cell_format"]),
        ),
        positions=stored["positions"],
        kernel=_deserialize_fields(Kernel, stored["kernel"], _KERNEL_KEYS),
        support_vectors=stored["support_vectors"],
        coef=stored["coef"],
        intercept=stored["intercept"],
        classes=np.array(stored["classes"]),
        calibration=_deserialize_fields(Calibration, stored["calibration"], _CALIBRATION_KEYS),
        site_column=stored["site_column"],
    )


def _serialize_fields(instance: Any, keys: dict[str, str]) -> dict[str, Any] | None:
    if instance is None:
        return None
    return {key: getattr(instance, field) for field, key in keys.items()}


def _deserialize_fields(cls: type, stored: dict[str, Any] | None, keys: dict[str, str]) -> Any:
    return None if stored is None else cls(**{field: stored[key] for field, key in keys.items()})
