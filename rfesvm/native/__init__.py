"""The native backend: an exact SVM solver in Numba."""
