dataset:
  source: file
  name: null
  paper_epochs: 1000
  path: copies.csv
  test_path: null
  id: null
  task: null
  digits: []
  loader: null
  target: null
  group: null
  positive: []
  negative: []
  classes: []
  image: []
  drop: []
  categorical: []
  numeric: []
  scale: auto
  repeats: unknown
  deduplicate: true
  format: auto
  encoding: null
  delimiter: null
  decimal: null
  header: null
  skip_rows: null
  sheet: null
  missing: []
  match_case: false
  max_cells: 200000000
  max_categories: 10000
  max_bytes: 4000000000
model:
  name: logistic
  kind: logistic
  version: 1
  experts: 100
  hidden: 64
  gate: frobenius
  network: mlp
  expert: linear
  intercept: false
  prior_share: auto
  members: certified_v1
  member_kind: null
  epsilons:
  - 1
  - .inf
  weighing_share: 0.25
  estimator:
    _target_: sklearn.model_selection.GridSearchCV
    estimator:
      _target_: sklearn.linear_model.LogisticRegression
      max_iter: 1000
    param_grid:
      C:
      - 0.01
      - 0.1
      - 1
      - 10
      - 100
    cv: 3
    scoring: neg_log_loss
  sparse: true
train:
  epochs: 2
  lr: 0.1
  batch_size: 1
  optimizer: sgd
  gate_lr_ratio: 1.0
  schedule: constant
  weight_decay: 0.0
  warmup: 0.0
  dropout: 0.0
  sharpen: 1.0
  class_weight: null
  shift: 0
  objective: loss
  run_decay: 0.0
limits:
  cells: 10000
  runs: 100000
  classes: 100
  epochs: 1000000
  experts: 20000
  hidden: 20000
  weights: 1000000000
epsilon: 2
runs: 1
seed: 0
test_size: 0.25
val_size: 0
folds: null
stratify: false
train_size: null
label_noise: 0
metrics: []
select: []
bounds:
  delta: 0.05
device: auto
engine: auto
workers: null
out: null
store: outputs/store
data_dir: null
rerun: false
dry_run: false
save_models: false
save_predictions: false
table:
  rows: dataset
  columns: epsilon
  digits: null
  metric: loss
  better: auto
  style: paper
grids: []
cells:
- dataset.deduplicate: true
  model.name: logistic
  model.kind: logistic
  model.experts: 100
  model.gate: frobenius
  model.intercept: false
  model.member_kind: null
  model.estimator:
    _target_: sklearn.model_selection.GridSearchCV
    estimator:
      _target_: sklearn.linear_model.LogisticRegression
      max_iter: 1000
    param_grid:
      C:
      - 0.01
      - 0.1
      - 1
      - 10
      - 100
    cv: 3
    scoring: neg_log_loss
  model.sparse: true
  train.lr: 0.1
  train.batch_size: 1
  train.optimizer: sgd
  train.gate_lr_ratio: 1.0
  train.schedule: constant
  train.weight_decay: 0.0
  train.warmup: 0.0
  train.dropout: 0.0
  train.sharpen: 1.0
- dataset.deduplicate: false
  model.name: logistic
  model.kind: logistic
  model.experts: 100
  model.gate: frobenius
  model.intercept: false
  model.member_kind: null
  model.estimator:
    _target_: sklearn.model_selection.GridSearchCV
    estimator:
      _target_: sklearn.linear_model.LogisticRegression
      max_iter: 1000
    param_grid:
      C:
      - 0.01
      - 0.1
      - 1
      - 10
      - 100
    cv: 3
    scoring: neg_log_loss
  model.sparse: true
  train.lr: 0.1
  train.batch_size: 1
  train.optimizer: sgd
  train.gate_lr_ratio: 1.0
  train.schedule: constant
  train.weight_decay: 0.0
  train.warmup: 0.0
  train.dropout: 0.0
  train.sharpen: 1.0
- dataset.deduplicate: true
  model.name: tuned_v1
  model.kind: mixture
  model.experts: 4
  model.gate: response
  model.intercept: true
  model.member_kind: null
  model.estimator: null
  model.sparse: auto
  train.lr: 0.1
  train.batch_size: 64
  train.optimizer: lazy_adam
  train.gate_lr_ratio: 0.01
  train.schedule: cosine
  train.weight_decay: 0.005
  train.warmup: 0.3
  train.dropout: auto
  train.sharpen: 30
- dataset.deduplicate: false
  model.name: tuned_v1
  model.kind: mixture
  model.experts: 4
  model.gate: response
  model.intercept: true
  model.member_kind: null
  model.estimator: null
  model.sparse: auto
  train.lr: 0.1
  train.batch_size: 64
  train.optimizer: lazy_adam
  train.gate_lr_ratio: 0.01
  train.schedule: cosine
  train.weight_decay: 0.005
  train.warmup: 0.3
  train.dropout: auto
  train.sharpen: 30
- dataset.deduplicate: true
  model.name: aggregate
  model.kind: aggregate
  model.experts: 3
  model.gate: response
  model.intercept: true
  model.member_kind: certified
  model.estimator: null
  model.sparse: auto
  train.lr: 0.07
  train.batch_size: 64
  train.optimizer: lazy_adam
  train.gate_lr_ratio: 0.012
  train.schedule: cosine
  train.weight_decay: 0.005
  train.warmup: 0.1
  train.dropout: auto
  train.sharpen: 3
- dataset.deduplicate: false
  model.name: aggregate
  model.kind: aggregate
  model.experts: 3
  model.gate: response
  model.intercept: true
  model.member_kind: certified
  model.estimator: null
  model.sparse: auto
  train.lr: 0.07
  train.batch_size: 64
  train.optimizer: lazy_adam
  train.gate_lr_ratio: 0.012
  train.schedule: cosine
  train.weight_decay: 0.005
  train.warmup: 0.1
  train.dropout: auto
  train.sharpen: 3
