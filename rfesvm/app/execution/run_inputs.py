from rfesvm.app.execution.run import RunInputs

__all__ = ["RunInputs"]
