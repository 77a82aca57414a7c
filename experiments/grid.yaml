# A grid of C and gamma for the RBF kernel.
kernel: rbf
hydra:
  sweeper:
    params:
      C: 0.1,1,10,100
      kernel.gamma: 0.001,0.01,0.1
