from rfesvm.settings.keys import hide_credentials

__all__ = ["hide_credentials"]
