"""The backend plugin API: the SVM problem, kernels, folds and the solver protocol."""
