# @package _global_
# Baseline: one probit expert, trained as the experts of model=tuned are.
model:
  name: linear
  kind: linear
  version: 3
  intercept: true
  robust_features: true
train:
  objective: guided
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  lr: 0.7
  schedule: one_cycle
  run_decay: 3
  dropout: auto
  sharpen: 30
