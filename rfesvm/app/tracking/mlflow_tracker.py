"""An alias, until its last importer has moved."""

from rfesvm.app.tracking.tracker import MlflowTracker as MlflowTracker
