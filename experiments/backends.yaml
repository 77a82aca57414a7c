# The same search on each backend: equal scores, different times.
# With ThunderSVM installed, add backend=native,sklearn,thundersvm to the command.
hydra:
  sweeper:
    params:
      backend: native,sklearn
