"""Mask the credentials in URIs, before settings are stored or printed."""

import re
from typing import Any

_USER_INFO = re.compile(r"(?<=://)[^\s/]\S*@")
_SECRET_QUERY = re.compile(r"([?&;](?:\w*(?:password|token|secret)|pwd)=)[^&;\s]*", re.IGNORECASE)


def hide_credentials(value: Any) -> Any:
    """Mask the user and password of any URI in a string, or in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: hide_credentials(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_credentials(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _SECRET_QUERY.sub(r"\1***", _USER_INFO.sub("***@", value))
    return value
