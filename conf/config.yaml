# Each setting's default is declared in rfesvm/settings. A choice's file holds only what differs.
defaults:
  - declared # Every declared default, including the default choice of each config group.
  - _self_
  - data: file
  - experiment: chosen # Empty, unless the command names one.
  - override hydra/launcher: joblib
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

n_jobs: -1 # The command uses all cores, while RFESVM uses one by default.

# Hydra writes no directory or log of its own.
hydra:
  output_subdir: null
  job:
    chdir: false
  sweep:
    dir: ${output_dir}
    subdir: .
