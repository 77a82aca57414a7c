from rfesvm.settings.declaration import (
    BOOLEAN,
    NONE,
    NUMBER,
    POSITIVE_NUMBER,
    TEXT,
    is_integer,
    is_number,
    require_choice,
    require_integer,
)

__all__ = [
    "BOOLEAN",
    "NONE",
    "NUMBER",
    "POSITIVE_NUMBER",
    "TEXT",
    "is_integer",
    "is_number",
    "require_choice",
    "require_integer",
]
