# @package _global_
# Baseline: one probit expert, trained as the experts of model=tuned are.
model:
  name: linear
  kind: linear
  version: 3
  intercept: true
  robust_features: true
train:
  objective: by_task(guided, likelihood)
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  lr: by_task(0.7, 0.03)
  schedule: one_cycle
  run_decay: by_task(3, 0)
  dropout: by_task(auto, 0)
  sharpen: 30
