# @package _global_
# One recipe for all tables, with the best gate that ε allows. See docs/models.md.
model:
  name: tuned
  kind: mixture
  version: 3
  experts: auto
  hidden: 96
  gate: ranked
  network: tabular
  networks: by_task(2, auto)
  intercept: true
  robust_features: true
train:
  objective: guided
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  adam_beta2: 0.95
  lr: by_task(1.0, 0.05)
  gate_lr_ratio: by_task(0.015, 0.05)
  schedule: one_cycle
  run_decay: 6
  dropout: by_task(auto, 0)
  sharpen: 30
