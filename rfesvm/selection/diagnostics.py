"""Replaced by `Note.kind`."""


def describe_constant_columns(names: list[str]) -> list[str]:
    return ["Set aside as constant:"]


def describe_unadjusted_features(names: list[str]) -> list[str]:
    return ["Not adjusted for the confounds, being discrete and not associated with them:"]
