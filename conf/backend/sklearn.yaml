# scikit-learn's SVC, refitted for every fold.
name: sklearn
