# Eliminate by SVM weight, then by exact backward elimination.
name: hybrid
