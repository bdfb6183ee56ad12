# @package _global_
# Version 2 of model=tuned, for repeating what was measured with it.
model:
  name: tuned
  kind: mixture
  version: 2
  experts: auto
  hidden: 128
  gate: response
  network: tabular
  intercept: true
train:
  objective: guided
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  lr: 0.7
  gate_lr_ratio: 0.015
  schedule: one_cycle
  run_decay: 3
  dropout: auto
  sharpen: 30
