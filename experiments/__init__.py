"""Named experiments, run as `rfesvm data.csv experiment=NAME`."""
