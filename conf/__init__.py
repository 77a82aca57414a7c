"""Hydra's config groups: one directory for each group, and one file for each choice."""
