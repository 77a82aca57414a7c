# The classic MATLAB recipe: zscore, a linear fitcsvm with BoxConstraint 1, leave-one-out
# accuracy, backward elimination, and the leftmost feature on ties, as max() returns it.
# Every setting of the recipe is fixed, so that it does not depend on the defaults.
kernel: linear
C: 1.0
scaling: standard
harmonization: none
class_weight: null
cv: loo
scoring: accuracy
strategy: backward
size: best
ties: first
data:
  group_duplicates: false
