from rfesvm.settings.execution import TrackingSettings

__all__ = ["TrackingSettings"]
