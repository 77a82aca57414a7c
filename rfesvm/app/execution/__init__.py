"""Runs, sweeps, checkpoints and clusters."""
