"""The final model on disk: plain data in a skops file, so that loading it runs no code.

The keys written here are a stored format. They are spelled out, not derived from field names.
"""

from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

import numpy as np
import skops.io

from rfesvm.calibration import Calibration, ResidualQuantiles
from rfesvm.cells import CellFormat
from rfesvm.core.kernels import Kernel
from rfesvm.core.target import ClassTarget, ContinuousTarget
from rfesvm.errors import InputError
from rfesvm.model import Model
from rfesvm.preprocessing.combat import ComBat
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.scaling import SCALERS
from rfesvm.preprocessing.table import Encoding
from rfesvm.results.files import check_format, write_atomically

MODEL_FORMAT = 3

# Each stored class's keys, which are its field names unless `_FIELD_NAMES` has them.
_KEYS: dict[type, tuple[str, ...]] = {
    Encoding: ("names", "categories", "fill"),
    Kernel: ("name", "gamma", "degree", "coef0"),
    Calibration: ("slope", "intercepts"),
    ResidualQuantiles: ("low", "high"),
    ContinuousTarget: ("center", "scale", "epsilon"),
    ComBat: ("sites", "means", "slopes", "shifts", "scales"),
    SCALERS["standard"]: (),
    SCALERS["quantile"]: ("knots",),
    SCALERS["blended"]: ("knots",),
    SCALERS["log"]: ("floors",),
}
_FIELD_NAMES = {"fill": "fill_values"}
# The keys that each format added to the model and to its preprocessor, with their earlier values.
_ADDED_KEYS: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {
    2: (
        {"calibration": None, "site_column": None},
        {"scaler": {"name": "standard"}, "combat": None, "cell_format": None},
    ),
    3: ({"continuous_target": None}, {"limits": None}),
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
    try:
        content = skops.io.load(path)
    except (OSError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot open the model {path}: {error}") from error
    check_format(content, Path(path), latest=MODEL_FORMAT)
    try:
        return _deserialize_model(_migrate_model(content["model"], content["format"]))
    except KeyError as error:
        raise InputError(f"Cannot open the model {path}: it lacks the key {error}.") from error


def _migrate_model(stored: dict[str, Any], stored_format: int) -> dict[str, Any]:
    for number in range(stored_format + 1, MODEL_FORMAT + 1):
        added, added_steps = _ADDED_KEYS[number]
        stored = stored | added | {"preprocessor": stored["preprocessor"] | added_steps}
    return stored


def _serialize_model(model: Model) -> dict[str, Any]:
    steps, vectors, coef = model.preprocessor, model.support_vectors, model.coef
    if vectors is not None and not model.has_training_rows:
        coef, vectors = coef @ vectors, None
    continuous_target = model.target if isinstance(model.target, ContinuousTarget) else None
    return {
        "preprocessor": {
            "features": _serialize_fields(steps.features),
            "confounds": _serialize_fields(steps.confounds),
            "scaler": {"name": steps.scaler.name, **(_serialize_fields(steps.scaler) or {})},
            "combat": _serialize_fields(steps.combat),
            "slopes": steps.slopes,
            "mean": steps.mean,
            "scale": steps.scale,
            "cell_format": steps.cell_format.select(model.columns).to_dict(),
            "limits": steps.limits,
        },
        "positions": model.positions,
        "kernel": _serialize_fields(model.kernel),
        "support_vectors": vectors,
        "coef": coef,
        "intercept": model.intercept,
        "classes": model.classes.tolist(),
        "continuous_target": _serialize_fields(continuous_target),
        "calibration": _serialize_fields(model.calibration),
        "site_column": model.site_column,
    }


def _deserialize_model(stored: dict[str, Any]) -> Model:
    steps = stored["preprocessor"]
    scaling = steps["scaler"]["name"]
    target = _deserialize_fields(ContinuousTarget, stored["continuous_target"], y=np.empty(0))
    calibration_type = Calibration if target is None else ResidualQuantiles
    return Model(
        preprocessor=Preprocessor(
            features=_deserialize_fields(Encoding, steps["features"]),
            confounds=_deserialize_fields(Encoding, steps["confounds"]),
            scaler=_deserialize_fields(SCALERS[scaling], steps["scaler"]),
            combat=_deserialize_fields(ComBat, steps["combat"]),
            slopes=steps["slopes"],
            mean=steps["mean"],
            scale=steps["scale"],
            cell_format=CellFormat.from_dict(steps["cell_format"]),
            limits=steps["limits"],
        ),
        positions=stored["positions"],
        kernel=_deserialize_fields(Kernel, stored["kernel"]),
        support_vectors=stored["support_vectors"],
        coef=stored["coef"],
        intercept=stored["intercept"],
        target=target or ClassTarget(np.arange(0), np.array(stored["classes"])),
        calibration=_deserialize_fields(calibration_type, stored["calibration"]),
        site_column=stored["site_column"],
    )


def _serialize_fields(instance: Any) -> dict[str, Any] | None:
    if instance is None:
        return None
    return {key: getattr(instance, _FIELD_NAMES.get(key, key)) for key in _KEYS[type(instance)]}


def _deserialize_fields(cls: type, stored: dict[str, Any] | None, **other_fields: Any) -> Any:
    if stored is None:
        return None
    return cls(**{_FIELD_NAMES.get(key, key): stored[key] for key in _KEYS[cls]}, **other_fields)
