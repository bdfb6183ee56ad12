# @package _global_
# Version 1 of model=tuned, for repeating what was measured with it.
model:
  name: tuned_v1
  kind: mixture
  version: 1
  experts: 4
  gate: response
  intercept: true
train:
  epochs: 50
  batch_size: 64
  optimizer: lazy_adam
  lr: 0.1
  gate_lr_ratio: 0.01
  schedule: cosine
  weight_decay: 0.005
  warmup: 0.3
  dropout: auto
  sharpen: 30
