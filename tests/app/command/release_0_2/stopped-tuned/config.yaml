data:
  path: data.csv
  label: null
  labels_from: null
  groups: null
  sites: null
  exclude: []
  include: []
  keep: []
  confounds: []
  categorical: []
  classes: []
  where: null
  extract: null
  missing: []
  censored: []
  group_duplicates: true
  sheet: null
  variable: null
  transpose: false
  sample_columns: null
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
  baselines:
  - all_features
  - lasso
tracking:
  name: none
  uri: null
  experiment: rfesvm
  log_samples: false
C:
- 0.1
- 10
class_weight: balanced
scaling: blended
harmonization: none
size: 3
scoring: balanced_accuracy
positive: null
ties: anova
seed: 0
n_jobs: 1
cluster: null
output_dir: stopped-tuned
