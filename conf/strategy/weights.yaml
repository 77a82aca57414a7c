# Guyon's SVM-RFE: remove the features with the smallest weights.
name: weights
