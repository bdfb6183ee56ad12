# @package _global_
# Version 2 of model=linear, for repeating what was measured with it.
model:
  name: linear
  kind: linear
  version: 2
  intercept: true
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
