# The exact warm-started solver.
name: native
