"""The classic recipe, which the oracles reproduce: C = 1, z-scores and the best accuracy."""

from rfesvm import RFESVM

CLASSIC_PARAMETERS = {
    "C": 1.0,
    "scaling": "standard",
    "class_weight": None,
    "scoring": "accuracy",
    "size": "best",
}
CLASSIC_ARGUMENTS = [f"{key}={value or 'null'}" for key, value in CLASSIC_PARAMETERS.items()]


def make_classic_selector(kernel="linear", **parameters):
    return RFESVM(kernel, **CLASSIC_PARAMETERS | parameters)
