# Compare the kernels.
hydra:
  sweeper:
    params:
      kernel: linear,rbf,poly
