"""From command-line arguments to a `RunConfig`. No other package imports Hydra."""
