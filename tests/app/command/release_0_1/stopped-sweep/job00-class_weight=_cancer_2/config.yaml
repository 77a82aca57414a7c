data:
  path: data.csv
  label: null
  labels_from: null
  groups: null
  exclude: []
  include: []
  keep: []
  confounds: []
  sheet: null
  variable: null
  transpose: false
  encoding: null
backend:
  name: native
kernel:
  name: linear
cv:
  name: loo
strategy:
  name: hybrid
  step: 0.1
evaluation:
  name: nested
  folds: 3
  repeats: 1
  permutations: 0
tracking:
  name: none
  uri: null
  experiment: rfesvm
C: 1.0
class_weight: '{cancer:2}'
scoring: accuracy
positive: null
size: best
ties: anova
seed: 0
n_jobs: 1
cluster: null
output_dir: stopped-sweep/job00-class_weight=_cancer_2
