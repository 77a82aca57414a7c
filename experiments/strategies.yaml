# Compare the search strategies.
hydra:
  sweeper:
    params:
      strategy: hybrid,backward,weights,floating,forward
