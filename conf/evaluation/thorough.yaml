# The nested estimate with repeats, a permutation test and every baseline.
name: thorough
repeats: 5
permutations: 99
baselines: [all_features, lasso, ridge, anova, extra_trees, covariates]
